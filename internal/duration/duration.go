// Package duration reads lengths of time as people write them in jobs.
package duration

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
)

var days = regexp.MustCompile(`[0-9.]+[dw]`)

// Parse is [time.ParseDuration] with two more units: d is 24 hours, and w is 7 d.
func Parse(text string) (time.Duration, error) {
	d, err := time.ParseDuration(days.ReplaceAllStringFunc(text, inNanoseconds))
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 90s, 1h30m or 30d", text)
	}
	return d, nil
}

// inNanoseconds leaves a part that is no number, or too long, for ParseDuration to refuse.
func inNanoseconds(part string) string {
	hours := time.Duration(24)
	if part[len(part)-1] == 'w' {
		hours *= 7
	}
	d, err := time.ParseDuration(part[:len(part)-1] + "h")
	if err != nil || d > math.MaxInt64/hours {
		return part
	}
	return strconv.FormatInt(int64(d*hours), 10) + "ns"
}
