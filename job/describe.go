package job

import (
	"cmp"
	"time"
)

// Conceal returns text without the job's secrets.
func (j Job) Conceal(text string) string { return newConcealer(j.Secrets).text(text) }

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
