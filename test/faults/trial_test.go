package faults

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/s3test"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/test/faults/check"
)

// A plan is one job from a reader to a writer.
type plan struct {
	reader reader
	writer writer
	items  int
	// clean leaves out processors and bad items.
	clean bool
	// smallDisk makes the folder "disk" one that can be filled.
	smallDisk bool
	// settings are further lines of the step.
	settings string
	// postgres is a server that the trial may restart; with none it uses the shared one.
	postgres *pgtest.Server
	random   *rand.Rand
}

// A trial is a plan with its servers, files and process. batchd reaches each server through a proxy.
type trial struct {
	plan
	t       *testing.T
	nats    *natsServer
	db      pgtest.DB
	bucket  *s3test.Bucket
	proxies map[medium]*proxy

	command proctest.Command
	data    string
	process *proctest.Process
	// seen is how much of the process's log has been acted on.
	seen int
	// forgot says that a data folder was lost, and with it the skipped items.
	forgot bool
}

func (p plan) uses(m medium) bool { return p.reader.in == m || p.writer.in == m }

func (p plan) setUp(t *testing.T) *trial {
	t.Helper()
	tr := &trial{plan: p, t: t, command: proctest.New(t), proxies: map[medium]*proxy{}, data: "data"}
	tr.random = cmp.Or(p.random, rand.New(rand.NewPCG(*seed, 0)))
	if must(t, os.Mkdir(tr.path("disk"), 0o700)); p.smallDisk {
		mountDisk(t, tr.path("disk"))
	}
	behind := func(m medium, variable, url, marker string) {
		tr.proxies[m] = startProxy(t, url, marker)
		tr.command = tr.command.With(variable + "=" + tr.proxies[m].URL)
	}
	if p.uses(inNATS) {
		tr.nats = startNATS(t)
		behind(inNATS, "NATS_URL", tr.nats.url(), either(p.writer.in == inNATS, "Batchd-Checkpoint", either(tr.random.IntN(2) == 0, p.reader.ack, "")))
	}
	if p.uses(inPostgres) {
		if p.postgres == nil {
			tr.db = pgtest.New(t)
		} else {
			tr.db = p.postgres.Database(t)
		}
		behind(inPostgres, "DATABASE_URL", tr.db.URL, either(p.writer.in == inPostgres, "with saved as", ""))
	}
	if p.uses(inS3) {
		tr.bucket = s3test.ParallelBucket(t)
		tr.command = tr.command.With(tr.bucket.Env()...).With("BUCKET=" + strings.TrimSuffix(tr.bucket.URL(""), "/"))
		behind(inS3, "AWS_ENDPOINT_URL", tr.bucket.Server().String(),
			either(p.writer.in == inS3, either(tr.random.IntN(2) == 0, "PUT ", `"checkpoint"`), ""))
	}
	tr.useData("data")
	tr.writeJob("load", p.reader.yaml)
	if p.writer.prepare != nil {
		p.writer.prepare(tr)
	}
	p.reader.fill(tr)
	return tr
}

func either[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

func (tr *trial) useData(folder string) {
	tr.data, tr.command = folder, tr.command.With("BATCHD_DATA="+folder)
}

func (tr *trial) writeJob(step, read string) {
	tr.t.Helper()
	job := fmt.Sprintf("params: {items: {type: int}}\nsteps:\n  - name: %s\n    read: {%s}\n    write: {%s}\n", step, read, tr.writer.yaml)
	for line := range strings.Lines("retry: {backoff: 10ms, max_backoff: 100ms}\n" + tr.settings + "\n" + tr.processors()) {
		job += "    " + line
	}
	tr.writeFile("job.yaml", []byte(job))
}

// processors differ from one call to the next in all but their result.
func (tr *trial) processors() string {
	if tr.clean {
		return ""
	}
	id, text := "item.id", "item.text"
	if tr.reader.in == nowhere {
		id, text = "item", `'"주문 \"" + string(item) + "\", ok"'`
	}
	bad := []int{check.Invalid, either(tr.reader.parses(), 0, check.Unreadable), either(tr.writer.in == inPostgres, 0, check.Unwritable)}
	lines := fmt.Sprintf("chunk: {size: %d}\nworkers: %d\nskip: {limit: %d}\nprocess:\n",
		10+tr.random.IntN(70), 1+tr.random.IntN(3), tr.items+tr.random.IntN(10))
	for _, divisor := range bad {
		if divisor != 0 {
			lines += fmt.Sprintf("  - require: %s %% %d != 0\n", id, divisor)
		}
	}
	return lines + fmt.Sprintf("  - filter: %[1]s %% %[2]d %[3]s 0 or %[1]s %% %[6]d == 0\n  - map:\n      id: %[1]s\n      part: %[1]s %% %[4]d\n      text: %[5]s\n",
		id, check.Filtered, either(tr.random.IntN(2) == 0, "!=", ">"), check.Parts, text, check.Unwritable)
}

func (tr *trial) arguments() []string {
	return []string{"run", "job.yaml", "items=" + strconv.Itoa(tr.items), "--json", "--log-level", "debug"}
}

// start begins or resumes the run. Its parameter keeps a completed run from being done again.
func (tr *trial) start() *proctest.Process {
	tr.t.Helper()
	tr.process, tr.seen = tr.command.Start(tr.t, tr.arguments()...), 0
	return tr.process
}

// batchd logs a skipped item once its chunk has committed, which shows how far the step is.
const (
	committed = `"message":"item skipped"`
	outage    = `"message":"waiting for an outage to pass"`
)

// idIn returns the id in an item's position: its sequence, line or key.
func (tr *trial) idIn(position string) int {
	tr.t.Helper()
	position = position[strings.LastIndex(position, " ")+1:] // A path may have digits too.
	id, err := strconv.Atoi(strings.TrimFunc(position, func(r rune) bool { return !unicode.IsDigit(r) }))
	must(tr.t, err)
	return id - tr.reader.headerLines
}

var skippedAt = regexp.MustCompile(`"at":"([^"]*)".*` + committed)

// reaches waits for a new line of the log with the text. It reports false if the run completes first.
func (tr *trial) reaches(text string) bool {
	tr.t.Helper()
	at := -1
	tr.process.Until("it logged "+text, func() bool {
		exited := tr.process.Exited()
		at = strings.Index(tr.process.Stderr()[tr.seen:], text)
		return at >= 0 || exited
	})
	if at < 0 {
		tr.process.Expect(0)
		return false
	}
	tr.seen += at + len(text)
	return true
}

// advances waits until so many more bad items have been committed, from now on.
func (tr *trial) advances(badItems int) bool {
	tr.t.Helper()
	for range badItems {
		if !tr.reaches(committed) {
			return false
		}
	}
	return true
}

func (tr *trial) catchUp() { tr.seen = len(tr.process.Stderr()) }

// endZone is more items than the sink can have committed beyond what the log shows.
const endZone = 1000

// farFromEnd reports whether a process that has ended left the step unfinished for certain.
func (tr *trial) farFromEnd() bool {
	tr.t.Helper()
	found := skippedAt.FindAllStringSubmatch(tr.process.Stderr(), -1)
	if len(found) == 0 {
		tr.t.Fatalf("the log names no skipped item:\n%s", tr.process.Stderr())
	}
	return tr.idIn(found[len(found)-1][1]) < tr.items-endZone
}

// compare holds the output against the input.
func (tr *trial) compare(same func(got, want []check.Row) error) {
	tr.t.Helper()
	want, _, _ := check.Sort(tr.items)
	if tr.clean {
		want = check.All(tr.items)
	}
	for part := range either(tr.writer.parted, check.Parts, 1) {
		got, err := tr.writer.output(tr, part)
		must(tr.t, err)
		must(tr.t, same(got, either(tr.writer.parted, check.InPart(want, part), want)))
	}
}

// finish waits for the run to complete, and checks all that it has left.
func (tr *trial) finish() {
	tr.t.Helper()
	tr.process.Expect(0)
	tr.compare(check.Same)
	if tr.reader.deletes {
		tr.awaitEmptyInput()
	}
	if !tr.clean && !tr.forgot {
		tr.checkHistory()
	}
}

func (tr *trial) checkHistory() {
	tr.t.Helper()
	type counts struct{ Read, Written, Filtered, Skipped int }
	var run struct{ Steps []counts }
	must(tr.t, json.Unmarshal([]byte(tr.process.Stdout()), &run))
	written, filtered, bad := check.Sort(tr.items)
	if want := (counts{tr.items, len(written), len(filtered), len(bad)}); len(run.Steps) != 1 || run.Steps[0] != want {
		tr.t.Errorf("the run counts %+v, want %+v", run.Steps, want)
	}

	var skipped []struct{ Origin struct{ Where string } }
	list := tr.command.With("NATS_URL=").Run(tr.t, "skipped", "job", "--json", "--limit", strconv.Itoa(tr.items)).Expect(0)
	must(tr.t, json.Unmarshal([]byte(list.Stdout()), &skipped))
	got := make([]check.Row, len(skipped))
	for i, item := range skipped {
		got[i] = check.Item(tr.idIn(item.Origin.Where))
	}
	slices.SortFunc(got, func(a, b check.Row) int { return a.ID - b.ID })
	if err := check.Same(got, bad); err != nil {
		tr.t.Errorf("skipped items: %v", err)
	}
}

// awaitEmptyInput shows that no ack was left out.
func (tr *trial) awaitEmptyInput() {
	tr.t.Helper()
	testenv.Eventually(tr.t, "the input stream to be empty", func() bool { return tr.nats.stream("IN").CachedInfo().State.Msgs == 0 })
}

func jsonLines(t *testing.T, rows []check.Row) []string {
	t.Helper()
	lines := make([]string, len(rows))
	for i, row := range rows {
		line, err := json.Marshal(row)
		must(t, err)
		lines[i] = string(line)
	}
	return lines
}

func (tr *trial) path(names ...string) string {
	return filepath.Join(append([]string{tr.command.Dir}, names...)...)
}

func (tr *trial) writeFile(name string, data []byte) {
	tr.t.Helper()
	must(tr.t, os.WriteFile(tr.path(name), data, 0o600))
}
