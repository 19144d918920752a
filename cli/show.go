package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/batchd/batchd/cli/internal/display"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// widestCell is the most characters that a table shows of an error or an item.
const widestCell = 100

// showBriefly reports the run that a command has acted on.
func (a *app) showBriefly(run job.Run) error {
	if a.settings.json {
		return a.screen.JSON(run)
	}
	a.screen.Print("run %s of %s is %s", run.ID, run.Job, statusText(run))
	return nil
}

// showList prints entries as a JSON array or as a table, or says that there are none.
func showList[T any](a *app, entries []T, none, header string, row func(T) []string) error {
	switch {
	case a.settings.json:
		return a.screen.JSON(append([]T{}, entries...))
	case len(entries) == 0:
		a.screen.Note("%s", none)
		return nil
	}
	rows := make([][]string, len(entries))
	for i, entry := range entries {
		rows[i] = row(entry)
	}
	a.screen.Table(header, rows)
	return nil
}

// collect joins the pages of a list, up to limit entries, and reports whether more follow.
func collect[T any](limit int, page func(job.Page) (entries []T, next string, _ error)) (all []T, more bool, _ error) {
	for after := ""; ; {
		entries, next, err := page(job.Page{After: after, Limit: limit - len(all)})
		if all, after = append(all, entries...), next; err != nil || after == "" || len(all) >= limit {
			return all, after != "", err
		}
	}
}

func statusText(run job.Run) string {
	if run.Interrupted {
		return string(run.Status) + " (interrupted)"
	}
	return withOutcome(run.Status, run.Outcome)
}

func withOutcome(status job.Status, outcome string) string {
	if outcome == "" || outcome == string(status) {
		return string(status)
	}
	return fmt.Sprintf("%s (%s)", status, outcome)
}

// took is how long a run or a step lasted, or has lasted so far.
func took(status job.Status, started, ended time.Time) string {
	if status == job.Running {
		ended = time.Now()
	}
	if started.IsZero() || ended.Before(started) {
		return ""
	}
	return display.Duration(ended.Sub(started))
}

// valuesText writes values as key=value, the way that parameters are given.
func valuesText(values step.Values) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var text string
		if json.Unmarshal(values[name], &text) != nil || text == "" || strings.Contains(text, " ") {
			text = string(values[name])
		}
		pairs = append(pairs, name+"="+text)
	}
	return strings.Join(pairs, " ")
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
