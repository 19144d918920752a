package job

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
)

// A replacer is the step or partition that last set out to replace an output whole.
type replacer struct {
	Run  string `json:"run"`
	Step string `json:"step"`
	// Beside says that it is a partition or in a parallel branch, so nothing orders it among its like.
	Beside bool      `json:"beside,omitempty"`
	At     time.Time `json:"at"`
}

// replacedKey holds a hash, because a path may be long or have a secret in it.
func replacedKey(job, output string) string {
	sum := sha256.Sum256([]byte(output))
	return kv.Key("replaced", job, hex.EncodeToString(sum[:16]))
}

// replacing returns the [step.Start.Replacing] of a step, a partition, or a step of a replay.
func (w worker) replacing(s step.Step, x *step.Execution, rec *stepRecord) func(context.Context, string) error {
	if rec.Replays == nil {
		beside := x.Partition != nil || indexOf(w.job.Steps, x.StepName) < 0 && indexOf(w.job.OnFailure, x.StepName) < 0
		return func(ctx context.Context, output string) error {
			return w.noteReplacer(ctx, output, replacer{Run: w.record.ID, Step: rec.Name, Beside: beside, At: time.Now().UTC()})
		}
	}
	if s.Cursor(x).Name != "" {
		return nil // Later runs went on from the cursor, and did not read its items again.
	}
	return func(ctx context.Context, output string) error {
		last, err := load[replacer](ctx, w.store, replacedKey(w.job.Name, output))
		if last.value.Run > rec.Replays.Run {
			return step.Bad(fmt.Errorf("the item is out of date, as the later run %s replaces %s: "+
				"dismiss it with batchd replay %s --run %s --dismiss", last.value.Run, output, w.job.Name, rec.Replays.Run))
		}
		return err
	}
}

func (w worker) noteReplacer(ctx context.Context, output string, now replacer) error {
	_, err := update(ctx, w.store, replacedKey(w.job.Name, output), func(last *replacer) error {
		switch {
		case last.Run == now.Run && last.Step == now.Step:
		case last.Run == now.Run && last.Beside && now.Beside:
			return fmt.Errorf("%s also replaces %s, and only one's items would stay: give each partition or branch a path of its own, "+
				"such as with ${partition}", last.Step, output)
		default:
			*last = now
		}
		return nil
	})
	return err
}
