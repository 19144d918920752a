package job

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/batchd/batchd/step"
)

const defaultPartitionsAtOnce = 16

// A fanout is to the partitions of a running step what a ledger is to runs: it gives each one owner.
type fanout struct {
	Job  string `json:"job"`
	Run  string `json:"run"`
	Step string `json:"step"`
	Pass int    `json:"pass"`
	// Claim is that of the attempt which waits for the partitions.
	Claim uint64 `json:"claim"`
	Skip  int    `json:"skip,omitempty"`
	Stop  bool   `json:"stop,omitempty"`
	// Shares are in the order of the step's partitions.
	Shares []*share `json:"shares"`
}

type share struct {
	Name    string    `json:"name"`
	Follows bool      `json:"follows,omitempty"`
	Status  Status    `json:"status"`
	Owner   string    `json:"owner,omitempty"`
	Site    string    `json:"site,omitempty"`
	Claim   uint64    `json:"claim,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Error   string    `json:"error,omitempty"`
}

func (s *share) err() error {
	switch s.Status {
	case Completed:
		return nil
	case Failed:
		return &StepError{Step: s.Name, Err: errors.New(s.Error)}
	}
	return errStopped
}

// reopen makes f the offer, and keeps the partitions that are in hand or done from an earlier attempt.
func (f *fanout) reopen(offer fanout) {
	shares := slices.Clone(offer.Shares)
	if f.Pass == offer.Pass && len(f.Shares) == len(shares) {
		for i, old := range f.Shares {
			if old.Status == Running || old.Status == Completed {
				shares[i] = old
			}
		}
	}
	*f = offer
	f.Shares = shares
}

func (f *fanout) halts(s *share) bool {
	return f.Stop || s.Follows && slices.ContainsFunc(f.Shares, func(s *share) bool { return s.Status == Failed })
}

// schedulePartitions brings every fan-out up to date, and this process's partitions in line with them.
func (r *Runner) schedulePartitions(ctx context.Context) error {
	return r.scheduleFanouts(ctx, unitID{}, "", nil)
}

// scheduleFanouts is schedulePartitions after storing the end of a unit, as a change to the fan-out at a key.
func (r *Runner) scheduleFanouts(ctx context.Context, ended unitID, key string, change func(*fanout)) error {
	r.scheduling.Lock()
	defer r.scheduling.Unlock()
	defer r.notify()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if change != nil {
		if _, err := update(ctx, r.store, key, func(f *fanout) error { change(f); return nil }); err != nil {
			return err
		}
		r.forget(ended)
	}
	fanouts, err := listAll[fanout](ctx, r.store, "fanout")
	if err != nil {
		return err
	}
	loads, offered := map[string]int{}, map[unitID]bool{}
	for _, f := range fanouts {
		for _, s := range f.value.Shares {
			if offered[unitID{f.value.Run, s.Name}] = true; s.Status == Running {
				loads[s.Owner]++
			}
		}
	}
	r.dropPartitions(offered)
	for _, f := range fanouts {
		if err := r.scheduleFanout(ctx, f, loads); err != nil {
			return err
		}
	}
	return nil
}

// dropPartitions ends those that are no longer on offer: their step ended while this process was away.
func (r *Runner) dropPartitions(offered map[unitID]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, u := range r.units {
		if id.step != "" && !offered[id] {
			u.cancel(errLost)
		}
	}
}

// A tally counts the partitions of each process: all of them, and those of one step.
type tally struct{ all, ofStep map[string]int }

func (f *fanout) tally(loads map[string]int) tally {
	t := tally{all: maps.Clone(loads), ofStep: map[string]int{}}
	for _, s := range f.Shares {
		if s.Status == Running {
			t.ofStep[s.Owner]++
		}
	}
	return t
}

func (r *Runner) scheduleFanout(ctx context.Context, listed stored[fanout], loads map[string]int) error {
	job, run, prefix := listed.value.Job, listed.value.Run, listed.value.Step+"["
	inScope := func(id unitID) bool { return id.run == run && strings.HasPrefix(id.step, prefix) }
	l, err := load[ledger](ctx, r.store, ledgerKey(job))
	if err != nil {
		return err
	}
	t := l.value.ticket(run)
	if t == nil || !t.Status.Going() {
		r.match(job, inScope, nil)
		return deleteUnchanged(ctx, r.store, listed)
	}
	var dealt tally
	f, err := update(ctx, r.store, listed.key, func(f *fanout) error {
		dealt = f.tally(loads)
		r.claimShares(ctx, f, t, dealt)
		return nil
	})
	if err != nil {
		return err
	}
	maps.Copy(loads, dealt.all)
	owned := map[unitID]assignment{}
	for i, s := range f.Shares {
		if s.Status != Running || s.Owner != r.id {
			continue
		}
		id := unitID{run, s.Name}
		owned[id] = assignment{claim: s.Claim, halted: f.halts(s), work: func(ctx context.Context) { r.attendShare(ctx, listed.key, f, i) }}
		if idlest := r.idlestFor(job, s, dealt); r.isServing() && idlest != "" && loads[r.id]-loads[idlest] >= 2 {
			r.handOver(id)
		}
	}
	r.match(job, inScope, owned)
	return nil
}

// claimShares deals the partitions that have no owner to the least loaded processes, and takes its own.
func (r *Runner) claimShares(ctx context.Context, f *fanout, t *ticket, loads tally) {
	for _, s := range f.Shares {
		if !s.Status.Going() || r.owned(ctx, s.Status, s.Owner) {
			continue
		}
		if s.Status, s.Owner = Queued, ""; f.halts(s) {
			s.Status = Stopped
			continue
		}
		// An earlier attempt's fan-out waits until this attempt has come as far.
		if t.Status != Running || t.Claim != f.Claim {
			continue
		}
		taker := r.idlestFor(f.Job, s, loads)
		if self := r.members.self(); !r.isServing() && t.Owner == r.id && !r.isClosing() && self.hasRoom(s, loads) {
			taker = r.id
		}
		loads.all[taker]++
		loads.ofStep[taker]++
		if taker == r.id {
			s.Status, s.Owner, s.Claim = Running, r.id, s.Claim+1
			s.Started, s.Ended = cmp.Or(s.Started, time.Now().UTC()), time.Time{}
		}
	}
}

func (r *Runner) idlestFor(job string, s *share, loads tally) string {
	return r.members.idlest(job, loads.all, func(c replica) bool { return c.hasRoom(s, loads) })
}

// hasRoom applies the default limit to each step by itself, so that partitions which follow a stream, or wait
// for a child job, cannot keep another step from ever starting.
func (c replica) hasRoom(s *share, loads tally) bool {
	if c.MaxPartitions > 0 {
		return loads.all[c.ID] < c.MaxPartitions
	}
	return s.Follows || loads.ofStep[c.ID] < defaultPartitionsAtOnce
}

// attendShare runs one claimed partition, and gives it back.
func (r *Runner) attendShare(ctx context.Context, key string, f fanout, index int) {
	claimed := *f.Shares[index]
	mine := func(now *fanout) *share {
		if index < len(now.Shares) && now.Pass == f.Pass {
			if s := now.Shares[index]; s.Status == Running && s.Owner == r.id && s.Claim == claimed.Claim {
				return s
			}
		}
		return nil
	}
	j, cause := r.Job(f.Job)
	w := r.newWorker(j, &runRecord{ID: f.Run}, f.Skip)
	w.owns = func(ctx context.Context) error {
		now, err := load[fanout](ctx, r.store, key)
		if err == nil && mine(&now.value) == nil {
			return errLost
		}
		return err
	}
	if cause == nil {
		cause = w.workShare(ctx, f.Step, index)
	}
	id := unitID{f.Run, claimed.Name}
	err := r.persist(func(ctx context.Context) error {
		return r.scheduleFanouts(ctx, id, key, func(now *fanout) {
			switch s := mine(now); {
			case s == nil:
			case errors.Is(cause, errInterrupted):
				s.Status, s.Owner = Queued, ""
			default:
				if s.Status, s.Owner, s.Site, s.Ended = statusOf(cause), "", w.site(), time.Now().UTC(); s.Status == Failed {
					s.Error = w.secrets.message(cause)
				}
			}
		})
	})
	if err != nil {
		r.breakDown(f.Job, id, err)
	}
}

func (w worker) workShare(ctx context.Context, stepName string, index int) error {
	var l stored[ledger]
	err := w.persist(func(ctx context.Context) (err error) {
		if l, err = load[ledger](ctx, w.store, ledgerKey(w.job.Name)); err == nil {
			*w.record, err = w.loadRun(ctx, w.job.Name, w.record.ID)
		}
		return err
	})
	if err != nil {
		return err
	}
	if t := l.value.ticket(w.record.ID); t != nil {
		ctx = withParents(ctx, t.Parents, w.job.Name)
	}
	w.secrets = newConcealer(w.job.secretsWith(w.record.Params))
	s, defined := w.job.step(stepName)
	parent := w.record.step(stepName)
	if !defined || parent == nil || index >= len(parent.Partitions) {
		return errors.New("the step is no longer in the job")
	}
	rec, x := parent.Partitions[index], w.execution(stepName)
	x.Partition = rec.Partition
	if s, err = s.Bind(x); err == nil {
		err = w.emit(step.Event{Kind: step.StepStarted, Step: rec.Name})
	}
	if err == nil {
		rec.State, err = w.work(ctx, s, x, rec, nil)
	}
	rec.Status = statusOf(err)
	rec.Outcome = string(rec.Status)
	w.announce(endOf(rec, err))
	return w.secrets.error(err)
}
