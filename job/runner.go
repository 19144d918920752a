package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/rs/zerolog"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// Options configure a Runner. The zero value suits one process with a store of its own.
type Options struct {
	// Namespace keeps apart the checkpoints of installations that share a sink. The default is "batchd".
	Namespace string
	// Log gets a line for each run, step, outage and note.
	Log *zerolog.Logger
	// QuietEndings keeps the ends of runs and steps out of Log, for a caller that reports them itself.
	QuietEndings bool
	// Hook is told of every event, from many goroutines. A panic in it fails the step at hand.
	Hook func(step.Event)
	// Grace is how long the chunk in hand may take after a stop or a Close. The default is 20 s.
	Grace time.Duration
	// Patience, if set, is how long a step tries for a server that it has never reached.
	Patience time.Duration
	// Shared says that other processes use the same store, and share its work with this one.
	Shared bool
	// Lease is how long a process that shares the store may be silent before it loses its work. The
	// default is 5 s.
	Lease time.Duration
	// MaxPartitions is the most partitions that this process runs at once. The default is 16 of each
	// step, and no limit for those that follow a stream.
	MaxPartitions int
}

// A Runner runs jobs on a store, and answers for their history. It is safe for concurrent use.
type Runner struct {
	store kv.Store
	opts  Options
	log   zerolog.Logger
	id    string

	// life ends a little after the grace time of Close, and bounds writes that must outlast a stop.
	life    context.Context
	end     context.CancelFunc
	working sync.WaitGroup
	members *members

	// scheduling makes a change of a ledger or fan-out one act with starting and cancelling its units.
	scheduling sync.Mutex

	mu      sync.Mutex
	jobs    map[string]Job
	serving bool
	closing bool
	// asked holds the runs that were started through a runner that does not serve, and so runs no others.
	asked map[string]bool
	units map[unitID]*unit
	live  map[unitID]*liveStep
	// broken holds the errors of runs whose end could not be stored.
	broken  map[string]error
	changed chan struct{}
	lastID  int64
}

// NewRunner returns a runner with no jobs. The store stays the caller's to close, after the runner.
func NewRunner(ctx context.Context, store kv.Store, opts Options) (*Runner, error) {
	if err := checkFormat(ctx, store); err != nil {
		return nil, err
	}
	opts.Namespace = cmp.Or(opts.Namespace, "batchd")
	opts.Grace = cmp.Or(opts.Grace, 20*time.Second)
	opts.Lease = cmp.Or(opts.Lease, 5*time.Second)
	r := &Runner{
		store: store, opts: opts, log: *cmp.Or(opts.Log, new(zerolog.Nop())), id: strings.ToLower(rand.Text()[:10]),
		jobs: map[string]Job{}, asked: map[string]bool{}, units: map[unitID]*unit{}, live: map[unitID]*liveStep{},
		broken: map[string]error{}, changed: make(chan struct{}),
	}
	r.life, r.end = context.WithCancel(context.WithoutCancel(ctx))
	r.members = &members{runner: r}
	if opts.Shared {
		if err := r.members.join(ctx); err != nil {
			r.end()
			return nil, err
		}
	}
	return r, nil
}

// Add defines jobs, or replaces those of the same names. A run that is going keeps its old definition,
// unless the runner serves and the run follows a stream: that one goes on with the new.
func (r *Runner) Add(jobs ...Job) error {
	for _, j := range jobs {
		if err := j.Validate(); err != nil {
			return refuse(ErrInvalid, "job %s: %v", j.Name, err)
		}
	}
	replaced := map[string]bool{}
	r.mu.Lock()
	for _, j := range jobs {
		_, replaced[j.Name] = r.jobs[j.Name]
		r.jobs[j.Name] = j
	}
	r.mu.Unlock()
	for _, j := range jobs {
		if err := r.redefined(j.Name, replaced[j.Name]); err != nil {
			return err
		}
	}
	return nil
}

// Remove forgets a job's definition. Its history stays, and a run that is going goes on, unless the runner
// serves and the run follows a stream: that one waits until the job is added again.
func (r *Runner) Remove(name string) {
	r.mu.Lock()
	_, defined := r.jobs[name]
	delete(r.jobs, name)
	r.mu.Unlock()
	if err := r.redefined(name, defined); err != nil {
		r.log.Error().Str("job", name).Err(err).Msg("cannot interrupt the runs of a job that was removed")
	}
}

// redefined has a runner that serves act on a job's new definition. The next heartbeat tells other processes.
func (r *Runner) redefined(name string, replaced bool) error {
	if !r.isServing() {
		return nil
	}
	j, undefined := r.Job(name)
	_, err := r.schedule(r.life, name, func(l *ledger) error {
		for _, t := range l.Tickets {
			if !replaced || !t.Follows || !t.Status.Going() || j.NoRestart {
				continue
			}
			if r.interrupt(t.ID); undefined == nil {
				r.noteCursors(j, t)
			}
		}
		return nil
	})
	return err
}

// Jobs returns the jobs that are defined, by name.
func (r *Runner) Jobs() []Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.jobs), func(a, b Job) int { return cmp.Compare(a.Name, b.Name) })
}

// Job returns a job that is defined.
func (r *Runner) Job(name string) (Job, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j, ok := r.jobs[name]
	if !ok {
		return j, refuse(ErrNotFound, "no job %q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(r.jobs))))
	}
	return j, nil
}

// Serve makes the runner take on all runs of its jobs that are queued or were interrupted, from now on.
// It returns at once. Without it, a runner runs only what is started through it.
func (r *Runner) Serve(ctx context.Context) error {
	r.mu.Lock()
	r.serving = true
	r.mu.Unlock()
	if r.opts.Shared {
		return r.members.beat(ctx) // The polling that comes with a shared store does the rest.
	}
	for _, j := range r.Jobs() {
		if _, err := r.schedule(ctx, j.Name, nil); err != nil {
			return err
		}
	}
	return nil
}

// Close interrupts all work after its chunk in hand, and waits for that. The runs go on when they are
// next started or served.
func (r *Runner) Close() {
	r.scheduling.Lock()
	r.mu.Lock()
	again := r.closing
	r.closing = true
	for _, u := range r.units {
		u.cancel(errInterrupted)
	}
	r.mu.Unlock()
	r.scheduling.Unlock()

	giveUp := time.AfterFunc(r.opts.Grace+2*time.Second, r.end)
	defer giveUp.Stop()
	if r.opts.Shared && !again {
		_ = r.members.beat(r.life) // Tells the others to count on this process no longer; its silence would too.
		defer r.members.leave()
	}
	r.working.Wait()
	r.end()
	r.notify()
}

// changes returns a channel that is closed when a run or a partition may have changed hands or ended.
func (r *Runner) changes() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed
}

func (r *Runner) notify() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.changed)
	r.changed = make(chan struct{})
}

// persist repeats an act on the store through outages, for as long as the runner lives.
func (r *Runner) persist(act func(context.Context) error) error {
	pauses := backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, MaxInterval: time.Second, Multiplier: 2}
	for {
		err := act(r.life)
		if step.ClassOf(err) != step.ClassOutage {
			return err
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-r.life.Done():
			return err
		}
	}
}

// newRunID returns an id that sorts after those made before it.
func (r *Runner) newRunID() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastID = max(r.lastID+1, time.Now().UnixMicro())
	return strconv.FormatInt(r.lastID, 36) + strings.ToLower(rand.Text()[:4])
}
