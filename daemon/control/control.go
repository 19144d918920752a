// Package control is what can be asked of a batchd service, the same in process, over NATS and over HTTP.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// A Service looks at and operates jobs. Its refusals are the errors of package job.
type Service interface {
	Jobs(ctx context.Context) ([]JobInfo, error)
	Start(ctx context.Context, name string, req StartRequest) (job.Run, error)
	Stop(ctx context.Context, name string, req RunRequest) (job.Run, error)
	Abandon(ctx context.Context, name string, req RunRequest) (job.Run, error)
	Status(ctx context.Context, name string, req RunRequest) (job.Run, error)
	Runs(ctx context.Context, name string, page job.Page) (RunsPage, error)
	Skipped(ctx context.Context, name string, req SkippedRequest) (SkippedPage, error)
	Replay(ctx context.Context, name string, req ReplayRequest) (ReplayReply, error)
	Seek(ctx context.Context, name string, seek job.Seek) (job.Run, error)
	// Backup writes a copy of the data folder to a new folder on the service's machine.
	Backup(ctx context.Context, dir string) error
}

// A JobInfo is one line of the list of jobs.
type JobInfo struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Defined is false for a job that has only a history, or a file that has never loaded.
	Defined  bool        `json:"defined"`
	Params   []ParamInfo `json:"params,omitempty"`
	Steps    []StepInfo  `json:"steps,omitempty"`
	Triggers []string    `json:"triggers,omitempty"`
	// Next is the next firing of a schedule.
	Next time.Time `json:"next,omitzero"`
	// Problem is what is wrong with the job's file or its triggers.
	Problem string `json:"problem,omitempty"`
	// Backlogs has what waits for each stream step now, whether or not it runs. Lag is their sum, with what
	// the other steps of the current run have left to read.
	Backlogs map[string]step.Backlog `json:"backlogs,omitempty"`
	Lag      int64                   `json:"lag"`

	// The rest is of the current run, if there is one.
	Run      string     `json:"run,omitempty"`
	Status   job.Status `json:"status,omitempty"`
	Started  time.Time  `json:"started,omitzero"`
	Ended    time.Time  `json:"ended,omitzero"`
	Retrying string     `json:"retrying,omitempty"`
	Error    string     `json:"error,omitempty"`
}

// A ParamInfo describes a parameter.
type ParamInfo struct {
	Name        string         `json:"name"`
	Type        step.ParamType `json:"type"`
	Required    bool           `json:"required"`
	Identifying bool           `json:"identifying"`
	Default     string         `json:"default,omitempty"`
}

// A StepInfo is a step's place in the flow.
type StepInfo struct {
	Name string `json:"name"`
	// Next maps outcomes to their targets.
	Next        map[string]string `json:"next,omitempty"`
	Conditional bool              `json:"conditional,omitempty"`
	Partitioned bool              `json:"partitioned,omitempty"`
	OnFailure   bool              `json:"on_failure,omitempty"`
	Parallel    [][]StepInfo      `json:"parallel,omitempty"`
}

// A StartRequest has the fields of a [job.Request].
type StartRequest struct {
	Params map[string]Scalar `json:"params,omitempty"`
	Run    string            `json:"run,omitempty"`
	Again  bool              `json:"again,omitempty"`
	Skip   int               `json:"skip,omitempty"`
	// Wait holds the reply back until the run has ended.
	Wait bool   `json:"wait,omitempty"`
	By   string `json:"by,omitempty"`
}

// A Scalar is the text of a value. In JSON it may also be a number, which keeps its digits, or a boolean.
type Scalar string

// UnmarshalJSON refuses null, lists and objects.
func (s *Scalar) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		return json.Unmarshal(data, (*string)(s))
	case '[', '{', 'n':
		return errors.New("a value must be text, a number or a boolean")
	}
	*s = Scalar(data)
	return nil
}

func texts(params map[string]Scalar) map[string]string {
	if len(params) == 0 {
		return nil
	}
	texts := map[string]string{}
	for name, value := range params {
		texts[name] = string(value)
	}
	return texts
}

// A seekRequest is a [job.Seek] whose sequence and parameters may be numbers.
type seekRequest struct {
	To     Scalar            `json:"to"`
	Step   string            `json:"step"`
	Params map[string]Scalar `json:"params"`
	By     string            `json:"by"`
}

// A RunRequest picks a run; the default is the current one.
type RunRequest struct {
	Run string `json:"run,omitempty"`
	// Wait holds the reply back until the run has ended.
	Wait bool `json:"wait,omitempty"`
}

// A RunsPage is part of a job's history, newest first.
type RunsPage struct {
	Runs []job.Run `json:"runs"`
	// Next, if set, is the After of the following page.
	Next string `json:"next,omitempty"`
}

// A SkippedRequest selects a page of skipped items.
type SkippedRequest struct {
	job.Filter
	job.Page
	// Patterns asks for each item's Pattern.
	Patterns bool `json:"patterns,omitempty"`
}

// A SkippedPage is part of a job's skipped items, oldest first.
type SkippedPage struct {
	Items []SkippedItem `json:"items"`
	Next  string        `json:"next,omitempty"`
}

// A SkippedItem has its original bytes in Data if they are UTF-8, and else in Origin.Data.
type SkippedItem struct {
	job.SkippedItem
	Data string `json:"data"`
	// Size is that of the original, which is cut short only if it alone is too large for a reply.
	Size int `json:"size"`
	// Pattern is what a filter selects the items with this cause by.
	Pattern string `json:"pattern,omitempty"`
}

func skippedItem(stored job.SkippedItem) SkippedItem {
	item := SkippedItem{SkippedItem: stored, Size: len(stored.Origin.Data)}
	if utf8.Valid(stored.Origin.Data) {
		item.Data, item.Origin.Data = string(stored.Origin.Data), nil
	}
	return item
}

// Bytes returns the original bytes.
func (s SkippedItem) Bytes() []byte {
	if s.Origin.Data != nil {
		return s.Origin.Data
	}
	return []byte(s.Data)
}

// A ReplayRequest selects skipped items to send through their steps again.
type ReplayRequest struct {
	job.Filter
	// DryRun shows what would become of the first items, and writes nothing.
	DryRun bool `json:"dry_run,omitempty"`
	// Dismiss marks the items as resolved in place of sending them.
	Dismiss bool   `json:"dismiss,omitempty"`
	Wait    bool   `json:"wait,omitempty"`
	By      string `json:"by,omitempty"`
}

// A ReplayReply has the one field that fits its request.
type ReplayReply struct {
	Run       *job.Run      `json:"run,omitempty"`
	Previews  []job.Preview `json:"previews,omitempty"`
	Dismissed int           `json:"dismissed,omitempty"`
}
