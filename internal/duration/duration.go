// Package duration reads lengths of time as people write them in jobs.
package duration

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

var days = regexp.MustCompile(`[0-9.]+[dw]`)

// Parse is [time.ParseDuration] with two more units: d is 24 hours, and w is 7 d.
func Parse(text string) (time.Duration, error) {
	d, err := time.ParseDuration(days.ReplaceAllStringFunc(text, inHours))
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 90s, 1h30m or 30d", text)
	}
	return d, nil
}

func inHours(part string) string {
	count, err := strconv.ParseFloat(part[:len(part)-1], 64)
	if err != nil {
		return part
	}
	if part[len(part)-1] == 'w' {
		count *= 7
	}
	return strconv.FormatFloat(count*24, 'f', -1, 64) + "h"
}
