package job

import (
	"cmp"
	"context"
	"slices"

	"github.com/batchd/batchd/kv"
)

// A Page selects part of a list.
type Page struct {
	// After is the ID of the last entry of the page before.
	After string `json:"after,omitempty"`
	// Limit defaults to 50.
	Limit int `json:"limit,omitempty"`
}

func (p Page) limit() int { return cmp.Or(max(p.Limit, 0), 50) }

// Names returns the names of the jobs that are defined or have a history.
func (r *Runner) Names(ctx context.Context) ([]string, error) {
	ledgers, err := listAll[ledger](ctx, r.store, "ledger")
	var names []string
	for _, l := range ledgers {
		names = append(names, l.value.Job)
	}
	for _, j := range r.Jobs() {
		names = append(names, j.Name)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Status returns a run. An empty id means the current one: that which is running, else one whose consumer the
// queue waits for, else the newest. An ordinary run comes before a replay or a seek.
func (r *Runner) Status(ctx context.Context, name, id string) (Run, error) {
	l, err := load[ledger](ctx, r.store, ledgerKey(name))
	if err == nil && id == "" {
		id, err = r.current(ctx, name, &l.value)
	}
	if err != nil {
		return Run{}, err
	}
	record, err := r.loadRun(ctx, name, id)
	if err != nil {
		return Run{}, err
	}
	return r.view(ctx, record, &l.value)
}

func (r *Runner) current(ctx context.Context, name string, l *ledger) (id string, _ error) {
	if t := l.current(); t != nil {
		return t.ID, nil
	}
	for run, err := range list[runRecord](ctx, r.store, kv.Range{Prefix: kv.Key("run", name), Reverse: true}) {
		if err != nil || run.value.Kind == "" {
			return run.value.ID, err
		}
		id = cmp.Or(id, run.value.ID)
	}
	if id != "" {
		return id, nil
	}
	if _, err := r.Job(name); err != nil {
		return "", err
	}
	return "", refuse(ErrNotFound, "job %s has not run yet", name)
}

// Runs returns a page of a job's history, newest first.
func (r *Runner) Runs(ctx context.Context, name string, page Page) ([]Run, error) {
	l, err := load[ledger](ctx, r.store, ledgerKey(name))
	if err != nil {
		return nil, err
	}
	records, err := r.loadRuns(ctx, name, &l.value, page)
	runs := make([]Run, len(records))
	for i := 0; i < len(runs) && err == nil; i++ {
		runs[i], err = r.view(ctx, records[i], &l.value)
	}
	return runs, err
}

// loadRuns is loadRun for a page.
func (r *Runner) loadRuns(ctx context.Context, name string, l *ledger, page Page) (records []runRecord, _ error) {
	within := kv.Range{Prefix: kv.Key("run", name), Reverse: true}
	if page.After != "" {
		within.After = runKey(name, page.After)
	}
	for record, err := range list[runRecord](ctx, r.store, within) {
		if err != nil {
			return nil, err
		}
		if records = append(records, record.value); len(records) == page.limit() {
			break
		}
	}
	for _, t := range l.Tickets {
		if page.After == "" || t.ID < page.After {
			records = append(records, t.record(name))
		}
	}
	// Being stable, the sort leaves a stored run before its ticket.
	slices.SortStableFunc(records, func(a, b runRecord) int { return cmp.Compare(b.ID, a.ID) })
	records = slices.CompactFunc(records, func(a, b runRecord) bool { return a.ID == b.ID })
	return records[:min(len(records), page.limit())], nil
}

// loadRun returns a stored run, or the one that its ticket stands for until it is stored.
func (r *Runner) loadRun(ctx context.Context, name, id string) (runRecord, error) {
	found, err := load[runRecord](ctx, r.store, runKey(name, id))
	if err != nil || found.exists() {
		return found.value, err
	}
	l, err := load[ledger](ctx, r.store, ledgerKey(name))
	if t := l.value.ticket(id); t != nil {
		return t.record(name), nil
	}
	if err == nil { // The run may have had its whole turn between the two reads.
		if found, err = load[runRecord](ctx, r.store, runKey(name, id)); found.exists() {
			return found.value, err
		}
	}
	return runRecord{}, cmp.Or(err, refuse(ErrNotFound, "job %s has no run %q", name, id))
}

// catchUp brings the steps that have not ended up to their checkpoints.
func (r *Runner) catchUp(ctx context.Context, run *runRecord) error {
	for _, s := range run.Steps {
		if s.Status == Running || s.Status == Stopped {
			if err := r.catchUpStep(ctx, run, s); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Runner) catchUpStep(ctx context.Context, run *runRecord, s *stepRecord) error {
	for _, w := range s.workers() {
		if w.Key == "" {
			continue
		}
		found, err := load[checkpointRecord](ctx, r.store, checkpointKey(w.Key))
		if err != nil {
			return err
		}
		if cp := found.value.Checkpoint; cp.Run == run.ID && cp.Pass == w.Pass {
			w.State, w.progress = found.value.state(), found.value.Progress
		}
	}
	if s.Partitions != nil {
		s.State = sumOf(s.Partitions)
	}
	return nil
}

// view returns a run as it stands: its record, with what the ledger and the checkpoints know better.
func (r *Runner) view(ctx context.Context, record runRecord, l *ledger) (Run, error) {
	run := Run{
		ID: record.ID, Job: record.Job, Kind: record.Kind, Params: record.Params.shown(), By: record.By, Attempts: record.Attempts,
		Status: record.Status, Outcome: cmp.Or(record.OutcomeMask, record.Outcome), Started: record.Started, Ended: record.Ended, Error: record.Error,
		Steps: []StepRun{},
	}
	r.applyTicket(ctx, &run, record.Claim, l.ticket(record.ID))
	if err := r.catchUp(ctx, &record); err != nil {
		return run, err
	}
	shared := record.Context
	for _, s := range record.Steps {
		if s.Status == Running {
			shared = shared.with(s.State.JobContext)
			if err := r.applyShares(ctx, record, s); err != nil {
				return run, err
			}
		}
		if !s.PassedOver {
			run.Steps = append(run.Steps, r.viewStep(run, s))
		}
	}
	run.Context = shared.shown()
	return run, nil
}

func (r *Runner) applyTicket(ctx context.Context, run *Run, claim uint64, t *ticket) {
	status := run.Status
	switch {
	case run.Status.Finished():
		return
	case t == nil || !t.Status.Going():
		if status.Going() {
			status = Stopped
		}
	case r.owned(ctx, t.Status, t.Owner):
		if claim != t.Claim {
			status = Running // Its owner has yet to write the record.
			run.Attempts++
		}
	case t.Claim > 0 && claim == t.Claim && status != Failed && !r.isServing():
		status, run.Interrupted = Stopped, true
	default:
		status = Queued
	}
	if status != run.Status {
		run.Status, run.Outcome, run.Error = status, "", ""
	}
}

func (r *Runner) applyShares(ctx context.Context, run runRecord, s *stepRecord) error {
	if s.Partitions == nil {
		return nil
	}
	f, err := load[fanout](ctx, r.store, kv.Key("fanout", run.Job, run.ID, s.Name))
	if f.value.Pass == s.Pass && len(f.value.Shares) == len(s.Partitions) {
		for i, share := range f.value.Shares {
			s.Partitions[i].take(share)
		}
	}
	return err
}

func (r *Runner) viewStep(run Run, s *stepRecord) StepRun {
	view := StepRun{
		Name: s.Name, Status: s.Status, Outcome: cmp.Or(s.OutcomeMask, s.Outcome), Counts: s.State.Counts, LastSequence: s.State.LastSequence,
		Context: s.State.Context.shown(), Result: s.State.Result.shown(), Started: s.Started, Ended: s.Ended, Error: s.Error,
	}
	if s.Status.Going() && run.Status != Running {
		view.Status = Stopped
	}
	if view.Status == Running {
		view.Progress = s.progress
		r.mu.Lock()
		live := r.live[unitID{run.ID, s.Name}]
		r.mu.Unlock()
		if live != nil {
			view.Progress, view.Retrying = live.snapshot()
		} else {
			view.Retrying = r.members.retrying(unitID{run.ID, s.Name})
		}
	}
	for _, p := range s.Partitions {
		part := r.viewStep(run, p)
		view.Partitions = append(view.Partitions, part)
		view.Lag, view.Retrying = view.Lag+part.Lag, cmp.Or(view.Retrying, part.Retrying)
	}
	return view
}
