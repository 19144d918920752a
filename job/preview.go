package job

import (
	"context"
	"time"

	"github.com/batchd/batchd/step"
)

// previewWait is how long a preview waits for the items of one step.
const previewWait = 5 * time.Second

// A Preview is the first items of one step, before and after its processors.
type Preview struct {
	Step    string        `json:"step"`
	Samples []step.Sample `json:"samples"`
	Notes   []string      `json:"notes,omitempty"`
	// Error says why the step could not be read, for instance because an earlier step makes its input.
	Error string `json:"error,omitempty"`
}

// Preview shows the next items of each chunk step of a job, and writes, saves and acks nothing. Of a
// partitioned step it shows the first partition.
func (r *Runner) Preview(ctx context.Context, name string, params map[string]string, count int) ([]Preview, error) {
	j, err := r.Job(name)
	if err == nil {
		_, err = j.resolve(params, time.Now())
	}
	if err != nil {
		return nil, err
	}
	w := r.newWorker(j, r.outline(j, params), 0)
	w.record.ID = "preview"
	previews := []Preview{}
	for s := range within(j.Steps) {
		executions, err := executionsOf(s, w.execution(s.Name))
		if err == nil && len(executions) > 0 {
			s, err = s.Bind(executions[0])
		}
		switch {
		case err != nil:
			previews = append(previews, Preview{Step: s.Name, Error: w.secrets.message(err)})
		case len(executions) > 0 && s.ReadsItems():
			start := step.Start{Store: readOnly{Runner: r, key: w.checkpointName(s, executions[0])}}
			previews = append(previews, w.preview(ctx, s, executions[0], start, count))
		}
	}
	return previews, nil
}

// PreviewReplay shows what a replay would make of the first items that a filter selects.
func (r *Runner) PreviewReplay(ctx context.Context, name string, filter Filter, count int) ([]Preview, error) {
	j, err := r.Job(name)
	if err != nil {
		return nil, err
	}
	filter.Resolved = false
	var groups []*replayed
	var keys [][]string
	for found, err := range r.skipped(ctx, name, filter, "") {
		if err != nil {
			return nil, err
		}
		if len(groups) == 0 || !groups[len(groups)-1].covers(found.value.SkippedItem) {
			groups, keys = append(groups, groupOf(found.value.SkippedItem)), append(keys, nil)
		}
		keys[len(keys)-1] = append(keys[len(keys)-1], found.key)
		if count--; count <= 0 {
			break
		}
	}
	w := r.newWorker(j, &runRecord{ID: "preview"}, 0)
	previews := []Preview{}
	for i, group := range groups {
		s, x, err := w.stepFor(ctx, group)
		if err != nil {
			return nil, w.secrets.error(err)
		}
		source := skippedSource{r.store, len(keys[i]), func(_ context.Context, at int) (string, error) { return keys[i][at], nil }}
		previews = append(previews, w.preview(ctx, s, x, step.Start{Store: unrecorded{}, Replay: source}, len(keys[i])))
	}
	return previews, nil
}

func (w worker) preview(ctx context.Context, s step.Step, x *step.Execution, start step.Start, count int) Preview {
	ctx, cancel := context.WithTimeout(ctx, previewWait)
	defer cancel()
	p := Preview{Step: partitionName(s.Name, x.Partition)}
	start.Emit = func(e step.Event) {
		if e.Kind == step.Noted {
			p.Notes = append(p.Notes, w.secrets.text(e.Note))
		}
	}
	samples, err := s.Preview(ctx, x, start, count)
	for i, sample := range samples {
		samples[i].Where, samples[i].Error = w.secrets.text(sample.Where), w.secrets.text(sample.Error)
		if sample.After != nil {
			samples[i].After = w.secrets.mask(step.Values{"": sample.After}).shown()[""]
		}
	}
	p.Samples, p.Error = samples, w.secrets.message(err)
	return p
}

// readOnly gives a preview the place where a cursor stands.
type readOnly struct {
	unrecorded
	*Runner
	key string
}

func (s readOnly) Load(ctx context.Context) (step.Checkpoint, error) {
	found, err := load[checkpointRecord](ctx, s.store, checkpointKey(s.key))
	return found.value.Checkpoint, err
}
