package job

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/batchd/batchd/step"
)

// maxQueue bounds the runs of one job that are going.
const maxQueue = 1000

// A Request asks for a run.
type Request struct {
	// Params are the values of the job's parameters, as text.
	Params map[string]string
	// Run picks an unfinished run to resume, in place of its identifying parameters.
	Run string
	// Again makes a new run although one with the same identity has finished.
	Again bool
	// Skip lets each step set this many more bad items aside in this attempt.
	Skip int
	// By says who asks, for the history.
	By string
	// Firing is set by a trigger.
	Firing *Firing

	// id is the one that a new run gets, so that a parent job finds its child again.
	id      string
	parents []string
	// inherited are the secrets of the parent, which may be in the parameters.
	inherited map[string]string
}

// A Firing is one act of a trigger. It never resumes a run that was stopped.
type Firing struct {
	// Trigger names the trigger within its job, and Mark rises with each of its firings. A firing whose
	// mark is not above the last is refused with ErrFired, so it counts once however many send it. A mark
	// of 0 always counts.
	Trigger string
	Mark    uint64
	// At is what "today" and "now" mean, in its own zone.
	At time.Time
	// Distinct says that the firing must not be lost. It waits its turn where another start would be
	// refused, and gets a run of its own if the job has no identifying parameters.
	Distinct bool
}

// Start resumes the job's unfinished run with the same identifying parameters, or makes a new run, and
// returns it once that is stored. If the run is going already, nothing new starts.
func (r *Runner) Start(ctx context.Context, name string, req Request) (Run, error) {
	j, err := r.Job(name)
	if err != nil {
		return Run{}, err
	}
	if req.Skip < 0 {
		return Run{}, refuse(ErrInvalid, "skip cannot be negative")
	}
	given, now := req.Params, time.Now()
	if req.Firing != nil && !req.Firing.At.IsZero() {
		now = req.Firing.At
	}
	var picked runRecord
	if req.Run != "" {
		if picked, given, err = r.paramsOf(ctx, j, req); err != nil {
			return Run{}, err
		}
	}
	j.Secrets = j.secretsWith(picked.Params)
	maps.Copy(j.Secrets, req.inherited)
	params, err := j.resolve(given, now)
	if err != nil {
		return Run{}, err
	}
	wanted := ticket{Identity: j.identity(params), Params: j.storeParams(params), By: req.By, Skip: req.Skip, Parents: req.parents}
	if req.Run != "" {
		wanted.Identity = picked.Identity
	}
	r.noteCursors(j, &wanted)
	return r.enter(ctx, j, req, wanted)
}

// paramsOf returns the run that a request picks, and its parameters with the request's changes.
func (r *Runner) paramsOf(ctx context.Context, j Job, req Request) (runRecord, map[string]string, error) {
	run, err := r.loadRun(ctx, j.Name, req.Run)
	if err != nil {
		return run, nil, err
	}
	if run.Kind != "" {
		return run, nil, refuse(ErrInvalid, "run %s is a %s: use batchd %s", run.ID, run.Kind, run.Kind)
	}
	given := map[string]string{}
	for _, p := range j.Params {
		old, had := run.Params[p.Name]
		if _, changed := req.Params[p.Name]; changed && had && !p.NonIdentifying {
			return run, nil, refuse(ErrInvalid, "parameter %s identifies run %s, and cannot be given with it", p.Name, run.ID)
		}
		if had {
			given[p.Name] = old.Text
		}
	}
	maps.Copy(given, req.Params)
	return run, given, nil
}

// enter puts a run in the ledger, or finds it there.
func (r *Runner) enter(ctx context.Context, j Job, req Request, wanted ticket) (Run, error) {
	concerns := func(t *ticket) bool {
		return t.Identity == wanted.Identity || slices.ContainsFunc(t.Cursors, func(c string) bool { return slices.Contains(wanted.Cursors, c) })
	}
	if err := r.awaitEndings(ctx, j.Name, concerns); err != nil {
		return Run{}, err
	}
	var a admission
	l, err := r.schedule(ctx, j.Name, func(l *ledger) error {
		a = admission{Runner: r, job: j, req: req, ledger: l, wanted: wanted}
		return a.decide(ctx)
	})
	switch {
	case err != nil:
		return Run{}, err
	case a.run.ID == "":
		return Run{}, a.refusal
	case !a.created: // A new run is only its ticket, until its owner writes the record.
		if found, err := load[runRecord](ctx, r.store, runKey(j.Name, a.run.ID)); err != nil {
			return Run{}, err
		} else if found.exists() {
			a.run = found.value
		}
	}
	run, err := r.view(ctx, a.run, &l)
	return run, errors.Join(err, a.refusal)
}

// An admission decides one request against one state of the ledger.
type admission struct {
	*Runner
	job    Job
	req    Request
	ledger *ledger
	wanted ticket

	run     runRecord
	created bool
	// refusal is kept apart from errors, because a firing that is refused still counts as fired.
	refusal error
}

func (a *admission) decide(ctx context.Context) error {
	if a.isClosing() {
		return step.Outage(refuse(ErrBusy, "batchd is shutting down"))
	}
	if f := a.req.Firing; f != nil && f.Mark > 0 {
		if f.Mark <= a.ledger.Fired[f.Trigger] {
			return refuse(ErrFired, "trigger %s of %s has fired for this already", f.Trigger, a.job.Name)
		}
		if a.ledger.Fired == nil {
			a.ledger.Fired = map[string]uint64{}
		}
		a.ledger.Fired[f.Trigger] = f.Mark
	}
	last, err := a.predecessor(ctx)
	if err == nil {
		err = a.otherReplay(ctx, last)
	}
	if err != nil {
		return err
	}
	anonymous := a.wanted.Identity == "" || a.wanted.Kind == ReplayKind
	ownRun := anonymous && (a.distinct() || a.req.id != "")
	switch {
	case last == nil:
		return a.create(ctx)
	case last.Status.Finished() && a.req.Run == "" && (a.req.Again || anonymous):
		return a.create(ctx)
	case last.Status.Finished():
		a.refuse(last, ErrFinished, "run %s of %s is %s already: use --again for a new one", last.ID, a.job.Name, last.Status)
	case ownRun && a.req.Run == "" && (last.Status != Failed || len(a.wanted.Cursors) == 0):
		a.wanted.Identity = besidePrefix + a.newRunID() // Its checkpoints must not be those of the unfinished run.
		return a.create(ctx)
	case a.job.NoRestart && a.wanted.Kind == "" && (!last.Status.Going() || a.interrupted(ctx, last)):
		return a.replace(ctx, last, anonymous)
	case last.Status.Going():
		a.join(ctx, last)
	case last.Status == Stopped && a.req.Firing != nil:
		a.refuse(last, ErrConflict, "run %s of %s was stopped, and waits for batchd start", last.ID, a.job.Name)
	default:
		a.wanted.ID, a.wanted.Claim = last.ID, last.Claim
		return a.queue(ctx)
	}
	return nil
}

func (a *admission) distinct() bool { return a.req.Firing != nil && a.req.Firing.Distinct }

// predecessor returns the run that the request picks or shares its identity with, as a ticket.
func (a *admission) predecessor(ctx context.Context) (*ticket, error) {
	if a.req.Run != "" {
		return a.ticketOf(ctx, a.ledger, a.job.Name, a.req.Run)
	}
	last, err := a.withIdentity(ctx, a.wanted.Identity)
	if last != nil || err != nil || a.wanted.Kind != "" {
		return last, err
	}
	a.ledger.noteIdentifying(a.job.identifying())
	return a.fromBeforeAnEdit(ctx)
}

func (a *admission) withIdentity(ctx context.Context, identity string) (*ticket, error) {
	if t := a.ledger.find(func(t *ticket) bool { return t.Identity == identity && t.Order != Abandoned }); t != nil {
		return t, nil
	}
	last, err := load[identityRecord](ctx, a.store, identityKey(a.job.Name, identity))
	if err != nil || !last.exists() {
		return nil, err
	}
	if t := a.ledger.ticket(last.value.Run); t != nil && t.Order == Abandoned {
		last.value.Status = Abandoned
	}
	return &ticket{ID: last.value.Run, Identity: identity, Params: a.wanted.Params, Status: last.value.Status}, nil
}

func (a *admission) refuse(about *ticket, kind error, format string, args ...any) {
	a.run, a.refusal = about.record(a.job.Name), refuse(kind, format, args...)
	a.run.Status = about.Status
}

// interrupted reports whether a run that is going has had an owner and has none now.
func (a *admission) interrupted(ctx context.Context, t *ticket) bool {
	return t.Claim > 0 && !a.owned(ctx, t.Status, t.Owner)
}

// join gives the caller the run that is going. One that was interrupted takes the request's changes.
func (a *admission) join(ctx context.Context, t *ticket) {
	if !a.isServing() && a.refuseIfHeld(ctx, t) {
		return // Nothing here would move the run ahead of it, so the caller would wait for ever.
	}
	if a.interrupted(ctx, t) && a.req.Firing == nil {
		t.Status, t.Owner, t.CutOff = Queued, "", 0
		t.Params, t.Skip, t.Cursors, t.Follows = a.wanted.Params, a.wanted.Skip, a.wanted.Cursors, a.wanted.Follows
	}
	a.run = t.record(a.job.Name)
	a.ask(t.ID)
}

// replace makes a new run in place of one that may not restart, if the request allows that.
func (a *admission) replace(ctx context.Context, last *ticket, anonymous bool) error {
	if a.req.Run != "" || !a.req.Again && (!anonymous || a.req.Firing == nil) {
		// One that completed just before a crash has nothing to restart.
		if run, err := a.loadRun(ctx, a.job.Name, last.ID); err != nil {
			return err
		} else if run.Status == Completed {
			a.join(ctx, last)
			return nil
		}
		a.refuse(last, ErrNotRestartable, "run %s of %s did not finish, and may not restart: use --again for a new one", last.ID, a.job.Name)
		return nil
	}
	a.ledger.remove(last.ID)
	a.ledger.Tickets = append(a.ledger.Tickets, &ticket{
		ID: last.ID, Identity: last.Identity, Params: last.Params, By: last.By, Status: Queued, Order: Abandoned,
	})
	return a.create(ctx)
}

func (a *admission) create(ctx context.Context) error {
	if a.wanted.ID = a.req.id; a.wanted.ID == "" {
		a.wanted.ID = a.newRunID()
	}
	a.created = true
	return a.queue(ctx)
}

func (a *admission) queue(ctx context.Context) error {
	t := &a.wanted
	if len(a.ledger.Tickets) >= maxQueue {
		return step.Outage(refuse(ErrBusy, "%s has %d runs waiting: try again later", a.job.Name, maxQueue))
	}
	if a.refuseIfHeld(ctx, t) {
		return nil
	}
	t.Status = Queued
	if kept := a.ledger.ticket(t.ID); kept != nil {
		*kept = *t
	} else {
		a.ledger.Tickets = append(a.ledger.Tickets, t)
	}
	a.run = t.record(a.job.Name)
	a.ask(t.ID)
	return nil
}

// refuseIfHeld refuses a run whose cursor is held by one that will not end by itself.
func (a *admission) refuseIfHeld(ctx context.Context, t *ticket) (refused bool) {
	other, cursor := a.ledger.holder(t)
	if other == nil || a.distinct() {
		return false
	}
	ends := other.Status.Going() && !other.Follows && (a.isServing() || a.owned(ctx, other.Status, other.Owner))
	if !ends {
		a.refusal = heldError(cursor, a.job.Name, other.ID)
	}
	return !ends
}

func heldError(cursor, job, run string) error {
	return refuse(ErrConflict, "consumer %s is held by the unfinished run %s of %s: finish it with "+
		"batchd start %[3]s --run %[2]s, or give it up with batchd abandon %[3]s --run %[2]s", cursor, run, job)
}

// Fired returns the mark of a trigger's latest firing, or 0.
func (r *Runner) Fired(ctx context.Context, name, trigger string) (uint64, error) {
	l, err := load[ledger](ctx, r.store, ledgerKey(name))
	return l.value.Fired[trigger], err
}

// SetFired sets the mark above which a trigger's firings count, and starts nothing.
func (r *Runner) SetFired(ctx context.Context, name, trigger string, mark func(last uint64) uint64) error {
	_, err := r.schedule(ctx, name, func(l *ledger) error {
		if l.Fired == nil {
			l.Fired = map[string]uint64{}
		}
		l.Fired[trigger] = mark(l.Fired[trigger])
		return nil
	})
	return err
}
