package job

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/batchd/batchd/kv"
)

// beatsPerLease is how many of its own heartbeats a process waits for another's. Counting beats and not
// seconds means that neither its own freeze nor an outage of the store makes the others look dead.
const beatsPerLease = 5

// suspectBeats is the silence after which a process keeps its work, but is left no more.
const suspectBeats = 2

// pollsPerLease makes a process look for work five times a second at the default lease.
const pollsPerLease = 25

// A replica is the heartbeat of one process. It holds the lease on all that the process owns.
type replica struct {
	ID string `json:"id"`
	// Jobs are those that it takes work of.
	Jobs          []string `json:"jobs,omitempty"`
	MaxPartitions int      `json:"max_partitions,omitempty"`
	// Retrying holds the outages that its steps are waiting out, by stepKey.
	Retrying map[string]string `json:"retrying,omitempty"`
}

// site tells apart the processes that may see other files under the job's local paths.
func (w worker) site() string {
	if !w.opts.Shared {
		return ""
	}
	host, _ := os.Hostname() // The folder alone is left to go by otherwise.
	return host + ":" + w.job.Dir
}

func stepKey(id unitID) string { return id.run + " " + id.step }

// members is this process's view of those that share its store. Without a shared store it is empty.
type members struct {
	runner  *Runner
	stopped sync.WaitGroup
	beating sync.Mutex

	mu       sync.Mutex
	replicas map[string]replica
	// silences counts the beats for which each replica has stayed at one revision.
	silences map[string]silence
	// runs counts the runs that each replica owns.
	runs map[string]int
}

type silence struct {
	revision kv.Revision
	beats    int
}

func replicaKey(id string) string { return kv.Key("replica", id) }

func (m *members) join(ctx context.Context) error {
	if err := m.beat(ctx); err != nil {
		return err
	}
	seen := map[string]kv.Revision{}
	m.every(beatsPerLease, func(ctx context.Context) error {
		if err := m.beat(ctx); err != nil {
			return err
		}
		return m.buryDead(ctx)
	})
	m.every(pollsPerLease, func(ctx context.Context) error { return m.poll(ctx, seen) })
	return nil
}

// every repeats an act so many times a lease, and logs the first of a series of failures.
func (m *members) every(times time.Duration, act func(context.Context) error) {
	r := m.runner
	m.stopped.Go(func() {
		ticker := time.NewTicker(r.opts.Lease / times)
		defer ticker.Stop()
		for failing := false; ; {
			select {
			case <-r.life.Done():
				return
			case <-ticker.C:
			}
			ctx, cancel := context.WithTimeout(r.life, max(r.opts.Lease/3, time.Second))
			err := act(ctx)
			cancel()
			if err != nil && !failing && r.life.Err() == nil {
				r.log.Warn().Err(err).Msg("cannot reach the shared state; waiting for it")
			}
			failing = err != nil
		}
	})
}

func (m *members) leave() {
	m.stopped.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = m.runner.store.Delete(ctx, replicaKey(m.runner.id), kv.Any) // The others bury it otherwise.
}

func (m *members) self() replica {
	r := m.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	self := replica{ID: r.id, MaxPartitions: r.opts.MaxPartitions}
	if r.serving && !r.closing {
		self.Jobs = slices.Sorted(maps.Keys(r.jobs))
	}
	return self
}

func (m *members) beat(ctx context.Context) error {
	m.beating.Lock()
	defer m.beating.Unlock()
	r, self := m.runner, m.self()
	self.Retrying = map[string]string{}
	r.mu.Lock()
	for id, live := range r.live {
		if _, outage := live.snapshot(); outage != "" {
			self.Retrying[stepKey(id)] = outage
		}
	}
	r.mu.Unlock()
	_, err := put(ctx, r.store, replicaKey(r.id), self, kv.Any)
	return err
}

// retrying returns the outage that a step of another process was waiting out at that one's last beat.
func (m *members) retrying(id unitID) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, other := range m.replicas {
		if outage := other.Retrying[stepKey(id)]; outage != "" {
			return outage
		}
	}
	return ""
}

// buryDead deletes the heartbeats that have stopped, which frees what their processes owned.
func (m *members) buryDead(ctx context.Context) error {
	all, err := listAll[replica](ctx, m.runner.store, "replica")
	if err != nil {
		return err
	}
	silences := map[string]silence{}
	for _, other := range all {
		quiet := silence{revision: other.revision}
		if last := m.silences[other.value.ID]; last.revision == other.revision {
			quiet.beats = last.beats + 1
		}
		if silences[other.value.ID] = quiet; quiet.beats >= beatsPerLease && other.value.ID != m.runner.id {
			if err := deleteUnchanged(ctx, m.runner.store, other); err != nil {
				return err
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.silences = silences
	return nil
}

// alive errs on the side of the owner: the view may be late, and the store may not answer.
func (m *members) alive(ctx context.Context, id string) bool {
	m.mu.Lock()
	_, known := m.replicas[id]
	m.mu.Unlock()
	if known {
		return true
	}
	found, err := load[replica](ctx, m.runner.store, replicaKey(id))
	return err != nil || found.exists()
}

// poll acts on what other processes have done. seen holds the revisions of the ledgers at the last poll.
func (m *members) poll(ctx context.Context, seen map[string]kv.Revision) error {
	r := m.runner
	defer r.notify()
	all, err := listAll[replica](ctx, r.store, "replica")
	if err != nil {
		return err
	}
	ledgers, err := listAll[ledger](ctx, r.store, "ledger")
	if err != nil {
		return err
	}
	replicas, runs := map[string]replica{}, map[string]int{}
	for _, other := range all {
		replicas[other.value.ID] = other.value
	}
	for _, l := range ledgers {
		for _, t := range l.value.Tickets {
			runs[t.Owner]++
		}
	}
	m.mu.Lock()
	m.replicas, m.runs = replicas, runs
	m.mu.Unlock()

	for _, l := range ledgers {
		unowned := l.value.find(func(t *ticket) bool { return t.Status.Going() && !r.owned(ctx, t.Status, t.Owner) })
		if unowned != nil || seen[l.key] != l.revision {
			if _, err := r.schedule(ctx, l.value.Job, nil); err != nil {
				return err
			}
			seen[l.key] = l.revision
		}
		m.shareRuns(l.value)
	}
	return r.schedulePartitions(ctx)
}

// shareRuns hands a run that never ends to a process that has two fewer than this one.
func (m *members) shareRuns(l ledger) {
	r := m.runner
	t := l.find(func(t *ticket) bool { return t.Follows && t.Owner == r.id && t.Status == Running })
	if t == nil {
		return
	}
	m.mu.Lock()
	load := m.runs[r.id]
	m.mu.Unlock()
	if j, _ := r.Job(l.Job); r.isServing() && m.runsAhead(l.Job, load) >= 2 && j.restartsFreely() {
		r.handOver(unitID{run: t.ID})
	}
}

func (j Job) restartsFreely() bool {
	for s := range j.allSteps() {
		if s.StartLimit > 0 {
			return false
		}
	}
	return !j.NoRestart
}

// runsAhead returns by how many a number of runs exceeds that of the idlest other process which takes the
// job's work. With no such process it is 0.
func (m *members) runsAhead(job string, load int) int {
	m.mu.Lock()
	runs := m.runs // A poll replaces the map, and never changes it.
	m.mu.Unlock()
	if idlest := m.idlest(job, runs, func(c replica) bool { return c.ID != m.runner.id }); idlest != "" {
		return load - runs[idlest]
	}
	return 0
}

// idlest returns the process with the least load among those that take the job's work and fit, or "".
// All processes come to the same answer once their views agree.
func (m *members) idlest(job string, load map[string]int, fits func(replica) bool) string {
	self := m.self()
	m.mu.Lock()
	defer m.mu.Unlock()
	candidates := map[string]replica{}
	maps.Copy(candidates, m.replicas)
	candidates[self.ID] = self
	idlest := ""
	for _, id := range slices.Sorted(maps.Keys(candidates)) {
		c := candidates[id]
		if slices.Contains(c.Jobs, job) && m.silences[id].beats < suspectBeats && fits(c) && (idlest == "" || load[id] < load[idlest]) {
			idlest = id
		}
	}
	return idlest
}
