package job

import (
	"fmt"
	"time"

	"github.com/batchd/batchd/step"
)

// A Status is the state of a run or a step.
type Status string

// The statuses. A failed or stopped run is unfinished: starting it again resumes it.
const (
	Queued    Status = "QUEUED"
	Running   Status = "RUNNING"
	Completed Status = "COMPLETED"
	Failed    Status = "FAILED"
	Stopped   Status = "STOPPED"
	// Abandoned is a run that was given up, or a failed step that the flow has gone on from.
	Abandoned Status = "ABANDONED"
)

// Going reports whether the run is queued or running.
func (s Status) Going() bool { return s == Queued || s == Running }

// Finished reports whether the run can never go on.
func (s Status) Finished() bool { return s == Completed || s == Abandoned }

// A Kind tells the entries of a job's history apart. An ordinary run has none.
type Kind string

// The kinds of run that an operator makes.
const (
	ReplayKind Kind = "replay"
	SeekKind   Kind = "seek"
)

// A Run is a job with its identifying parameters, as it stands now. Secrets are concealed in it.
type Run struct {
	ID       string      `json:"id"`
	Job      string      `json:"job"`
	Kind     Kind        `json:"kind,omitempty"`
	Params   step.Values `json:"params"`
	Status   Status      `json:"status"`
	Outcome  string      `json:"outcome"`
	Attempts int         `json:"attempts"`
	// Interrupted says that a crash or a shutdown stopped the run, so that a service resumes it.
	Interrupted bool `json:"interrupted,omitempty"`
	// By says who or what last started the run.
	By      string      `json:"by,omitempty"`
	Context step.Values `json:"context"`
	Steps   []StepRun   `json:"steps"`
	Started time.Time   `json:"started,omitzero"`
	Ended   time.Time   `json:"ended,omitzero"`
	Error   string      `json:"error,omitempty"`
}

// A StepRun is a step that has started in a run. Of a step in a loop, it shows the latest pass.
type StepRun struct {
	Name    string `json:"name"`
	Status  Status `json:"status"`
	Outcome string `json:"outcome,omitempty"`
	step.Counts
	LastSequence uint64      `json:"last_sequence,omitempty"`
	Context      step.Values `json:"context"`
	Result       step.Values `json:"result"`
	Started      time.Time   `json:"started,omitzero"`
	Ended        time.Time   `json:"ended,omitzero"`
	Error        string      `json:"error,omitempty"`
	// Progress and Retrying, the outage being waited out, are set while the step runs.
	step.Progress
	Retrying string `json:"retrying,omitempty"`
	// Partitions are those of a partitioned step, whose own counts are their sums.
	Partitions []StepRun `json:"partitions,omitempty"`
}

// Step returns the step of that name, or the zero StepRun if it has not started.
func (r Run) Step(name string) StepRun {
	for _, s := range r.Steps {
		if s.Name == name {
			return s
		}
	}
	return StepRun{}
}

func (r Run) summary() string {
	summary := fmt.Sprintf("run %s of %s is %s", r.ID, r.Job, r.Status)
	if r.Error != "" {
		summary += ": " + r.Error
	}
	return summary
}

// String is the line that the batchd command prints for the step.
func (s StepRun) String() string {
	return fmt.Sprintf("[%s] %s read=%d filtered=%d written=%d commits=%d skipped=%d",
		s.Name, s.Status, s.Read, s.Filtered, s.Written, s.Commits, s.Skipped)
}
