package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// replayPage is the number of keys in each stored page of a replay's list.
const replayPage = 1000

// A replayed says whose items one step of a replay sends: those of one step or partition of one run.
type replayed struct {
	Run       string          `json:"run"`
	Step      string          `json:"step"`
	Partition *step.Partition `json:"partition,omitempty"`
	Count     int             `json:"count"`
}

// Replay starts a run that sends the selected items through their steps as those are defined now, with the
// parameters of the runs that skipped them. Items that pass are resolved; the others get their new error.
// A job has one replay at a time, so one that is unfinished is resumed if it has the same filter, and is
// otherwise in the way.
func (r *Runner) Replay(ctx context.Context, name string, filter Filter, by string) (Run, error) {
	j, err := r.Job(name)
	if err != nil {
		return Run{}, err
	}
	filter.Resolved = false
	return r.enter(ctx, j, Request{}, ticket{Kind: ReplayKind, Identity: string(ReplayKind), Filter: filter, By: by})
}

// otherReplay refuses a replay while one of other items is unfinished, which would send what was not asked for.
func (a *admission) otherReplay(ctx context.Context, last *ticket) error {
	if a.wanted.Kind != ReplayKind || last == nil || last.Status.Finished() {
		return nil
	}
	filter := last.Filter
	if a.ledger.ticket(last.ID) == nil {
		run, err := a.loadRun(ctx, a.job.Name, last.ID)
		if err != nil {
			return err
		}
		filter = run.Filter
	}
	if filter == a.wanted.Filter {
		return nil
	}
	selection, _ := json.Marshal(filter) // Its fields cannot fail.
	return refuse(ErrConflict, "replay %s of %s is %s, and has another selection of items, %s: "+
		"finish it with that, or give it up with batchd abandon %[2]s --run %[1]s", last.ID, a.job.Name, last.Status, selection)
}

func replayPrefix(run *runRecord, s *stepRecord) string {
	return kv.Key("replay", run.Job, run.ID, ordinal(s.Pass))
}

func listKey(run *runRecord, s *stepRecord, page int) string {
	return replayPrefix(run, s) + ".list." + ordinal(page)
}

// replay is an ordinary run of steps whose source is a frozen list, so it is as exactly-once as they are.
func (a *attempt) replay(ctx context.Context) error {
	if a.record.Steps == nil {
		if err := a.persist(a.freeze); err != nil {
			return err
		}
	}
	if err := a.setUp(ctx); err != nil {
		return err
	}
	for _, rec := range a.record.Steps {
		if rec.Status == Completed {
			continue
		}
		a.begin(rec.Name, false, true)
		s, x, err := a.stepFor(ctx, rec.Replays)
		if err == nil {
			a.secrets = newConcealer(a.job.secretsWith(a.job.storeParams(x.Params)))
			err = a.started(rec, func() {})
		}
		if err == nil {
			rec.State, err = a.work(ctx, s, x, rec, skippedSource{a.store, rec.Replays.Count, a.frozen(rec)})
			if settleErr := a.settleReplay(rec); err == nil {
				err = settleErr
			}
		}
		if err := a.conclude(step.Step{Name: rec.Name}, rec, rec.State, err); err != nil {
			return err
		}
	}
	return nil
}

// freeze stores the keys of the items to send, with a step for each group of them.
func (a *attempt) freeze(ctx context.Context) error {
	var steps []*stepRecord
	var page []string
	flush := func() (err error) {
		if len(page) > 0 {
			last := steps[len(steps)-1]
			_, err = put(ctx, a.store, listKey(a.record, last, (last.Replays.Count-1)/replayPage), page, kv.Any)
		}
		page = page[:0]
		return err
	}
	taken := map[string]bool{}
	for found, err := range a.skipped(ctx, a.job.Name, a.ticket.Filter, "") {
		if err != nil {
			return err
		}
		item := found.value
		if len(steps) == 0 || !steps[len(steps)-1].Replays.covers(item.SkippedItem) {
			if err := flush(); err != nil {
				return err
			}
			name, pass := partitionName(item.Step, item.Partition), len(steps)+1
			if taken[name] {
				name += "#" + strconv.Itoa(pass)
			}
			taken[name] = true
			steps = append(steps, &stepRecord{
				Name: name, Status: Queued, Pass: pass, Replays: groupOf(item.SkippedItem),
				Key: kv.Key(a.opts.Namespace, "replay", a.job.Name, a.record.ID, strconv.Itoa(pass)),
			})
		}
		steps[len(steps)-1].Replays.Count++
		if page = append(page, found.key); len(page) == replayPage {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if err := flush(); err != nil {
		return err
	}
	a.record.Steps = steps
	return nil
}

func groupOf(item SkippedItem) *replayed {
	return &replayed{Run: item.Run, Step: item.Step, Partition: item.Partition}
}

func (g *replayed) covers(item SkippedItem) bool {
	return g.Run == item.Run && partitionName(g.Step, g.Partition) == partitionName(item.Step, item.Partition)
}

// stepFor binds today's definition of a step to the run that skipped its items.
func (w worker) stepFor(ctx context.Context, group *replayed) (step.Step, *step.Execution, error) {
	s, defined := w.job.step(group.Step)
	if !defined {
		return s, nil, fmt.Errorf("step %s is no longer in the job: put it back, or pick other items with --step", group.Step)
	}
	original, err := w.loadRun(ctx, w.job.Name, group.Run)
	if err != nil {
		return s, nil, err
	}
	original.Params = w.job.withNewDefaults(original.Params)
	x := original.execution(w.job, w.opts.Namespace, group.Step)
	x.RunID, x.Attempt, x.Partition = w.record.ID, w.record.Attempts, group.Partition
	s, err = s.Bind(x)
	return s, x, err
}

// frozen returns a function that finds the keys of a step's list. It is not safe for concurrent use.
func (a *attempt) frozen(rec *stepRecord) func(context.Context, int) (string, error) {
	var page stored[[]string]
	return func(ctx context.Context, i int) (_ string, err error) {
		if key := listKey(a.record, rec, i/replayPage); page.key != key {
			if page, err = load[[]string](ctx, a.store, key); err != nil {
				return "", err
			}
		}
		if i%replayPage >= len(page.value) {
			return "", errors.New("the replay's list of items is missing from the state store: abandon the run")
		}
		return page.value[i%replayPage], nil
	}
}

// settleReplay marks the items that a step of a replay has committed. It may be repeated.
func (a *attempt) settleReplay(rec *stepRecord) error {
	return a.persist(func(ctx context.Context) error {
		failed := map[uint64]SkippedItem{}
		for found, err := range list[skippedRecord](ctx, a.store, kv.Range{Prefix: skippedPrefix(a.record, rec)}) {
			if err != nil {
				return err
			}
			if again := found.value; again.Index < rec.State.Counts.Skipped {
				failed[again.Sequence] = SkippedItem{Error: again.Error, Phase: again.Phase}
			}
		}
		keyAt := a.frozen(rec)
		group, ctx := writers(ctx)
		for i := range int(rec.State.Counts.Read) {
			key, err := keyAt(ctx, i)
			if err != nil {
				return errors.Join(group.Wait(), err)
			}
			group.Go(func() error {
				if again, ok := failed[uint64(i)+1]; ok {
					return a.failAgain(ctx, key, again)
				}
				return a.resolve(ctx, key, a.record.ID)
			})
		}
		return group.Wait()
	})
}

// A skippedSource reads the origins of a list of skipped items.
type skippedSource struct {
	store kv.Store
	count int
	keyAt func(context.Context, int) (string, error)
}

func (s skippedSource) Open(_ context.Context, _ *step.Execution, from step.Checkpoint) (step.Reader[step.Origin], error) {
	return &skippedReader{skippedSource: s, next: int(from.Counts.Read)}, nil
}

type skippedReader struct {
	skippedSource
	next int
}

func (r *skippedReader) Read(ctx context.Context, limit step.Limit) (b step.Batch[step.Origin], _ error) {
	for r.next < r.count && !limit.Reached(len(b.Items), 0, b.Bytes) {
		key, err := r.keyAt(ctx, r.next)
		if err != nil {
			return b, err
		}
		found, err := loadSkipped(ctx, r.store, key)
		if err != nil {
			return b, err
		}
		r.next++
		b.Items, b.Sequences = append(b.Items, found.value.origin()), append(b.Sequences, uint64(r.next))
		b.Bytes += len(found.value.Origin.Data)
	}
	origins := b.Items
	b.Origin = func(i int) step.Origin { return origins[i] }
	b.End, b.Last = json.RawMessage(strconv.Itoa(r.next)), r.next >= r.count
	b.Progress = step.Progress{Lag: int64(r.count - r.next), Fraction: float64(r.next) / float64(max(r.count, 1))}
	return b, nil
}

func (*skippedReader) Close() error { return nil }
