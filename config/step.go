package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

type stepSpec struct {
	Name        string `yaml:"name" required:"true" doc:"ASCII letters, digits and _, unique in the job."`
	Description remark `yaml:"description" doc:"What the step is for."`
	workSpec
	Parallel   [][]later[stepSpec]  `yaml:"parallel" doc:"In place of other work: branches that run at once, each a list of steps. All are awaited."`
	Partition  later[[]item.Value]  `yaml:"partition" doc:"The step runs once for each value, as ${partition}, each with a checkpoint of its own."`
	If         later[eval.Expr]     `yaml:"if" doc:"When false, the step is passed over."`
	Outcome    later[eval.Expr]     `yaml:"outcome" default:"COMPLETED" doc:"The label that the step ends with after success. It finds the step's own counts and result in steps. A word in capitals needs no quotes."`
	Next       routes               `yaml:"next" default:"the following step" doc:"A target, or a mapping from outcome or glob to target. Exact beats glob, and a longer glob a shorter. Only FAILED matches a failure, which otherwise ends the run."`
	Timeout    later[time.Duration] `yaml:"timeout" doc:"The longest that one start of the step may take."`
	AlwaysRun  later[bool]          `yaml:"always_run" doc:"Runs the step again on a restart, although it completed."`
	StartLimit later[int]           `yaml:"start_limit" min:"1" doc:"The most starts of the step in one run."`
}

// An outlined is a step with all but its expressions and work, which may name steps that come after it.
type outlined struct {
	stepSpec
	node     *node
	branches [][]outlined
}

func (b *builder) outline(list []later[stepSpec]) (steps []outlined) {
	for _, given := range list {
		if given.node == nil {
			continue
		}
		faults := len(b.faults)
		given.field.key = "the step"
		s := outlined{stepSpec: given.get(b.decoder), node: given.node}
		if name := given.find("name").value; name != nil {
			b.stepAt[s.Name], b.names.Steps = name.position, append(b.names.Steps, s.Name)
		}
		if len(b.faults) == faults {
			b.checkKeys(s)
		}
		for _, branch := range s.Parallel {
			s.branches = append(s.branches, b.outline(branch))
		}
		steps = append(steps, s)
	}
	return steps
}

// checkKeys refuses the keys that would have no effect on this sort of step.
func (b *builder) checkKeys(s outlined) {
	sort, unfit := "", []string{"read", "process", "write", "chunk", "skip", "workers", "rate"}
	switch {
	case s.node.has("parallel"):
		sort, unfit = "parallel", append(unfit, "tasklet", "retry", "partition")
		if len(s.Parallel) == 0 || slices.ContainsFunc(s.Parallel, func(branch []later[stepSpec]) bool { return len(branch) == 0 }) {
			b.failf(s.node.find(sort).key.position, "parallel needs branches, each with a step or more")
		}
	case s.node.has("tasklet"):
		sort = "tasklet"
	case !s.node.has("read") || !s.node.has("write"):
		b.failf(s.node.position, "step %s needs read and write, or tasklet, or parallel", quoted(s.Name))
	}
	for _, key := range unfit {
		if sort != "" && s.node.has(key) {
			b.failf(s.node.find(key).key.position, "%s does not go with %s", key, sort)
		}
	}
}

func (b *builder) steps(list []outlined) (steps []step.Step) {
	targets := []string{step.End, step.Fail, step.Stop}
	for _, s := range list {
		targets = append(targets, s.Name)
	}
	for _, s := range list {
		built := b.step(s)
		built.Next = b.next(s, built.Outcome != nil, targets)
		steps = append(steps, built)
	}
	return steps
}

func (b *builder) step(s outlined) step.Step {
	d := b.decoder
	d.inRun = true
	built, work := step.Step{Name: s.Name}, d
	work.names.Partition = s.Partition.node != nil
	work.names.LiteralPartition = work.names.Partition && isLiteral(s.Partition.node)
	if len(s.branches) == 0 {
		built = step.Late(s.Name, func(x *step.Execution) (step.Step, error) { return bind(work, x, s.build) })
		if _, isChild := s.check(work).(childSpec); isChild {
			built.Outcome = job.ChildOutcome
		}
	}
	for _, branch := range s.branches {
		built.Parallel = append(built.Parallel, b.steps(branch))
	}
	// Until a run gives their values, the stand-ins say that the step may run again and has a start limit.
	built = s.withLimits(d, built)
	built.Tune = func(x *step.Execution, declared step.Step) (step.Step, error) {
		return bind(d, x, func(d decoder) step.Step { return s.withLimits(d, declared) })
	}
	if condition := s.If.get(d); condition != "" {
		built.If = condition.Test
	}
	if outcome := s.outcome(d); outcome != "" {
		built.Outcome = func(x *step.Execution) (string, error) { return outcomeOf(outcome, x) }
	}
	if work.names.Partition {
		partitions := func(d decoder) []step.Partition { return d.partitions(s.Partition, work.names.LiteralPartition) }
		partitions(d)
		built.Partition = func(x *step.Execution) ([]step.Partition, error) { return bind(d, x, partitions) }
	}
	return built
}

func (s stepSpec) withLimits(d decoder, built step.Step) step.Step {
	built.Timeout, built.AlwaysRun, built.StartLimit = s.Timeout.get(d), s.AlwaysRun.get(d), s.StartLimit.get(d)
	return built
}

// label matches a word that no variable is named like.
var label = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)

func (s stepSpec) outcome(d decoder) eval.Expr {
	if given := s.Outcome.node; given != nil && label.MatchString(given.text) {
		return eval.Expr(strconv.Quote(given.text))
	}
	return s.Outcome.get(d)
}

// bind decodes part of a loaded file for one execution.
func bind[T any](d decoder, x *step.Execution, decode func(decoder) T) (T, error) {
	d.x, d.findings = x, &findings{}
	value := decode(d)
	return value, joined(d.faults)
}

func outcomeOf(e eval.Expr, x *step.Execution) (string, error) {
	v, err := e.Value(x)
	if err == nil && (v.Kind() == item.KindList || v.Kind() == item.KindObject) {
		return "", fmt.Errorf("it must be text, not %s", v.Kind())
	}
	return v.String(), err
}
