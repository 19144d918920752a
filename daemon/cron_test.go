package daemon

import (
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/batchd/batchd/job"
)

func TestFiringsThatAreDue(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		cron      string
		catchUp   job.CatchUp
		last, now string
		want      []string
	}{
		"a time that the clocks jump over fires after the jump": {
			"30 2 * * *", job.CatchUpAll, "2019-03-09T00:00:00-05:00", "2019-03-11T12:00:00-04:00",
			[]string{"2019-03-09T02:30:00-05:00", "2019-03-10T03:30:00-04:00", "2019-03-11T02:30:00-04:00"},
		},
		"a time that the clocks repeat fires once": {
			"30 1 * * *", job.CatchUpAll, "2019-11-02T12:00:00-04:00", "2019-11-04T12:00:00-05:00",
			[]string{"2019-11-03T01:30:00-04:00", "2019-11-04T01:30:00-05:00"},
		},
		"an hourly schedule fires in both of the repeated hours": {
			"30 * * * *", job.CatchUpAll, "2019-11-03T01:00:00-04:00", "2019-11-03T02:00:00-05:00",
			[]string{"2019-11-03T01:30:00-04:00", "2019-11-03T01:30:00-05:00"},
		},
		"by default only the last missed firing is made up": {
			"0 2 * * *", "", "2026-01-01T02:00:00-05:00", "2026-01-04T09:00:00-05:00", []string{"2026-01-04T02:00:00-05:00"},
		},
		"none makes up for nothing": {
			"0 2 * * *", job.CatchUpNone, "2026-01-01T02:00:00-05:00", "2026-01-04T09:00:00-05:00", nil,
		},
		"none still fires on time": {
			"0 2 * * *", job.CatchUpNone, "2026-01-01T02:00:00-05:00", "2026-01-04T02:00:01-05:00", []string{"2026-01-04T02:00:00-05:00"},
		},
		"a day that never comes never fires": {"0 0 30 2 *", "", "2026-01-01T00:00:00Z", "2030-01-01T00:00:00Z", nil},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := scheduleOf(job.Trigger{Cron: c.cron, Zone: zone, CatchUp: c.catchUp})
			if err != nil {
				t.Fatal(err)
			}
			last, _ := time.Parse(time.RFC3339, c.last)
			now, _ := time.Parse(time.RFC3339, c.now)
			firings, _ := s.due(last, now)
			var got []string
			for _, at := range firings {
				got = append(got, at.Format(time.RFC3339))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}
