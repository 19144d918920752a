package cli_test

import (
	"context"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/config"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func TestWrongCallsExitWithTwoAndSayWhy(t *testing.T) {
	s := newShell(t)
	file := s.write("daily.yaml", dailyJob)
	for _, test := range []struct{ line, says string }{
		{"stauts", "status"},
		{"run", "an argument is missing"},
		{"status a b", "too many arguments"},
		{"run FILE --afresh", "unknown flag: --afresh"},
		{"run FILE 2026-03-31", "key=value"},
		{"run FILE day=2026-03-30 day=2026-03-31", "twice"},
		{"run FILE", "day"},
		{"run FILE day=soon", "day"},
		{"run missing.yaml", "missing.yaml"},
		{"run daily", "daily.yaml"},
		{"run FILE --state nats", "--nats"},
		{"run FILE --state remote", "local, nats"},
		{"run FILE --sync often", "always"},
		{"run FILE --grace 20", "duration"},
		{"run FILE --namespace a.*", "--namespace"},
		{"run FILE --tlscert cert.pem", "--tlskey"},
		{"runs --limit 0", "from 1"},
		{"serve FILE --listen 127.0.0.1:0 --http off", "is a file"},
		{"serve . --listen 127.0.0.1:0 --http off --tlscert cert.pem --tlskey key.pem", "--nats"},
		{"publish in.items missing.jsonl", "missing.jsonl"},
		{"migrate", "--nats"},
	} {
		args := strings.Fields(test.line)
		if i := slices.Index(args, "FILE"); i >= 0 {
			args[i] = file
		}
		s.exits(cli.ExitWrongCall, args...).says(test.says)
	}
}

func TestVariablesStandInForFlagsThatAreNotGiven(t *testing.T) {
	s := newShell(t).with("BATCHD_JSON", "true").with("BATCHD_AGAIN", "1")
	file := s.write("jobs/daily.yaml", dailyJob)
	s.ok("run", file, "day=2026-03-31").says(`"status":"COMPLETED"`)
	s.ok("run", file, "day=2026-03-31", "--json=false").says("[greet]").omits(`"status"`)
	s.with("BATCHD_MAX_PARTITIONS", "many").exits(cli.ExitWrongCall, "run", file).says("BATCHD_MAX_PARTITIONS")
	own, _ := deadServer(t)
	general, _ := deadServer(t)
	s.elsewhere().with("BATCHD_NATS", own).with("NATS_URL", general).exits(cli.ExitFailed, "jobs").says(own)
}

func TestSecretsAreNeverShown(t *testing.T) {
	const secret = "hunter2-secret"
	s := newShell(t)
	server, _ := deadServer(t)
	withSecrets := s.with("BATCHD_NATS", "nats://ada:"+secret+"@"+server).with("NATS_TOKEN", secret).with("BATCHD_HTTP_TOKEN", secret)
	withSecrets.ok("serve", "--help", "--password", secret).omits(secret)
	withSecrets.exits(cli.ExitFailed, "jobs").says(server).omits(secret)
	s.exits(cli.ExitFailed, "jobs", "--nats", "nats://ada:"+secret+"/@"+server).omits(secret)
	for _, slip := range [][]string{{"-password=" + secret}, {"--pasword=" + secret}, {"---password=" + secret}, {"--password=", secret}} {
		s.exits(cli.ExitWrongCall, append([]string{"jobs"}, slip...)...).omits(secret)
	}
}

func TestCheckReportsEveryFile(t *testing.T) {
	s := newShell(t)
	s.write("jobs/good.yaml", squaresJob)
	s.write("jobs/unset.yaml", "steps: [{name: tidy, tasklet: {cleanup: {dir: '${env.NO_SUCH_VARIABLE}', older_than: 1d}}}]")
	s.ok("check", s.path("jobs")).says("good.yaml: ok", "warning: ", "NO_SUCH_VARIABLE")
	s.exits(cli.ExitWrongCall, "run", s.path("jobs/unset.yaml")).says("NO_SUCH_VARIABLE")

	bad := s.write("jobs/bad.yaml", strings.Replace(squaresJob, "chunk:", "chunck:", 1))
	s.write("jobs/twin.yaml", "name: good"+squaresJob)
	s.exits(cli.ExitWrongCall, "check", s.path("jobs")).says("good.yaml: ok", "\n"+bad+":5:5: ", `"chunk"`, "a job named good already")
	s.exits(cli.ExitWrongCall, "check", bad, "--json").says(`"valid":false`)
	s.exits(cli.ExitWrongCall, "check", t.TempDir()).says("no .yaml or .yml file")
}

func TestVersionAndSchema(t *testing.T) {
	s := newShell(t)
	s.opts.Version = "v1.2.3"
	s.ok("version").says("batchd v1.2.3 (", "go1.")
	s.ok("--version").says("batchd v1.2.3 (")
	s.ok("version", "--json").says(`"version":"v1.2.3"`)
	want(t, "that the schema is JSON", json.Valid([]byte(s.ok("schema").says("postgres").stdout.String())), true)
}

func TestResultsThatCannotBeWrittenFailTheCommand(t *testing.T) {
	closed, err := os.Create(newShell(t).path("closed"))
	must(t, err)
	must(t, closed.Close())
	var stderr transcript
	status := cli.Main(t.Context(), []string{"schema"}, cli.Options{Stdout: closed, Stderr: &stderr, Getenv: func(string) string { return "" }})
	want(t, "the status", status, cli.ExitFailed)
}

func TestCompletionOffersJobsAndTheirParameters(t *testing.T) {
	withAndWithoutService(t, func(s shell, begin func(string) string) {
		s.write("jobs/daily.yaml", dailyJob)
		ref := begin("daily")
		s.ok("start", ref, "day=2026-03-31", "--wait")
		s.ok("completion", "bash").says("__complete")
		s.ok("__complete", "status", "da").says("daily\n")
		s.ok("__complete", "status", "jobs/").says("yaml\n").omits("daily")
		s.ok("__complete", "start", ref, "").says("day=\n")
		s.ok("__complete", "run", "--state", "").says("local\nnats\n")
	})
}

func TestEveryCommandHasExamplesAndEveryFlagIsDocumented(t *testing.T) {
	s := newShell(t)
	page, err := os.ReadFile("../docs/commands.md")
	must(t, err)
	commands := regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`).FindAllStringSubmatch(s.ok("--help").stdout.String(), -1)
	want(t, "that the help lists commands", len(commands) > 15, true)
	for _, command := range commands {
		if name := command[1]; name != "help" && name != "completion" {
			help := s.ok(name, "--help").says("Examples:\n  batchd " + name).stdout.String()
			for _, word := range append(regexp.MustCompile(`(?m)^ {6}--[a-z-]+`).FindAllString(help, -1), name) {
				want(t, "that the page has "+word, strings.Contains(string(page), "`"+strings.TrimSpace(word)), true)
			}
		}
	}
}

type tally struct {
	Total *atomic.Int64 `yaml:"-"`
	Add   int64         `yaml:"add" doc:"What to add."`
}

func (t tally) Call(context.Context, *step.Execution) (step.Repeat, error) {
	t.Total.Add(t.Add)
	return step.Finished, nil
}

func TestAProgramsOwnKindsAndJobsGetTheCommands(t *testing.T) {
	s := newShell(t)
	var total, runs atomic.Int64
	s.opts = cli.Options{
		Name: "mine",
		Kinds: func(*stream.Client) []config.Kind {
			return []config.Kind{config.Tasklet("tally", tally{Total: &total}, "Adds.")}
		},
		Jobs: func(nats *stream.Client) []job.Job {
			return []job.Job{{Name: "native", Steps: []step.Step{
				step.Tasklet("send", stream.Publish{NATS: nats, Subject: "hello"}.Call),
				step.Tasklet("count", tally{&total, 1}.Call),
			}}}
		},
		Hook: func(e step.Event) {
			if e.Kind == step.RunEnded {
				runs.Add(1)
			}
		},
	}
	file := s.write("jobs/mixed.yaml", "steps: [{name: own, tasklet: {tally: {add: 10}}}, {name: child, tasklet: {job: {name: native}}}]")
	s.ok("jobs").says("native")
	s.ok("check", file, "native").says("native: ok")
	s.ok("schema").says("tally")
	s.ok("run", "--help").says("mine run orders.yaml")
	s.exits(cli.ExitWrongCall, "run", "natvie").says(`did you mean "native"`)
	s.ok("run", "native").says("[count] COMPLETED")
	s.ok("run", file)
	s.background(append([]string{"serve"}, serving...)...).reaches(`"message":"ready"`)
	s.ok("start", "native", "--wait").omits("foreground")
	want(t, "the total", total.Load(), 13)
	want(t, "the runs that the hook saw end", runs.Load(), 4)
}

func TestAPanicInAStepShowsItsStack(t *testing.T) {
	s := newShell(t)
	s.opts.Jobs = func(*stream.Client) []job.Job {
		boom := func(context.Context, *step.Execution) (step.Repeat, error) { panic("boom \x1b[2J") }
		return []job.Job{{Name: "fragile", Steps: []step.Step{step.Tasklet("explode", boom)}}}
	}
	s.exits(cli.ExitFailed, "run", "fragile").says("boom", "cli_test.go").omits("\x1b")
}
