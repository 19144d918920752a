// Package display prints what commands have to say: lines, tables, JSON, logs and progress. No text that
// passes through it can control a terminal.
package display

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/rs/zerolog"
	"github.com/vbauerster/mpb/v8"
	"golang.org/x/term"
)

// A Screen is a command's two outputs. It is safe for concurrent use.
type Screen struct {
	// Out takes results and Err all else. They write above the progress bars, if there are any.
	Out, Err io.Writer

	out, err *output
}

// New returns the screen of two streams.
func New(stdout, stderr io.Writer) *Screen {
	out, err := newOutput(stdout), newOutput(stderr)
	return &Screen{Out: out, Err: err, out: out, err: err}
}

type output struct {
	to       io.Writer
	terminal bool

	mu      sync.Mutex
	bars    *mpb.Progress
	failure error
}

func newOutput(w io.Writer) *output {
	file, ok := w.(*os.File)
	return &output{to: w, terminal: ok && term.IsTerminal(int(file.Fd()))}
}

func (o *output) Write(data []byte) (int, error) {
	if !o.terminal {
		return o.writeRaw(data)
	}
	_, err := o.writeRaw([]byte(Text(string(data))))
	return len(data), err
}

// lineStart clears what is left of a bar after the terminal's echo of ^C has moved the cursor.
const lineStart = "\r\x1b[K"

func (o *output) writeRaw(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bars != nil {
		_, err := o.bars.Write(append([]byte(lineStart), data...))
		return len(data), err
	}
	n, err := o.to.Write(data)
	o.failure = cmp.Or(o.failure, err)
	return n, err
}

// newBars assumes a width for a terminal that tells none, as in a container, where mpb would draw nothing.
func (o *output) newBars() *mpb.Progress {
	if width, _, _ := term.GetSize(int(o.to.(*os.File).Fd())); width == 0 {
		return mpb.New(mpb.WithOutput(struct{ io.Writer }{o.to}), mpb.ForceTTY(), mpb.WithAutoRefresh(), mpb.WithWidth(80))
	}
	return mpb.New(mpb.WithOutput(o.to))
}

// share sends what is meant for a terminal above bars, or with nil straight to it again.
func (o *output) share(bars *mpb.Progress) {
	if o.terminal {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.bars = bars
	}
}

// Failure returns the first error met in writing results, such as a full disk.
func (s *Screen) Failure() error {
	s.out.mu.Lock()
	defer s.out.mu.Unlock()
	return s.out.failure
}

// Print writes a line of results.
func (s *Screen) Print(format string, args ...any) {
	fmt.Fprintln(s.Out, Text(fmt.Sprintf(format, args...)))
}

// Note writes a line on standard error.
func (s *Screen) Note(format string, args ...any) {
	fmt.Fprintln(s.Err, Text(fmt.Sprintf(format, args...)))
}

// JSON writes a value on one line.
func (s *Screen) JSON(value any) error {
	encoder := json.NewEncoder(jsonOutput{s.Out})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// jsonOutput escapes the control characters that JSON allows in strings.
type jsonOutput struct{ io.Writer }

func (o jsonOutput) Write(data []byte) (int, error) {
	_, err := io.WriteString(o.Writer, escape(string(data), "\n"))
	return len(data), err
}

// Table writes rows in columns under a header, whose names are separated by spaces.
func (s *Screen) Table(header string, rows [][]string) {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, Line(cell), "\t")
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // A buffer takes it all.
	var trimmed []byte
	for line := range bytes.Lines(text.Bytes()) {
		trimmed = append(append(trimmed, bytes.TrimRight(line, " \n")...), '\n')
	}
	_, _ = s.Out.Write(trimmed) // Failure tells of an error.
}

// Logger returns a log on standard error: readable on a terminal, and JSON otherwise.
func (s *Screen) Logger(level zerolog.Level, color bool) zerolog.Logger {
	var to io.Writer = jsonOutput{s.Err}
	if s.err.terminal {
		to = zerolog.ConsoleWriter{
			Out: rawOutput{s.err}, NoColor: !color, TimeFormat: time.TimeOnly,
			FormatPrepare: func(fields map[string]any) error {
				for name, value := range fields {
					if text, ok := value.(string); ok {
						fields[name] = Text(text)
					}
				}
				return nil
			},
		}
	}
	return zerolog.New(to).Level(level).With().Timestamp().Logger()
}

// rawOutput lets the log's own colours through.
type rawOutput struct{ *output }

func (o rawOutput) Write(data []byte) (int, error) { return o.writeRaw(data) }
