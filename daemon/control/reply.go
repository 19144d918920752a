package control

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

// A reply can leave things out to fit a server's payload limit.
type reply interface {
	// shrink reports whether there was anything to leave out.
	shrink() bool
}

func fit(r reply, limit int) ([]byte, error) {
	for {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false) // People read these, and a subject often ends in >.
		err := encoder.Encode(r)
		body := bytes.TrimSpace(text.Bytes())
		if err != nil || len(body) <= limit {
			return body, err
		}
		if !r.shrink() {
			return nil, fmt.Errorf("the reply has %d bytes, and the limit is %d: raise the NATS server's max_payload", len(body), limit)
		}
	}
}

// halve keeps the first half of a page, and points next at the rest.
func halve[T any](entries *[]T, next *string, id func(T) string) bool {
	if len(*entries) < 2 {
		return false
	}
	*entries = (*entries)[:len(*entries)/2]
	*next = id((*entries)[len(*entries)-1])
	return true
}

type runReply struct{ job.Run }

func ofRun(run job.Run, err error) (reply, error) { return &runReply{run}, err }

func (r *runReply) shrink() bool { return shrinkRun(&r.Run) }

// shrinkRun leaves out the largest context value or, when none is large, the details of the steps.
func shrinkRun(run *job.Run) bool {
	const omitted = `"(left out: too large for the reply)"`
	all := []step.Values{run.Context}
	for _, s := range run.Steps {
		all = append(all, s.Context, s.Result)
	}
	var in step.Values
	var largest string
	for _, values := range all {
		for name, value := range values {
			if len(value) > max(len(in[largest]), 4*len(omitted)) {
				in, largest = values, name
			}
		}
	}
	if in != nil {
		in[largest] = json.RawMessage(omitted)
		return true
	}
	shrunk := false
	for i, s := range run.Steps {
		shrunk = shrunk || len(s.Partitions)+len(s.Context) > 0
		run.Steps[i].Partitions, run.Steps[i].Context = nil, step.Values{}
	}
	return shrunk
}

type jobsPage struct {
	Jobs []JobInfo `json:"jobs"`
	Next string    `json:"next,omitempty"`
}

func (p *jobsPage) shrink() bool {
	return halve(&p.Jobs, &p.Next, func(j JobInfo) string { return j.Name })
}

func (p *RunsPage) shrink() bool {
	return halve(&p.Runs, &p.Next, func(run job.Run) string { return run.ID }) || len(p.Runs) == 1 && shrinkRun(&p.Runs[0])
}

func (p *SkippedPage) shrink() bool {
	if halve(&p.Items, &p.Next, func(item SkippedItem) string { return item.ID }) {
		return true
	}
	if len(p.Items) == 0 || len(p.Items[0].Bytes()) == 0 {
		return false
	}
	item := &p.Items[0]
	item.Data, item.Origin.Data = firstHalf(item.Data), item.Origin.Data[:len(item.Origin.Data)/2]
	return true
}

func firstHalf(text string) string { return strings.ToValidUTF8(text[:len(text)/2], "") }

func (r *ReplayReply) shrink() bool {
	if r.Run != nil {
		return shrinkRun(r.Run)
	}
	shrunk := false
	for i, p := range r.Previews {
		shrunk = shrunk || len(p.Samples) > 0
		r.Previews[i].Samples = p.Samples[:len(p.Samples)/2]
	}
	return shrunk
}

func (r *Refusal) shrink() bool {
	if r.Run != nil {
		r.Run = nil
		return true
	}
	shrunk := r.Error != ""
	r.Error = firstHalf(r.Error)
	return shrunk
}

type backupRequest struct {
	Dir string `json:"dir"`
}

func (*backupRequest) shrink() bool { return false }
