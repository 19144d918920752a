package job

import (
	"slices"
	"time"

	"github.com/batchd/batchd/step"
)

// A runRecord is a run as it is stored. Only the owner of the run's ticket changes it.
type runRecord struct {
	ID       string       `json:"id"`
	Job      string       `json:"job"`
	Kind     Kind         `json:"kind,omitempty"`
	Identity string       `json:"identity,omitempty"`
	Params   storedParams `json:"params,omitempty"`
	By       string       `json:"by,omitempty"`
	// Filter selects the items of a replay.
	Filter Filter `json:"filter,omitzero"`
	// Claim is that of the last owner to write the record, and fences out earlier ones.
	Claim    uint64        `json:"claim,omitempty"`
	Status   Status        `json:"status"`
	Outcome  string        `json:"outcome,omitempty"`
	Attempts int           `json:"attempts,omitempty"`
	Context  masked        `json:"context,omitzero"`
	Steps    []*stepRecord `json:"steps,omitempty"`
	Started  time.Time     `json:"started,omitzero"`
	Ended    time.Time     `json:"ended,omitzero"`
	Error    string        `json:"error,omitempty"`
	// Interrupted says that a shutdown stopped the run, and not an operator or a route.
	Interrupted bool `json:"interrupted,omitempty"`
	// OutcomeMask is shown in place of an outcome that holds a secret.
	OutcomeMask string `json:"outcome_mask,omitempty"`
}

type stepRecord struct {
	Name    string    `json:"name"`
	Status  Status    `json:"status"`
	Outcome string    `json:"outcome,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Error   string    `json:"error,omitempty"`
	// OutcomeMask is shown in place of an outcome that holds a secret.
	OutcomeMask string `json:"outcome_mask,omitempty"`

	// Site is where the step was last started, if the state is shared.
	Site string `json:"site,omitempty"`

	// Pass counts the starts from the beginning, and Starts also those that resumed.
	Pass   int `json:"pass,omitempty"`
	Starts int `json:"starts,omitempty"`
	// Stale says that the flow runs the step from its beginning when it next gets there.
	Stale bool `json:"stale,omitempty"`
	// Halted says that the step's route has stopped the run once, which is enough.
	Halted bool `json:"halted,omitempty"`
	// PassedOver says that the step's condition was false.
	PassedOver bool `json:"passed_over,omitempty"`

	// Key is that of the step's checkpoint, which is ahead of State until the step ends.
	Key   string    `json:"key,omitempty"`
	State stepState `json:"state,omitzero"`
	// EarlierSkips holds the committed skip counts of earlier passes, by the prefix of their items.
	EarlierSkips map[string]int64 `json:"earlier_skips,omitempty"`

	Partition  *step.Partition `json:"partition,omitempty"`
	Partitions []*stepRecord   `json:"partitions,omitempty"`
	// Replays is set in the steps of a replay.
	Replays *replayed `json:"replays,omitempty"`

	// progress comes with the checkpoint, and is not part of history.
	progress step.Progress
}

// A stepState is the part of a checkpoint that history keeps.
type stepState struct {
	Counts       step.Counts `json:"counts,omitzero"`
	LastSequence uint64      `json:"last_sequence,omitempty"`
	Context      masked      `json:"context,omitzero"`
	JobContext   masked      `json:"job_context,omitzero"`
	Result       masked      `json:"result,omitzero"`
}

func stateOf(cp step.Checkpoint, secrets concealer) stepState {
	return stepState{
		Counts: cp.Counts, LastSequence: cp.LastSequence,
		Context: secrets.mask(cp.Context), JobContext: secrets.mask(cp.JobContext), Result: secrets.mask(cp.Result),
	}
}

// sumOf returns the state of a partitioned step.
func sumOf(partitions []*stepRecord) (sum stepState) {
	for _, p := range partitions {
		sum.Counts = sum.Counts.Plus(p.State.Counts)
		sum.LastSequence = max(sum.LastSequence, p.State.LastSequence)
		sum.JobContext = sum.JobContext.with(p.State.JobContext)
	}
	return sum
}

func (r *runRecord) step(name string) *stepRecord {
	if i := slices.IndexFunc(r.Steps, func(s *stepRecord) bool { return s.Name == name }); i >= 0 {
		return r.Steps[i]
	}
	return nil
}

// workers returns the records that stand for work: the step's partitions, or else the step itself.
func (s *stepRecord) workers() []*stepRecord {
	if s.Partitions != nil {
		return s.Partitions
	}
	return []*stepRecord{s}
}

// mayHaveCommitted is also true of work that was cut off, whose sink may be ahead of its record.
func (s *stepRecord) mayHaveCommitted() bool {
	return s.State.Counts.Commits > 0 || s.Status == Running && (s.Key != "" || s.Partitions != nil)
}

// settled reports whether a restart may take the step's outcome as it is.
func (s *stepRecord) settled() bool { return s != nil && s.Status.Finished() && !s.Stale }

func (s *stepRecord) summary() step.Summary {
	summary := step.Summary{
		Counts: s.State.Counts, Outcome: s.Outcome, Result: s.State.Result.Values, LastSequence: s.State.LastSequence,
		Context: s.State.Context.Values, Site: s.Site,
	}
	for _, p := range s.Partitions {
		summary.Partitions = append(summary.Partitions, p.summary())
	}
	return summary
}

// renew makes the record that of a new pass.
func (s *stepRecord) renew(run *runRecord) {
	earlier := s.EarlierSkips
	for _, w := range s.workers() {
		if w.State.Counts.Skipped > 0 {
			if earlier == nil {
				earlier = map[string]int64{}
			}
			earlier[skippedPrefix(run, w)] = w.State.Counts.Skipped
		}
	}
	*s = stepRecord{Name: s.Name, Pass: s.Pass + 1, Starts: s.Starts, EarlierSkips: earlier, Replays: s.Replays}
}

// execution returns what a step of this run sees as it starts.
func (r *runRecord) execution(j Job, namespace, stepName string) *step.Execution {
	x := &step.Execution{
		Namespace: namespace, JobName: j.Name, StepName: stepName, Dir: j.Dir,
		RunID: r.ID, Attempt: r.Attempts, RunStarted: r.Started, RunError: r.Error,
		Params: r.Params.params(), Steps: map[string]step.Summary{},
		Context: step.NewContext(nil), JobContext: step.NewContext(r.Context.Values), Result: step.NewContext(nil),
	}
	for _, s := range r.Steps {
		if s.Outcome != "" {
			x.Steps[s.Name] = s.summary()
		}
	}
	return x
}

// besidePrefix begins the identity of a run that was made while another with its parameters was unfinished.
const besidePrefix = "beside-"

// An identityRecord outlives its run's record, so that a repeated trigger does nothing even after the
// history has been pruned.
type identityRecord struct {
	Run    string    `json:"run"`
	Status Status    `json:"status"`
	Ended  time.Time `json:"ended"`
}

// A checkpointRecord is a checkpoint with what a person looking at the step needs beside it.
type checkpointRecord struct {
	Job        string          `json:"job"`
	Step       string          `json:"step"`
	Checkpoint step.Checkpoint `json:"checkpoint"`
	// Masks has the concealed forms of the checkpoint's values, and none of its own.
	Masks    [3]step.Values `json:"masks,omitzero"`
	Progress step.Progress  `json:"progress,omitzero"`
	// Retired marks the cursor of a step that is gone, once an operator has accepted that.
	Retired bool `json:"retired,omitempty"`
	// Buried is when the checkpoint's run was pruned.
	Buried time.Time `json:"buried,omitzero"`
}

func (c checkpointRecord) state() stepState {
	state := stateOf(c.Checkpoint, concealer{})
	state.Context.Masks, state.JobContext.Masks, state.Result.Masks = c.Masks[0], c.Masks[1], c.Masks[2]
	return state
}
