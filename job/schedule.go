package job

import (
	"cmp"
	"context"
	"maps"
	"time"
)

// A unit is a run or a partition that this process is working on.
type unit struct {
	job    string
	claim  uint64
	cancel context.CancelCauseFunc
	// leaving says that the unit is being handed to another process.
	leaving bool
}

// A unitID has a step only for a partition.
type unitID struct{ run, step string }

// schedule applies a change to a job's ledger and, in the same write, claims the runs whose turn has come.
// It then starts and cancels this process's runs to match.
func (r *Runner) schedule(ctx context.Context, name string, change func(*ledger) error) (ledger, error) {
	return r.scheduleAfter(ctx, name, unitID{}, change)
}

// scheduleAfter is schedule for a change that stores the end of a unit.
func (r *Runner) scheduleAfter(ctx context.Context, name string, ended unitID, change func(*ledger) error) (ledger, error) {
	r.scheduling.Lock()
	defer r.scheduling.Unlock()
	defer r.notify()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	l, err := update(ctx, r.store, ledgerKey(name), func(l *ledger) error {
		if change != nil {
			if err := change(l); err != nil {
				return err
			}
		}
		r.claimRuns(ctx, name, l)
		if len(l.Tickets)+len(l.Fired) > 0 {
			l.Job = name
		}
		return nil
	})
	if err != nil {
		return l, err
	}
	r.forget(ended)
	owned := map[unitID]assignment{}
	for _, t := range l.Tickets {
		if t.Status == Running && t.Owner == r.id {
			owned[unitID{run: t.ID}] = assignment{claim: t.Claim, halted: t.Order != "", work: func(ctx context.Context) { r.attend(ctx, name, *t) }}
		}
	}
	r.match(name, func(id unitID) bool { return id.step == "" }, owned)
	return l, nil
}

// storeTimeout keeps a store that does not answer from holding up all scheduling.
const storeTimeout = 30 * time.Second

func (r *Runner) claimRuns(ctx context.Context, name string, l *ledger) {
	j, undefined := r.Job(name)
	free := cmp.Or(j.Concurrency, 1)
	for _, t := range l.Tickets {
		if t.Status == Running && !r.owned(ctx, t.Status, t.Owner) {
			t.Status, t.Owner, t.Skip, t.CutOff = Queued, "", 0, cmp.Or(t.CutOff, t.Claim)
		}
		if t.Status == Running && t.Kind == "" {
			free--
		}
	}
	yielded := false
	for _, t := range l.Tickets {
		if t.Status != Queued || r.isClosing() {
			continue
		}
		// An order needs neither a turn nor the job's definition.
		if t.Order == "" {
			if holder, _ := l.holder(t); undefined != nil || holder != nil || t.Kind == "" && free <= 0 {
				continue
			}
			// No run passes one that is left to another process.
			if yielded || !r.takes(name, l, t.ID) {
				yielded = r.isServing()
				continue
			}
		}
		if t.Kind == "" {
			free--
		}
		l.Claims++
		t.Status, t.Owner, t.Claim = Running, r.id, l.Claims
	}
}

// takes reports whether a run that has no owner falls to this process.
func (r *Runner) takes(job string, l *ledger, id string) bool {
	r.mu.Lock()
	asked, serving, load := r.asked[id], r.serving, 0
	for other, u := range r.units {
		if other.step == "" && u.job != job {
			load++
		}
	}
	r.mu.Unlock()
	if !serving {
		return asked
	}
	for _, t := range l.Tickets {
		if t.Status == Running && t.Owner == r.id {
			load++
		}
	}
	return r.members.runsAhead(job, load) <= 0
}

// An assignment is a unit that the store says is this process's.
type assignment struct {
	claim  uint64
	halted bool
	work   func(context.Context)
}

// match makes the units of a job that are in scope agree with what this process owns.
func (r *Runner) match(job string, inScope func(unitID) bool, owned map[unitID]assignment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, u := range r.units {
		if u.job == job && inScope(id) && owned[id].claim != u.claim {
			u.cancel(errLost)
		}
	}
	for id, a := range owned {
		u := r.units[id]
		if u == nil && !r.closing && r.broken[id.run] == nil {
			ctx, cancel := context.WithCancelCause(context.WithValue(r.life, runnerKey{}, r))
			u = &unit{job: job, claim: a.claim, cancel: cancel}
			r.units[id] = u
			if a.halted {
				cancel(errStopped)
			}
			r.working.Go(func() { defer cancel(nil); a.work(ctx) })
		}
		if u != nil && a.halted {
			u.cancel(errStopped)
		}
	}
}

// forget drops a unit once its end is stored. Any sooner, the unit would be started anew.
func (r *Runner) forget(id unitID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.units, id)
	if id.step == "" {
		delete(r.asked, id.run)
	}
}

// breakDown gives up on a unit whose end cannot be stored, and tells those who wait for its run.
func (r *Runner) breakDown(job string, id unitID, err error) {
	r.log.Error().Str("job", job).Str("run", id.run).Err(err).Msg("cannot store the state of the run")
	r.mu.Lock()
	r.broken[id.run] = err
	r.mu.Unlock()
	r.forget(id)
	r.notify()
}

func (r *Runner) brokenError(run string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.broken[run]
}

func (r *Runner) isWorkingOn(id unitID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.units[id] != nil
}

// interrupt ends this process's work on a run and its partitions, which then go on by themselves.
func (r *Runner) interrupt(run string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, u := range r.units {
		if id.run == run {
			u.cancel(errInterrupted)
		}
	}
}

// handOver interrupts a unit so that another process takes it, unless one is on its way already. It spares a
// tasklet, whose call would be cut off and made again.
func (r *Runner) handOver(id unitID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for u := range maps.Values(r.units) {
		if u.leaving {
			return
		}
	}
	for other, live := range r.live {
		if live.tasklet && (other == id || id.step == "" && other.run == id.run) {
			return
		}
	}
	if u := r.units[id]; u != nil {
		u.leaving = true
		u.cancel(errInterrupted)
	}
}

// owned reports whether a run or partition is in the hands of a process that is alive.
func (r *Runner) owned(ctx context.Context, status Status, owner string) bool {
	return status == Running && (owner == r.id || r.opts.Shared && r.members.alive(ctx, owner))
}

func (r *Runner) ask(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.serving {
		r.asked[id] = true
	}
	delete(r.broken, id)
}

func (r *Runner) isServing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.serving
}

func (r *Runner) isClosing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closing
}
