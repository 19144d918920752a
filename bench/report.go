package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A reading is one timing of one case.
type reading struct {
	items int
	// elapsed is the time that the rate is of, and whole the life of the process.
	elapsed, whole time.Duration
	// cpu is the process's, and polling the benchmark's own while it waited for the output.
	cpu, polling time.Duration
	peak         int64
}

func rate(r reading) float64      { return float64(r.items) / r.elapsed.Seconds() / 1000 }
func wholeTime(r reading) float64 { return measured(r.whole.Seconds()) }
func cpuTime(r reading) float64   { return measured(r.cpu.Seconds()) }
func peakMB(r reading) float64    { return measured(float64(r.peak) / 1e6) }

// measured turns the zero of a figure that was not taken into NaN, which meets no goal.
func measured(v float64) float64 {
	if v == 0 {
		return math.NaN()
	}
	return v
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// A trial is a case and its readings.
type trial struct {
	name     string
	run      func() reading
	readings []reading
}

// interleave times each trial once a round, so that a machine that drifts affects all alike.
func (l *lab) interleave(trials ...*trial) {
	for range l.rounds {
		for _, t := range trials {
			l.measure(t)
		}
	}
}

func (l *lab) measure(t *trial) {
	if err := l.try(func() { t.readings = append(t.readings, t.run()) }); err != nil {
		must(fmt.Errorf("%s: %w", t.name, err))
	}
}

func (t *trial) of(figure func(reading) float64) (s sample) {
	for _, r := range t.readings {
		s = append(s, figure(r))
	}
	return s
}

// over returns how many times faster t is than base.
func (t *trial) over(base *trial) float64 { return t.of(rate).median() / base.of(rate).median() }

// A sample is the values of one figure.
type sample []float64

func (s sample) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s sample) p99() float64 { return slices.Sorted(slices.Values(s))[(len(s)*99+99)/100-1] }

func (s sample) String() string {
	if len(s) == 1 {
		return number(s[0])
	}
	return fmt.Sprintf("%s (%s–%s)", number(s.median()), number(slices.Min(s)), number(slices.Max(s)))
}

// number gives about three digits, and a dash for what was not measured.
func number(v float64) string {
	switch {
	case math.IsNaN(v) || math.IsInf(v, 0):
		return "–"
	case v == 0 || v >= 100:
		return count(int(math.Round(v)))
	}
	return strconv.FormatFloat(v, 'f', min(3, 2-int(math.Floor(math.Log10(v)))), 64)
}

func count(n int) string { return humanize.Comma(int64(n)) }

func atLeast(v, goal float64) string { return verdict(v, "≥", goal, v >= goal) }
func atMost(v, goal float64) string  { return verdict(v, "≤", goal, v <= goal) }

func verdict(v float64, relation string, goal float64, met bool) string {
	if math.IsNaN(v) {
		return number(v)
	}
	if met {
		return fmt.Sprintf("%s (goal %s %g: met)", number(v), relation, goal)
	}
	return fmt.Sprintf("%s (goal %s %g: **short**)", number(v), relation, goal)
}

// table begins a Markdown table.
func (l *lab) table(caption string, headings ...string) {
	l.printf("\n%s\n\n", caption)
	l.row(headings...)
	l.printf("|%s\n", strings.Repeat("---|", len(headings)))
}

func (l *lab) row(cells ...string) { l.printf("| %s |\n", strings.Join(cells, " | ")) }

// trialTable begins a table of trialRows.
func (l *lab) trialTable(caption string, further ...string) {
	l.table(caption, append([]string{"Case", "Thousands a second", "Process, s", "CPU, s", "Peak MB"}, further...)...)
}

func (l *lab) trialRow(t *trial, further ...string) {
	cells := []string{t.name, t.of(rate).String()}
	for _, figure := range []func(reading) float64{wholeTime, cpuTime, peakMB} {
		cells = append(cells, number(t.of(figure).median()))
	}
	l.row(append(cells, further...)...)
}
