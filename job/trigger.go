package job

import (
	"cmp"
	"time"

	"github.com/batchd/batchd/item"
)

// A Trigger starts a job. Exactly one of Startup, Cron and Subject is set.
type Trigger struct {
	// Startup starts the job when the service starts.
	Startup bool
	// Cron is a schedule of five fields, read in Zone, which defaults to UTC.
	Cron string
	Zone *time.Location
	// CatchUp says what becomes of firings that were missed while the service was down.
	CatchUp CatchUp
	// Subject starts one run for each message.
	Subject string
	// Params gives the parameters of a run. It is given the message, or for a schedule an item whose
	// meta.time is the scheduled time.
	Params func(item.Item) (map[string]string, error)
}

// CatchUp is a rule for missed firings of a schedule.
type CatchUp string

// The catch-up rules. The default is CatchUpLast.
const (
	CatchUpLast CatchUp = "last"
	CatchUpAll  CatchUp = "all"
	CatchUpNone CatchUp = "none"
)

// String describes the trigger, and names it among those of its job.
func (t Trigger) String() string {
	switch {
	case t.Cron != "":
		return "cron " + t.Cron + " " + cmp.Or(t.Zone, time.UTC).String()
	case t.Subject != "":
		return "subject " + t.Subject
	}
	return "startup"
}
