package config

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/batchd/batchd/internal/duration"
	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/item/eval"
)

func (d decoder) isScalar(n *node, f field) bool {
	switch {
	case n.form != scalarForm:
		d.failf(n.position, "%s must be a single value, not %s (if it is text, put quotes around it)", f.key, n.describe())
	case n.isEmpty():
		d.failf(f.at, "%s has no value", f.key)
	case n.isNull() && !f.element:
		d.failf(n.position, "%s cannot be null: leave the key out, or put quotes around the text", f.key)
	default:
		return true
	}
	return false
}

// scalar fills in a template, and reads its text as the type of v.
func (d decoder) scalar(n *node, v reflect.Value, f field) {
	if !d.isScalar(n, f) {
		return
	}
	text, known := d.render(n, f.use())
	if !known {
		d.unknown = append(d.unknown, f.key)
		d.standIn(v, f)
		return
	}
	expected, hint := parse(text, v, f), ""
	if enum := f.enum(); len(enum) > 0 && !slices.Contains(enum, text) {
		expected = "one of " + strings.Join(enum, ", ")
		if _, near := suggest.Nearest(text, enum); near {
			hint = suggest.Hint(text, enum)
		}
	}
	switch {
	case text == "" && f.required() && !f.element:
		d.failf(n.position, "%s is empty", f.key)
	case expected == "":
	case len(eval.Template(n.text).Env()) > 0:
		d.failf(n.position, "%s must be %s, and the value of %s is not", f.key, expected, quoted(n.text))
	default:
		d.failf(n.position, "%s must be %s, not %s%s", f.key, expected, quoted(text), hint)
	}
}

// standIn gives v a value that is likely to be valid, so that the keys beside it can be validated.
func (d decoder) standIn(v reflect.Value, f field) {
	candidates := append(f.enum(), "1", "1s", "true", "2001-01-01")
	if d.otherStandIns {
		candidates = append(f.enum(), "2001-01-02", "false", "1h", "2")
		slices.Reverse(candidates[:len(f.enum())])
	}
	for _, text := range candidates {
		if parse(text, v, f) == "" {
			return
		}
	}
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// parse sets v, or returns what the text should have been.
func parse(text string, v reflect.Value, f field) (expected string) {
	unless := func(ok bool, expected string) string {
		if ok {
			return ""
		}
		return expected
	}
	switch target := v.Addr().Interface().(type) {
	case *time.Duration:
		d, err := duration.Parse(text)
		*target = d
		return unless(err == nil && d >= 0, "a length of time such as 500ms, 90s, 12h or 30d")
	case *time.Time:
		t, err := time.Parse(time.RFC3339Nano, text)
		if err != nil {
			t, err = time.Parse(time.DateOnly, text)
		}
		*target = t
		return unless(err == nil, "a time such as 2026-01-31T09:30:00Z, or a date")
	case encoding.TextUnmarshaler:
		return unless(target.UnmarshalText([]byte(text)) == nil, "a valid "+v.Type().Name())
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
		return ""
	case v.Kind() == reflect.Bool:
		b, ok := booleans[strings.ToLower(text)]
		v.SetBool(b)
		return unless(ok, "true or false")
	case v.CanFloat():
		n, err := strconv.ParseFloat(text, 64)
		v.SetFloat(n)
		return unless(err == nil && !math.IsInf(n, 0) && f.allows(n), "a number"+f.bounds())
	case f.inBytes():
		// ParseBytes drops commas, so that 1,5MB would be 15 MB.
		n, err := humanize.ParseBytes(text)
		return unless(err == nil && !strings.Contains(text, ",") && setWhole(v, strconv.FormatUint(n, 10), f), "a size such as 4096, 64KiB or 8MiB")
	case v.CanInt() || v.CanUint():
		return unless(setWhole(v, strings.ReplaceAll(text, "_", ""), f), "a whole number"+f.bounds())
	}
	return fmt.Sprintf("left out, as a job file cannot hold a %s", v.Type())
}

func setWhole(v reflect.Value, digits string, f field) bool {
	if v.CanUint() {
		n, err := strconv.ParseUint(digits, 10, v.Type().Bits())
		v.SetUint(n)
		return err == nil && f.allows(float64(n))
	}
	n, err := strconv.ParseInt(digits, 10, v.Type().Bits())
	v.SetInt(n)
	return err == nil && f.allows(float64(n))
}

// bound returns the min or the max tag.
func (f field) bound(tag string) (float64, bool) {
	n, err := strconv.ParseFloat(f.tag.Get(tag), 64)
	return n, err == nil
}

func (f field) allows(n float64) bool {
	least, hasLeast := f.bound("min")
	most, hasMost := f.bound("max")
	return !math.IsNaN(n) && (!hasLeast || n >= least) && (!hasMost || n <= most)
}

func (f field) bounds() (text string) {
	if least := f.tag.Get("min"); least != "" {
		text = " from " + least
	}
	if most := f.tag.Get("max"); most != "" {
		text += " up to " + most
	}
	return text
}
