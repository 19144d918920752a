package daemon

import (
	"cmp"
	"context"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
)

const (
	// onTime is how late a firing may be and not count as missed.
	onTime = time.Minute
	// maxCatchUp bounds the missed firings that catch_up: all makes up for.
	maxCatchUp = 1000
)

// A schedule is a cron expression in its zone.
type schedule struct {
	cron    cron.Schedule
	zone    *time.Location
	catchUp job.CatchUp
}

func scheduleOf(trigger job.Trigger) (schedule, error) {
	parsed, err := cron.ParseStandard(trigger.Cron)
	return schedule{cron: parsed, zone: cmp.Or(trigger.Zone, time.UTC), catchUp: cmp.Or(trigger.CatchUp, job.CatchUpLast)}, err
}

// next returns the first firing after a time, or the zero time if there is none. A time of day that the
// clocks jump over fires just after the jump, and one that they repeat fires the first time only.
func (s schedule) next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	spec, ok := s.cron.(*cron.SpecSchedule)
	namesHours := ok && spec.Hour&everyHour != everyHour
	next := s.cron.Next(after.In(s.zone))
	for namesHours && !next.IsZero() && isRepeated(next) {
		next = s.cron.Next(next)
	}
	return next
}

// isRepeated reports whether the clocks have shown this time before, and been put back since.
func isRepeated(t time.Time) bool {
	change, _ := t.ZoneBounds()
	_, now := t.Zone()
	_, before := change.Add(-time.Second).Zone()
	return !change.IsZero() && t.Sub(change) < time.Duration(before-now)*time.Second
}

// due returns the firings after last and up to now that are to be made, and the latest of all of them.
func (s schedule) due(last, now time.Time) (firings []time.Time, latest time.Time) {
	keep := 1
	if s.catchUp == job.CatchUpAll {
		keep = maxCatchUp
	}
	latest = last
	for at := s.next(last); !at.IsZero() && !at.After(now); at = s.next(at) {
		if latest = at; s.catchUp != job.CatchUpNone || now.Sub(at) <= onTime {
			firings = append(firings, at)
			firings = firings[max(len(firings)-keep, 0):]
		}
	}
	return firings, latest
}

// onSchedule fires until ctx ends. The last firing is stored with the run that it started, so neither a
// restart nor another replica repeats it.
func (f firer) onSchedule(ctx context.Context, armed func()) error {
	s, err := scheduleOf(f.trigger)
	if err != nil {
		return err
	}
	last, err := f.lastFiring(ctx)
	if err != nil {
		return err
	}
	key := noteKey{f.job.Name, "next " + f.name}
	defer f.notes.set(key, control.Note{})
	for {
		firings, latest := s.due(last, time.Now())
		for _, at := range firings {
			by := f.name + " at " + at.Format(time.RFC3339)
			if err := f.fire(ctx, item.New(item.Value{}, &item.Meta{Time: at}), by, job.Firing{Trigger: f.name, Mark: uint64(at.Unix()), At: at}); err != nil {
				return err
			}
		}
		last = latest
		next := s.next(last)
		f.notes.set(key, control.Note{Next: next})
		armed()
		// Timers stand still while a machine sleeps, and do not follow a clock that is set.
		if next.IsZero() || !pause(ctx, min(time.Until(next), onTime/2)) {
			return nil
		}
	}
}

// lastFiring returns the time from which firings count: for a new trigger, now.
func (f firer) lastFiring(ctx context.Context) (time.Time, error) {
	var mark uint64
	err := f.runner.SetFired(ctx, f.job.Name, f.name, func(last uint64) uint64 {
		mark = cmp.Or(last, uint64(time.Now().Unix()))
		return mark
	})
	return time.Unix(int64(mark), 0), err
}
