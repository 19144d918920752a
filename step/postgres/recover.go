package postgres

import (
	"encoding/json"
	"fmt"

	"github.com/batchd/batchd/step"
)

// A destination is the writer's part of a checkpoint: the table that its commits went to. The name
// outlasts a dump and restore, and the OID a rename.
type destination struct {
	Table string `json:"table"`
	OID   string `json:"oid"`
}

// otherTable returns the table that cp's items went to, if that is known and is not t.
func otherTable(cp *step.Checkpoint, t *table) string {
	var to destination
	if t == nil || cp.Target != target || json.Unmarshal(cp.Sink, &to) != nil || to.OID == t.oid || to.Table == t.qualified {
		return ""
	}
	return to.Table
}

// holdsGeneration reports whether the database has seen a commit of cp's generation, or of a later one.
func holdsGeneration(kept, cp *step.Checkpoint) bool {
	return kept != nil && kept.Generation >= cp.Generation
}

// reconcile moves saved to the checkpoint that the database kept, if there is one and it is the truth.
func reconcile(saved, kept *step.Checkpoint, x *step.Execution, t *table) (err error) {
	released := saved.Done && !saved.Continuous
	begun := saved.Target == target && saved.Serial > 0 && !released
	switch {
	case begun && !holdsGeneration(kept, saved):
		return fmt.Errorf("this step has committed to PostgreSQL before, but the database in url holds no checkpoint of that: "+
			"it is another database, or was emptied or restored; correct url, or %s", wayOut(saved, x))
	case kept == nil:
	case saved.Target == target && !saved.Continuous && kept.Generation > saved.Generation && otherTable(kept, t) != "":
		return fmt.Errorf("another job of this name has since written to table %s, and replaced the step's checkpoint: "+
			"give each job its own name, and %s", otherTable(kept, t), wayOut(saved, x))
	case saved.Target == "" && !saved.Continuous && otherTable(kept, t) != "":
		// Work that another run left in another table is not this one's to finish.
		saved.Generation = max(saved.Generation, kept.Generation+1)
	default:
		*saved = saved.Reconcile(*kept)
	}
	if other := otherTable(saved, t); other != "" && saved.Continuous {
		x.Notef("the step has been writing to table %s, and goes on from the same position in %s", other, t.qualified)
	} else if other != "" && saved.Counts.Written > 0 && !saved.Done {
		return fmt.Errorf("the step has written %d items to table %s, so %s would get only the rest: put table back, or %s",
			saved.Counts.Written, other, t.qualified, wayOut(saved, x))
	}
	saved.Target, saved.Sink = target, nil
	if t != nil {
		saved.Sink, err = json.Marshal(destination{Table: t.qualified, OID: t.oid})
	}
	return err
}

func wayOut(cp *step.Checkpoint, x *step.Execution) string {
	if cp.Continuous {
		return fmt.Sprintf("choose where to go on with `batchd seek %s --step %s --to first|last|SEQUENCE|TIME`", x.JobName, x.StepName)
	}
	return fmt.Sprintf("run `batchd abandon %s` and start again from the beginning", x.JobName)
}
