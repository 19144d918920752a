package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
)

const startup = "startup"

type triggerSpec struct {
	Cron    string      `yaml:"cron" doc:"A schedule of five fields: minute, hour, day of month, month and day of week. @hourly, @daily and @every 10m also work."`
	Zone    string      `yaml:"zone" default:"UTC" doc:"The time zone of cron, such as Asia/Seoul. A date parameter of today is the scheduled day there."`
	CatchUp job.CatchUp `yaml:"catch_up" enum:"last,all,none" default:"last" doc:"Which firings of cron to make up for, of those missed while the service was down."`
	Subject string      `yaml:"subject" as:"subject" doc:"Starts one run for each message, also for one sent while the service is down."`
	Params  assignments `yaml:"params" doc:"The parameters of the run. item is the message; under cron, meta.time is the scheduled time. Null leaves a parameter its default."`
}

var subjectFilter = regexp.MustCompile(`^(?:[^\s.>]+\.)*(?:[^\s.>]+|>)$`)

func (t triggerSpec) Validate() error {
	switch {
	case (t.Cron == "") == (t.Subject == ""):
		return errors.New("a trigger is the word startup, or has either cron or subject")
	case t.Cron != "":
		return t.validateSchedule()
	case t.Zone != "" || t.CatchUp != "":
		return errors.New("zone and catch_up go with cron")
	case !subjectFilter.MatchString(t.Subject):
		return fmt.Errorf("subject %q must be names with a dot between each two and no spaces, such as files.arrived", t.Subject)
	}
	return nil
}

func (t triggerSpec) validateSchedule() error {
	if _, err := time.LoadLocation(t.Zone); err != nil {
		return fmt.Errorf("zone %q is not a time zone such as UTC, Europe/Berlin or Asia/Seoul", t.Zone)
	}
	if strings.Contains(t.Cron, "TZ=") {
		return errors.New("cron cannot name a time zone: use the key zone")
	}
	schedule, err := cron.ParseStandard(t.Cron)
	if err != nil {
		return fmt.Errorf(`cron %q is not a schedule such as "30 2 * * *": %w`, t.Cron, err)
	}
	// From this day on, a search of a few years meets a 29th of February.
	if schedule.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return fmt.Errorf("cron %q names a day that never comes", t.Cron)
	}
	return nil
}

func (d decoder) trigger(given later[triggerSpec], params []job.Param) job.Trigger {
	var spec triggerSpec
	faults := len(d.faults)
	switch d.names.Item = true; {
	case given.node == nil:
		return job.Trigger{}
	case given.form != scalarForm:
		d.structure(given.node, reflect.ValueOf(&spec).Elem(), field{key: "trigger", at: given.position})
	case given.text != startup:
		d.failf(given.position, "unknown trigger %s: write startup, or a mapping with cron or subject", quoted(given.text))
	}
	names := paramNames(params)
	for _, a := range spec.Params {
		if !slices.Contains(names, a.Name) {
			d.failf(a.at, "the job has no parameter %s%s", quoted(a.Name), suggest.Hint(a.Name, names))
		}
	}
	for _, p := range params {
		if p.Default == nil && len(d.faults) == faults && !slices.ContainsFunc(spec.Params, func(a assignment) bool { return a.Name == p.Name }) {
			d.failf(given.position, "this trigger gives no value for the parameter %s, which has no default", p.Name)
		}
	}
	t := job.Trigger{Startup: given.form == scalarForm, Cron: spec.Cron, Subject: spec.Subject}
	if t.Cron != "" {
		t.Zone, _ = time.LoadLocation(spec.Zone) // Validate has loaded it.
		t.CatchUp = cmp.Or(spec.CatchUp, job.CatchUpLast)
	}
	if len(spec.Params) > 0 {
		t.Params = spec.Params.asParams
	}
	return t
}

func (as assignments) asParams(message item.Item) (map[string]string, error) {
	params := map[string]string{}
	for _, a := range as {
		var v item.Value
		program, err := a.Expr.Compile(nil)
		if err == nil {
			v, err = program.Eval(message)
		}
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", a.Name, err)
		}
		if v.Kind() != item.KindNull {
			params[a.Name] = v.String()
		}
	}
	return params, nil
}
