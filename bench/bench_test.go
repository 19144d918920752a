package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/testenv"
)

// inLab turns a lab's failure into the test's.
func inLab(t *testing.T, l *lab, f func()) {
	t.Helper()
	if err := l.try(f); errors.Is(err, pgtest.ErrNotInstalled) {
		testenv.Missing(t, "PostgreSQL")
	} else if err != nil {
		t.Fatal(err)
	}
}

func TestMainSuitePassesRightOutputAndFailsWrong(t *testing.T) {
	var out strings.Builder
	l := &lab{messages: 300, rounds: 1, ctx: t.Context(), out: &out}
	inLab(t, l, func() {
		l.setUp()
		l.scope(func() { mainSuite(l) })
		for _, row := range []string{"delivery limit", "batchd to Postgres", "batchd to file", "batchd to stream", "batchd to stream that the job declares"} {
			if !strings.Contains(out.String(), "| "+row+" |") {
				t.Errorf("no row for %s in:\n%s", row, &out)
			}
		}

		table, file, stream := l.orderRoutes(l.messages)
		table.Columns[1].Path = "quantity"
		file.Keys = []string{`process: [{set: {quantity: "10"}}]`}
		stream.Keys = []string{"process: [{filter: item.id != 7}]"}
		for r, want := range map[*route]string{table: "expected content", file: "expected content", stream: "waiting for the whole output"} {
			err := l.try(func() { l.measure(r.drain(l.batchdContender("batchd"))) })
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("wrong output to %s gave %v, want %q", r.name, err, want)
			}
		}
	})
}

func TestCheckTellsOutputsApart(t *testing.T) {
	of := func(text string) tally { return tallyOf(slices.Values(bytes.Fields([]byte(text)))) }
	for _, c := range []struct {
		output, want string
		ordered      bool
	}{
		{"a b c", "", true},
		{"b a c", "", false},
		{"b a c", "out of order", true},
		{"a b", "2 records in place of 3", false},
		{"a b c c", "4 records in place of 3", false},
		{"a b b", "expected content", false},
	} {
		err := of("a b c").check(of(c.output), c.ordered)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want %q", c.output, err, c.want)
		}
	}
}

func TestFailureEndsWhatWasStarted(t *testing.T) {
	l := &lab{ctx: t.Context(), out: io.Discard}
	var p *process
	err := l.try(func() {
		p = l.start(nil, "sleep", "600")
		require(false, "on purpose")
	})
	if err == nil || p == nil || !p.hasEnded() {
		t.Fatalf("the failure was %v, and the process did not end", err)
	}
	if _, err := os.Stat(p.cmd.Dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("its folder is still there: %v", err)
	}
}
