package step

import (
	"encoding/json"
	"strconv"
	"time"
)

// A ParamType is the type of a job parameter.
type ParamType string

// The parameter types. Only a PathParam may hold more than one segment of a path.
const (
	StringParam   ParamType = "string"
	IntParam      ParamType = "int"
	NumberParam   ParamType = "number"
	BoolParam     ParamType = "bool"
	DateParam     ParamType = "date"
	TimeParam     ParamType = "time"
	DurationParam ParamType = "duration"
	PathParam     ParamType = "path"
)

// Params are the parameters of a run, by name.
type Params map[string]Param

// A Param is a validated parameter. Its methods return the zero value if it has another type.
type Param struct {
	Type ParamType
	// Text is canonical: 2026-01-31 for a date, RFC 3339 in UTC for a time, 1h30m0s for a duration.
	// A number keeps its digits.
	Text string
}

// Int returns an int parameter.
func (p Param) Int() int64 {
	n, _ := strconv.ParseInt(p.Text, 10, 64)
	return n
}

// Bool returns a bool parameter.
func (p Param) Bool() bool { return p.Text == "true" }

// Time returns a time parameter, or the start of a date parameter in UTC.
func (p Param) Time() time.Time {
	layout := time.RFC3339Nano
	if p.Type == DateParam {
		layout = time.DateOnly
	}
	t, _ := time.Parse(layout, p.Text)
	return t
}

// Duration returns a duration parameter.
func (p Param) Duration() time.Duration {
	d, _ := time.ParseDuration(p.Text)
	return d
}

// MarshalJSON writes numbers and booleans bare, and the other types as text.
func (p Param) MarshalJSON() ([]byte, error) {
	if p.Type == IntParam || p.Type == NumberParam || p.Type == BoolParam {
		return []byte(p.Text), nil
	}
	return json.Marshal(p.Text)
}
