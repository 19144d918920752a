package display

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

const (
	// lineInterval is the least time between two lines about one step, where there is no terminal.
	lineInterval = 5 * time.Second
	// barSteps is the total of a bar, which is never reached: the step's end removes it.
	barSteps = 1000
)

// Progress shows the steps of a job and its children: a line for each that ends, and until then a bar on
// a terminal or a line now and then elsewhere.
type Progress struct {
	screen *Screen
	job    string

	mu     sync.Mutex
	bars   *mpb.Progress
	meters map[meterID]*meter
	ended  bool
}

type meterID struct{ run, step string }

// Progress begins to show a job. The caller passes its events to Observe, and then calls Close.
func (s *Screen) Progress(job string) *Progress {
	p := &Progress{screen: s, job: job, meters: map[meterID]*meter{}}
	if s.err.terminal {
		p.bars = s.err.newBars()
		s.out.share(p.bars)
		s.err.share(p.bars)
	}
	return p
}

// Observe is an event hook.
func (p *Progress) Observe(e step.Event) {
	if e.Kind != step.StepOpened && e.Kind != step.CheckpointSaved && e.Kind != step.StepEnded {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	id, name, now := meterID{e.Run, e.Step}, e.Step, time.Now()
	if e.Job != p.job {
		name = e.Job + "/" + name
	}
	switch m := p.meters[id]; {
	case e.Kind == step.StepEnded:
		p.remove(id)
		p.ended = true
		p.screen.Note("%s", job.StepRun{Name: Line(name), Status: job.Status(e.Status), Counts: e.Counts})
	case m == nil:
		p.meters[id] = p.newMeter(name, now, e.Counts.Read)
	case e.Kind == step.CheckpointSaved:
		m.advance(now, e.Counts.Read, e.Progress)
		if m.bar != nil {
			m.bar.SetCurrent(min(int64(e.Progress.Fraction*barSteps), barSteps-1))
		} else if now.Sub(m.printed) >= lineInterval {
			m.printed = now
			p.screen.Note("[%s] %s", Line(name), m.describe(now))
		}
	}
}

func (p *Progress) newMeter(name string, now time.Time, read int64) *meter {
	m := &meter{printed: now, samples: []sample{{at: now, read: read, fraction: -1}}}
	if p.bars != nil {
		// Add fails only after Close, which leaves no bars.
		m.bar, _ = p.bars.Add(barSteps, barOrSpinner(), mpb.BarWidth(26),
			mpb.PrependDecorators(decor.Name("["+Shorten(Line(name), 30)+"]")),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return m.describe(time.Now()) })))
	}
	return m
}

// barOrSpinner draws a bar once the source has told how far it is, and a spinner until then.
func barOrSpinner() mpb.BarFillerFunc {
	bar, spinner := mpb.BarStyle().Build(), mpb.SpinnerStyle().Build()
	return func(w io.Writer, stats decor.Statistics) error {
		if stats.Current > 0 {
			return bar.Fill(w, stats)
		}
		stats.RequestedWidth = 1
		return spinner.Fill(w, stats)
	}
}

func (p *Progress) remove(id meterID) {
	if m := p.meters[id]; m != nil && m.bar != nil {
		m.bar.Abort(true)
	}
	delete(p.meters, id)
}

// Close takes the bars away, and reports whether any step has ended here.
func (p *Progress) Close() (ended bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bars != nil {
		p.screen.out.share(nil)
		p.screen.err.share(nil)
		for id := range p.meters {
			p.remove(id)
		}
		p.bars.New(0, nil).Abort(true) // Only the end of a bar makes mpb draw the text that it still holds.
		p.bars.Wait()
		p.bars = nil
	}
	return p.ended
}

// A meter follows one start of a step.
type meter struct {
	bar     *mpb.Bar
	printed time.Time

	mu sync.Mutex
	// samples holds the latest commit, after about one a second for the span of rateWindow.
	samples []sample
	lag     int64
}

// rateWindow is how far the rate looks back.
const rateWindow = 10 * time.Second

type sample struct {
	at   time.Time
	read int64
	// fraction is negative before the first commit: a step that resumes does not begin at 0.
	fraction float64
}

func (m *meter) advance(now time.Time, read int64, progress step.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n := len(m.samples); n > 2 && m.samples[n-1].at.Sub(m.samples[n-2].at) < time.Second {
		m.samples = m.samples[:n-1]
	}
	m.samples, m.lag = append(m.samples, sample{now, read, progress.Fraction}), progress.Lag
}

// describe returns such as "42% 1,260,000 read, 310,000/s, 6s left", without what is not known.
func (m *meter) describe(now time.Time) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.samples) > 2 && now.Sub(m.samples[1].at) > rateWindow {
		m.samples = m.samples[1:]
	}
	first, last := m.samples[0], m.samples[len(m.samples)-1]
	if last.read == 0 {
		return "running"
	}
	text := humanize.Comma(last.read) + " read"
	if last.fraction > 0 {
		text = fmt.Sprintf("%d%% %s", int(last.fraction*100), text)
	}
	if last.read == first.read {
		return text
	}
	rate := float64(last.read-first.read) / now.Sub(first.at).Seconds()
	text += ", " + humanize.CommafWithDigits(rate, digitsOf(rate)) + "/s"
	if first.fraction < 0 {
		first = m.samples[1]
	}
	switch gained := last.fraction - first.fraction; {
	case gained > 0:
		left := time.Duration((1 - last.fraction) / gained * float64(now.Sub(first.at)))
		text += fmt.Sprintf(", %s left", left.Round(time.Second))
	case m.lag > 0:
		text += fmt.Sprintf(", %s behind", humanize.Comma(m.lag))
	}
	return text
}

func digitsOf(rate float64) int {
	if rate < 10 {
		return 1
	}
	return 0
}
