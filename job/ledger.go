package job

import (
	"slices"
)

// A ledger lists the runs of one job that are going, in the order of their turns. Being one key, it makes
// admitting a run, counting it against the job's concurrency and giving it an owner a single write.
type ledger struct {
	Job     string    `json:"job"`
	Tickets []*ticket `json:"tickets,omitempty"`
	// Claims counts the times that a run has been given an owner.
	Claims uint64 `json:"claims,omitempty"`
	// Fired holds the latest firing of each trigger.
	Fired map[string]uint64 `json:"fired,omitempty"`
	// Identifyings are the sets of identifying parameters that runs have been started with, latest first.
	Identifyings [][]string `json:"identifyings,omitempty"`
}

// A ticket is a run's place in the ledger. A run that fails or stops keeps it only to hold its cursors.
type ticket struct {
	ID       string       `json:"id"`
	Kind     Kind         `json:"kind,omitempty"`
	Identity string       `json:"identity,omitempty"`
	Params   storedParams `json:"params,omitempty"`
	By       string       `json:"by,omitempty"`
	// Skip is the allowance of the next attempt.
	Skip int `json:"skip,omitempty"`
	// Filter selects the items of a replay.
	Filter Filter `json:"filter,omitzero"`
	// Parents are the jobs that wait for this run, outermost first.
	Parents []string `json:"parents,omitempty"`
	Cursors []string `json:"cursors,omitempty"`
	Follows bool     `json:"follows,omitempty"`

	Status Status `json:"status"`
	// Order is Stopped or Abandoned once an operator has asked for that.
	Order Status `json:"order,omitempty"`
	Owner string `json:"owner,omitempty"`
	// Claim is 0 until the run first has an owner.
	Claim uint64 `json:"claim,omitempty"`
	// CutOff is the first claim whose owner died, since the run was last started.
	CutOff uint64 `json:"cut_off,omitempty"`
}

func (l *ledger) find(match func(*ticket) bool) *ticket {
	if i := slices.IndexFunc(l.Tickets, match); i >= 0 {
		return l.Tickets[i]
	}
	return nil
}

func (l *ledger) ticket(id string) *ticket {
	return l.find(func(t *ticket) bool { return t.ID == id })
}

func (l *ledger) remove(id string) {
	l.Tickets = slices.DeleteFunc(l.Tickets, func(t *ticket) bool { return t.ID == id })
}

// holder returns the run that t must wait for because of a cursor, and that cursor.
func (l *ledger) holder(t *ticket) (*ticket, string) {
	for _, cursor := range t.Cursors {
		other := l.find(func(o *ticket) bool {
			return o.ID != t.ID && o.Claim > 0 && (t.Claim == 0 || o.Status == Running) && slices.Contains(o.Cursors, cursor)
		})
		if other != nil {
			return other, cursor
		}
	}
	return nil, ""
}

// current returns the run that an operator would ask about, or nil if none is going.
func (l *ledger) current() *ticket {
	for _, status := range []Status{Running, Queued} {
		for _, t := range slices.Backward(l.Tickets) {
			if t.Status != status || t.Kind != "" {
				continue
			}
			if holder, _ := l.holder(t); holder != nil && status == Queued {
				return holder
			}
			return t
		}
	}
	return l.find(func(t *ticket) bool { return t.Status.Going() })
}

func (t *ticket) record(job string) runRecord {
	return runRecord{ID: t.ID, Job: job, Kind: t.Kind, Identity: t.Identity, Params: t.Params, By: t.By, Filter: t.Filter, Status: Queued}
}

// ticketFor returns the ticket with which a stored run goes on.
func ticketFor(run runRecord) *ticket {
	return &ticket{ID: run.ID, Kind: run.Kind, Identity: run.Identity, Params: run.Params, By: run.By, Status: run.Status}
}
