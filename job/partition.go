package job

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

const maxPartitions = 1000

// fanOut offers the partitions of a step to every process, this one included, and waits for them to end.
func (a *attempt) fanOut(ctx, following context.Context, s step.Step, x *step.Execution, rec *stepRecord) (stepState, error) {
	partitions, shares, err := a.partition(s, x, rec)
	if err == nil {
		err = a.started(rec, func() { rec.Key, rec.Partitions = "", partitions })
	}
	if err != nil {
		return rec.State, err
	}
	if slices.ContainsFunc(shares, func(s *share) bool { return s.Follows }) {
		var release func()
		ctx, release = whileFollowing(ctx, following)
		defer release()
	}
	key := kv.Key("fanout", a.job.Name, a.record.ID, s.Name)
	offer := fanout{Job: a.job.Name, Run: a.record.ID, Step: s.Name, Pass: rec.Pass, Claim: a.ticket.Claim, Skip: a.extraSkips, Shares: shares}
	if err := a.changeFanout(key, func(f *fanout) { f.reopen(offer) }); err != nil {
		return rec.State, err
	}
	ended, cause := a.awaitShares(ctx, key)

	a.mu.Lock()
	defer a.mu.Unlock()
	errs := []error{cause}
	for i, share := range ended.Shares {
		partitions[i].take(share)
		errs = append(errs, share.err())
	}
	err = a.persist(func(ctx context.Context) error { return a.catchUpStep(ctx, a.record, rec) })
	return rec.State, worst(ctx, append(errs, err))
}

// partition returns the records and the shares of a step's partitions, whose values are fixed at its start.
func (a *attempt) partition(s step.Step, x *step.Execution, rec *stepRecord) ([]*stepRecord, []*share, error) {
	partitions := []*stepRecord{}
	for _, p := range rec.Partitions {
		partitions = append(partitions, new(*p))
	}
	if rec.Partitions == nil {
		values, err := partitionsOf(s, x)
		if err != nil {
			return nil, nil, err
		}
		for _, value := range values {
			partitions = append(partitions, &stepRecord{Name: partitionName(s.Name, &value), Status: Queued, Pass: rec.Pass, Partition: &value})
		}
	}
	var shares []*share
	keys := map[string]bool{}
	for _, p := range partitions {
		own := *x
		own.Partition = p.Partition
		bound, err := s.Bind(&own)
		if err != nil {
			return nil, nil, inStep(p.Name, err)
		}
		if p.Key = a.checkpointName(bound, &own); keys[p.Key] {
			return nil, nil, fmt.Errorf("partition %s is listed twice, or shares its consumer with another", p.Partition.Name)
		}
		keys[p.Key] = true
		if p.Status != Completed {
			p.Status, p.Error = Queued, ""
		}
		shares = append(shares, &share{Name: p.Name, Status: p.Status, Site: p.Site, Follows: bound.Cursor(&own).Follow, Started: p.Started, Ended: p.Ended})
	}
	return partitions, shares, nil
}

func partitionsOf(s step.Step, x *step.Execution) (values []step.Partition, _ error) {
	if err := step.Guard(func() (err error) { values, err = s.Partition(x); return err }); err != nil {
		return nil, fmt.Errorf("partition: %w", err)
	}
	if len(values) > maxPartitions {
		return nil, fmt.Errorf("it has %d partitions, and the limit is %d", len(values), maxPartitions)
	}
	return values, nil
}

func partitionName(stepName string, p *step.Partition) string {
	if p == nil {
		return stepName
	}
	return stepName + "[" + p.Name + "]"
}

func (s *stepRecord) take(share *share) {
	s.Status, s.Error, s.Site, s.Started, s.Ended = share.Status, share.Error, share.Site, share.Started, share.Ended
}

// changeFanout changes a fan-out of this attempt, and has this process act on it at once.
func (a *attempt) changeFanout(key string, change func(*fanout)) error {
	return a.persist(func(ctx context.Context) error {
		_, err := update(ctx, a.store, key, func(f *fanout) error {
			if f.Claim > a.ticket.Claim {
				return errLost
			}
			change(f)
			return nil
		})
		if err != nil {
			return err
		}
		return a.schedulePartitions(ctx)
	})
}

// awaitShares waits until no partition is going. An interrupted attempt leaves the fan-out as it is, so that
// partitions in other processes go on while the run changes hands.
func (a *attempt) awaitShares(ctx context.Context, key string) (fanout, error) {
	for stopping := ctx.Done(); ; {
		changed := a.changes()
		var f stored[fanout]
		if err := a.persist(func(ctx context.Context) (err error) { f, err = load[fanout](ctx, a.store, key); return err }); err != nil {
			return fanout{}, err
		}
		if f.value.Claim != a.ticket.Claim {
			return fanout{}, errLost
		}
		if !slices.ContainsFunc(f.value.Shares, func(s *share) bool { return s.Status.Going() }) {
			return f.value, a.persist(func(ctx context.Context) error { return deleteUnchanged(ctx, a.store, f) })
		}
		interrupted := errors.Is(context.Cause(ctx), errInterrupted)
		ownShare := slices.ContainsFunc(f.value.Shares, func(s *share) bool { return a.isWorkingOn(unitID{a.record.ID, s.Name}) })
		if interrupted && (!ownShare || !a.isClosing()) {
			return f.value, context.Cause(ctx)
		}
		if err := a.brokenError(a.record.ID); err != nil {
			return f.value, err
		}
		select {
		case <-changed:
		case <-a.life.Done():
			return f.value, errInterrupted
		case <-stopping:
			if stopping = nil; !errors.Is(context.Cause(ctx), errInterrupted) {
				if err := a.changeFanout(key, func(f *fanout) { f.Stop = true }); err != nil {
					return f.value, err
				}
			}
		}
	}
}
