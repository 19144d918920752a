package examples_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/doctest"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
)

// shell has batchd and psql on its path.
func (s *site) shell() proctest.Command {
	psql := testenv.Program(s.T, "psql", "/usr/lib/postgresql/*/bin")
	shell := s.batchd.With("PATH=" + strings.Join([]string{filepath.Dir(string(s.batchd.Binary)), filepath.Dir(psql), os.Getenv("PATH")}, ":"))
	shell.Binary = "/bin/sh"
	return shell
}

func TestCommandsOfTheExamplesPageWork(t *testing.T) {
	t.Parallel()
	s := newSite(t, ".").withDatabase(pgtest.New(t))
	for _, folder := range []string{"partner-file", "repair", "archive", "retention"} {
		script := doctest.Find(t, "examples/README.md", folder, "sh")
		if len(s.glob(folder+"/schema.sql")) > 0 {
			script = doctest.Find(t, "examples/README.md", "Examples", "sh") + script
		}
		s.shell().Run(t, "-ec", "cd "+folder+"\n"+script).Expect(0, "COMPLETED")
	}
	s.equal("strikes and codes", s.db.Text("select count(*), (select count(*) from postal_codes) from strikes"), "6|8000")
	s.equal("archived days", len(s.glob("archive/out/day=*")), 3)
	s.equal("repaired", s.record(0, "status", "repair", "--data", "partner-file/batchd-data").Step("mend").Written, 2)
}

func TestFirstJobWorksAsItsPageSays(t *testing.T) {
	t.Parallel()
	s := (&site{T: t, batchd: proctest.New(t)}).withDatabase(pgtest.New(t))
	for _, block := range doctest.Blocks(t, "docs/first-job.md") {
		switch block.Language {
		case "yaml":
			s.write("orders.yaml", block.Text)
		case "json":
			s.write("orders.jsonl", block.Text)
		case "diff":
			old, edited, _ := strings.Cut(strings.TrimPrefix(block.Text, "-"), "\n+")
			s.write("orders.yaml", strings.Replace(s.read("orders.yaml"), old+"\n", edited, 1))
		case "console":
			for _, exchange := range strings.Split("\n"+block.Text, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(exchange, "\n")
				p := s.shell().Run(t, "-c", command).Expect(0)
				// The page shows whole lines of the output, with … for what it leaves out of one.
				pattern := "(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(shown)), "…", ".*") + "$"
				if printed := p.Stdout() + p.Stderr(); !regexp.MustCompile(pattern).MatchString(printed) {
					t.Errorf("%s printed\n%s\nand the page shows\n%s", command, printed, shown)
				}
			}
		default:
			t.Fatalf("a block of %q under %q is not tested", block.Language, block.Heading)
		}
	}
	s.equal("rows", s.db.Text("select count(*) from orders"), 3)
}
