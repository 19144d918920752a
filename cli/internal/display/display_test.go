package display

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/batchd/batchd/step"
)

const controls = "a\x1b[2Jb\u009b1mc\x07\x7f\rd\u202ee"

// terminal returns a screen that takes its one buffer for a terminal.
func terminal() (*Screen, *bytes.Buffer) {
	var shown bytes.Buffer
	s := New(&shown, &shown)
	s.out.terminal, s.err.terminal = true, true
	return s, &shown
}

func TestNoTextControlsATerminal(t *testing.T) {
	s, shown := terminal()
	s.Print("%s", controls+"\x9b")
	s.Note("%s", controls)
	s.Table("CELL", [][]string{{controls}})
	_, _ = s.Out.Write([]byte(controls))
	log := s.Logger(zerolog.InfoLevel, false)
	log.Warn().Str("error", controls).Msg(controls)
	if text := shown.String(); strings.ContainsAny(text, "\x1b\u009b\x07\x7f\r\u202e") || bytes.IndexByte(shown.Bytes(), 0x9b) >= 0 ||
		strings.Count(text, "u001b[2Jb") != 6 {
		t.Fatalf("the terminal is sent %q", text)
	}
}

func TestAPipeGetsAJobsBytesUnchangedAndJSONWithItsMeaning(t *testing.T) {
	var out, log bytes.Buffer
	s := New(&out, &log)
	_, _ = s.Out.Write([]byte(controls))
	if out.String() != controls {
		t.Fatalf("the pipe gets %q", out.String())
	}
	out.Reset()
	if err := s.JSON(map[string]string{"message": controls}); err != nil {
		t.Fatal(err)
	}
	logger := s.Logger(zerolog.InfoLevel, true)
	logger.Info().Msg(controls)
	for _, line := range []string{out.String(), log.String()} {
		var got struct{ Message string }
		if err := json.Unmarshal([]byte(line), &got); err != nil || got.Message != controls || strings.ContainsAny(line, "\u009b\x7f") {
			t.Fatalf("%q decodes to %q, %v", line, got.Message, err)
		}
	}
}

func TestACellStaysOnItsRow(t *testing.T) {
	s, shown := terminal()
	s.Table("A B", [][]string{{"x\ty\nz", Shorten("ééééé", 4)}})
	if want := "A        B\nx\\ty\\nz  ééé…\n"; shown.String() != want {
		t.Fatalf("the table is %q, want %q", shown.String(), want)
	}
}

func TestTheMeterTellsRateAndTimeLeft(t *testing.T) {
	began := time.Now()
	for _, test := range []struct {
		name     string
		resumed  int64
		seconds  int
		commit   func(second int64) (read int64, _ step.Progress)
		expected string
	}{
		{"before a commit", 0, 0, nil, "running"},
		{"resumed halfway", 50_000, 5, func(s int64) (int64, step.Progress) {
			return 50_000 + 1000*s, step.Progress{Fraction: float64(50+s) / 100}
		}, "55% 55,000 read, 1,000/s, 45s left"},
		{"following", 0, 5, func(s int64) (int64, step.Progress) { return 2 * s, step.Progress{Lag: 1500} }, "10 read, 2.0/s, 1,500 behind"},
		{"slowed down", 0, 60, func(s int64) (int64, step.Progress) { return 1_000_000 + 20*s, step.Progress{} }, "1,001,200 read, 20/s"},
	} {
		m, now := (&Progress{}).newMeter("step", began, test.resumed), began
		for second := int64(1); second <= int64(test.seconds); second++ {
			now = now.Add(time.Second)
			read, progress := test.commit(second)
			m.advance(now, read, progress)
		}
		if got := m.describe(now); got != test.expected {
			t.Errorf("%s: %q, want %q", test.name, got, test.expected)
		}
	}
}
