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

func TestFirstJobWorksAsItsPageSays(t *testing.T) {
	t.Parallel()
	psql := testenv.Program(t, "psql", "/usr/lib/postgresql/*/bin")
	s := (&site{T: t, batchd: proctest.New(t)}).withDatabase(pgtest.New(t))
	shell := s.batchd.With("PATH=" + strings.Join([]string{filepath.Dir(string(s.batchd.Binary)), filepath.Dir(psql), os.Getenv("PATH")}, ":"))
	shell.Binary = "/bin/sh"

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
				p := shell.Run(t, "-c", command).Expect(0)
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
