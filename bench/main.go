// Command bench times the batchd binary against real servers, checks every output, and prints Markdown
// tables. docs/benchmarks.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// standardMessages is the backlog of the main workload. Other sizes are stated for it, and scale with it.
const standardMessages = 500_000

type options struct {
	messages, rounds int
	// These are paths of programs. The first two are built if they are empty.
	batchd, natsServer, bento, wombat, telegraf string
}

type suite struct {
	name string
	run  func(*lab)
}

func suites() []suite {
	return []suite{
		{"main", mainSuite}, {"memory", memorySuite}, {"skip", skipSuite}, {"engine", engineSuite},
		{"control", controlSuite}, {"tables", tablesSuite}, {"formats", formatsSuite}, {"service", serviceSuite},
		{"shapes", shapesSuite}, {"shared", sharedSuite},
	}
}

func main() {
	var opts options
	flag.IntVar(&opts.messages, "messages", standardMessages, "the backlog of the main workload; every other size scales with it")
	flag.IntVar(&opts.rounds, "rounds", 3, "how many times each case is timed")
	flag.StringVar(&opts.batchd, "batchd", "", "the `path` of batchd (default: build it)")
	flag.StringVar(&opts.natsServer, "nats-server", "", "the `path` of nats-server (default: build the version in go.mod)")
	flag.StringVar(&opts.bento, "bento", "", "the `path` of Bento")
	flag.StringVar(&opts.wombat, "wombat", "", "the `path` of Wombat, or of a Bento with its nats_jetstream_batched input")
	flag.StringVar(&opts.telegraf, "telegraf", "", "the `path` of Telegraf")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage: go run ./bench [flags] [%s|all]...\n", suiteNames())
		flag.PrintDefaults()
	}
	var names []string
	for flag.Parse(); flag.NArg() > 0; { // Flags may also follow the names.
		names = append(names, flag.Arg(0))
		_ = flag.CommandLine.Parse(flag.Args()[1:]) // It exits on an error.
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, opts, names, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func suiteNames() string {
	var names []string
	for _, s := range suites() {
		names = append(names, s.name)
	}
	return strings.Join(names, "|")
}

func choose(names []string) (chosen []suite, _ error) {
	all := suites()
	if len(names) == 0 {
		return all[:1], nil
	}
	for _, name := range names {
		i := slices.IndexFunc(all, func(s suite) bool { return s.name == name })
		switch {
		case name == "all":
			return all, nil
		case i < 0:
			return nil, fmt.Errorf("no suite is named %q: choose from %s|all", name, suiteNames())
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// run goes on after a suite that fails, so that one fault does not cost the other figures.
func run(ctx context.Context, opts options, names []string, out io.Writer) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	if opts.messages < 1 || opts.rounds < 1 {
		return fmt.Errorf("-messages and -rounds must be at least 1, not %d and %d", opts.messages, opts.rounds)
	}
	l := &lab{options: opts, ctx: ctx, out: out}
	return l.try(func() {
		l.setUp()
		l.printf("%s/%s, %d cores, %s. Figures are the median (and range) of %d rounds.\n",
			runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), opts.rounds)
		var failed []string
		for _, s := range chosen {
			l.printf("\n## %s\n", s.name)
			if err := l.try(func() { s.run(l) }); err != nil {
				must(context.Cause(ctx))
				l.printf("\nFAILED: %v\n", err)
				failed = append(failed, s.name)
			}
		}
		require(failed == nil, "these suites failed: %s", strings.Join(failed, ", "))
	})
}
