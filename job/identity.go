package job

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/batchd/batchd/step"
)

// mostIdentifyings bounds the sets of identifying parameters that a ledger remembers.
const mostIdentifyings = 16

// identity names the run that has these parameters. It is empty for a job with no identifying ones.
func (j Job) identity(params step.Params) string { return identityBy(j.identifying(), params) }

// identifying returns the names of the identifying parameters, sorted.
func (j Job) identifying() []string {
	names := []string{}
	for _, p := range j.Params {
		if !p.NonIdentifying {
			names = append(names, p.Name)
		}
	}
	slices.Sort(names)
	return names
}

func identityBy(names []string, params step.Params) string {
	if len(names) == 0 {
		return ""
	}
	var parts []string
	for _, name := range names {
		value := params[name]
		if value.Type == step.NumberParam && strings.Contains(value.Text, ".") {
			value.Text = strings.TrimSuffix(strings.TrimRight(value.Text, "0"), ".") // 1.10 and 1.1 name one run.
		}
		parts = append(parts, fmt.Sprintf("%s %s %q", name, value.Type, value.Text))
	}
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:12])
}

// noteIdentifying remembers a set of identifying parameters, so that its runs are found after the job has changed.
func (l *ledger) noteIdentifying(names []string) {
	if !slices.ContainsFunc(l.Identifyings, func(known []string) bool { return slices.Equal(known, names) }) {
		l.Identifyings = slices.Insert(l.Identifyings[:min(len(l.Identifyings), mostIdentifyings-1)], 0, names)
	}
}

// fromBeforeAnEdit returns the run that is the wanted one under other identifying parameters, or nil. Without it,
// adding a parameter to mend a job would write the items of its failed run again.
func (a *admission) fromBeforeAnEdit(ctx context.Context) (*ticket, error) {
	params, names := a.wanted.Params.params(), a.job.identifying()
	for _, then := range a.ledger.Identifyings {
		if slices.Equal(then, names) || slices.ContainsFunc(then, func(name string) bool { return !slices.Contains(names, name) }) {
			continue
		}
		last, err := a.withIdentity(ctx, identityBy(then, params))
		if err != nil {
			return nil, err
		}
		if last == nil || last.Status.Finished() && last.Identity == "" {
			continue
		}
		differs := slices.IndexFunc(a.job.Params, func(p Param) bool {
			return !p.NonIdentifying && !slices.Contains(then, p.Name) && !p.alwaysDefaultsTo(params[p.Name])
		})
		switch {
		case differs < 0:
			a.wanted.Identity = last.Identity
			return last, nil
		case !last.Status.Finished() && a.req.Firing == nil:
			return nil, refuse(ErrConflict, "run %s of %s is %s, and is from before the parameter %s, so a new run could repeat its work: "+
				"finish it with batchd start %[2]s --run %[1]s, or give it up with batchd abandon %[2]s --run %[1]s",
				last.ID, a.job.Name, last.Status, a.job.Params[differs].Name)
		}
	}
	return nil, nil
}

// alwaysDefaultsTo is false for a default that depends on the time, such as today.
func (p Param) alwaysDefaultsTo(value step.Param) bool {
	if p.Default == nil {
		return false
	}
	fixed, err := p.parse(*p.Default, time.Time{})
	return err == nil && fixed == value
}
