package job

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"

	"github.com/batchd/batchd/internal/duration"
	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/step"
)

const maxParamBytes = 4096

// A Param declares a parameter of a job.
type Param struct {
	Name string
	// Type defaults to a string.
	Type step.ParamType
	// Default, if nil, makes the parameter required. A date may be "today" or "yesterday", and a time "now".
	Default *string
	// NonIdentifying keeps the parameter out of the run's identity, so that a restart may change it.
	NonIdentifying bool
}

// Validate reports a fault in the declaration.
func (p Param) Validate() error {
	if !stepName.MatchString(p.Name) {
		return fmt.Errorf("parameter name %q must be ASCII letters, digits and _", p.Name)
	}
	var text string
	if p.Default != nil {
		text = *p.Default
	}
	if _, err := p.parse(text, time.Now()); err != nil && (p.Default != nil || errors.Is(err, errParamType)) {
		return err
	}
	return nil
}

var errParamType = errors.New("the type must be string, int, number, bool, date, time, duration or path")

func (p Param) parse(text string, now time.Time) (step.Param, error) {
	kind := cmp.Or(p.Type, step.StringParam)
	if len(text) > maxParamBytes {
		return step.Param{}, fmt.Errorf("parameter %s is longer than %d bytes", p.Name, maxParamBytes)
	}
	canonical, expected := canonicalText(kind, text, now)
	switch {
	case expected == "":
		return step.Param{}, fmt.Errorf("parameter %s: %w", p.Name, errParamType)
	case canonical == nil:
		return step.Param{}, fmt.Errorf("parameter %s: %q is not %s", p.Name, text, expected)
	}
	return step.Param{Type: kind, Text: *canonical}, nil
}

// canonicalText gives all spellings of a value one text, but for the zeros that end a number. The text
// is nil if the value is not what is expected.
func canonicalText(kind step.ParamType, text string, now time.Time) (_ *string, expected string) {
	valid := func(text string, ok bool) *string {
		if !ok {
			return nil
		}
		return &text
	}
	switch kind {
	case step.StringParam:
		return valid(text, utf8.ValidString(text)), "UTF-8 text"
	case step.PathParam:
		return valid(text, text != "" && utf8.ValidString(text) && !strings.ContainsRune(text, 0)), "a path"
	case step.IntParam:
		n, err := strconv.ParseInt(text, 10, 64)
		return valid(strconv.FormatInt(n, 10), err == nil), "a whole number"
	case step.NumberParam:
		n, _, err := apd.NewFromString(text)
		if err != nil || n.Form != apd.Finite || max(n.Exponent, -n.Exponent) > maxParamBytes {
			return nil, "a number"
		}
		return valid(n.Text('f'), true), "a number"
	case step.BoolParam:
		b, err := strconv.ParseBool(text)
		return valid(strconv.FormatBool(b), err == nil), "true or false"
	case step.DateParam:
		day, ok := map[string]time.Time{"today": now, "yesterday": now.AddDate(0, 0, -1)}[text]
		if !ok {
			var err error
			day, err = time.Parse(time.DateOnly, text)
			ok = err == nil
		}
		return valid(day.Format(time.DateOnly), ok), "a date such as 2026-01-31, today or yesterday"
	case step.TimeParam:
		at, err := now.Truncate(time.Second), error(nil)
		if text != "now" {
			at, err = time.Parse(time.RFC3339Nano, text)
		}
		return valid(at.UTC().Format(time.RFC3339Nano), err == nil), "a time such as 2026-01-31T09:30:00Z, or now"
	case step.DurationParam:
		d, err := duration.Parse(text)
		return valid(d.String(), err == nil), "a duration such as 90s, 12h or 30d"
	}
	return nil, ""
}

// resolve checks the given values against the job's parameters, and fills in the defaults. With an error
// it also returns the parameters that are sound.
func (j Job) resolve(given map[string]string, now time.Time) (step.Params, error) {
	params := step.Params{}
	var names []string
	var errs []error
	for _, p := range j.Params {
		names = append(names, p.Name)
		text, ok := given[p.Name]
		if !ok && p.Default == nil {
			errs = append(errs, fmt.Errorf("parameter %s is missing: give it as %s=VALUE", p.Name, p.Name))
			continue
		}
		if !ok {
			text = *p.Default
		}
		value, err := p.parse(text, now)
		if errs = append(errs, err); err == nil {
			params[p.Name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(names, name) {
			return params, refuse(ErrInvalid, "job %s has no parameter %q%s", j.Name, name, suggest.Hint(name, names))
		}
	}
	err := cmp.Or(errs...)
	if err == nil && j.CheckParams != nil {
		err = step.Guard(func() error { return j.CheckParams(params) })
	}
	if err != nil {
		return params, refuse(ErrInvalid, "%s", newConcealer(j.Secrets).message(err))
	}
	return params, nil
}

// withNewDefaults returns a run's parameters with the defaults of those that the job has gained since.
func (j Job) withNewDefaults(had storedParams) storedParams {
	if !slices.ContainsFunc(j.Params, func(p Param) bool { return had[p.Name] == storedParam{} }) {
		return had
	}
	defaults, _ := j.resolve(nil, time.Now()) // One with no default is reported where it is used.
	all := j.storeParams(defaults)
	maps.Copy(all, had)
	return all
}

// storedParams keeps the types that step.Params leaves out of its JSON.
type storedParams map[string]storedParam

type storedParam struct {
	Type step.ParamType `json:"type"`
	Text string         `json:"text"`
	// Mask is shown in place of a text that holds a secret.
	Mask string `json:"mask,omitempty"`
}

func (j Job) storeParams(params step.Params) storedParams {
	stored := storedParams{}
	for name, p := range params {
		stored[name] = storedParam{Type: p.Type, Text: p.Text}
	}
	secrets := newConcealer(j.secretsWith(stored))
	for name, p := range stored {
		p.Mask = secrets.maskOf(p.Text)
		stored[name] = p
	}
	return stored
}

func (s storedParams) params() step.Params {
	params := step.Params{}
	for name, p := range s {
		params[name] = step.Param{Type: p.Type, Text: p.Text}
	}
	return params
}

func (s storedParams) shown() step.Values {
	shown := step.Values{}
	for name, p := range s.params() {
		if mask := s[name].Mask; mask != "" {
			p = step.Param{Type: step.StringParam, Text: mask}
		}
		shown[name], _ = json.Marshal(p) // Its text is canonical.
	}
	return shown
}
