package job_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

type springJob struct {
	Nodes       map[string]*springNode
	Restartable *bool
	Sequence    []string
	Start       string
}

type springNode struct {
	Type       string
	Results    []string
	AlwaysRun  bool        `json:"allow_start_if_complete"`
	StartLimit int         `json:"start_limit"`
	StepPut    step.Values `json:"step_context_put"`
	JobPut     step.Values `json:"job_context_put"`
	Promote    []string
	Branches   [][]string
	Job        *springJob
	On         []springRule
}

type springRule struct {
	Pattern, Action, Target string
	ExitCode                string `json:"exit_code"`
}

// A flowBuilder makes batchd jobs of a Spring job and its children, and sees what their steps do.
type flowBuilder struct {
	// literal copies the rules as they are. Otherwise what Spring adds to them by itself is spelled out.
	literal bool
	// restarts says that the case has a later launch, and fails that the launch at hand is to fail.
	restarts, fails bool
	children        []job.Job

	mu          sync.Mutex
	invocations map[*springNode]int
	// results holds the result of each start of a step, by its owner token.
	results map[string]string
	flowLaunch
}

// A flowLaunch is what was seen of the top job during one launch, by node name.
type flowLaunch struct {
	// shown has the node of each step that Spring would record.
	shown        map[string]string
	ran          []string
	tookDefault  bool
	stepContexts map[string]step.Values
	jobContext   step.Values
}

const (
	exitCode step.Key[string] = "code"
	// decidedFailed stands for the code FAILED from a decider, which is no failure.
	decidedFailed = "decided FAILED"
	failingStep   = "failing"
)

// stepName gives each node a valid name.
func (j *springJob) stepName(node string) string {
	return fmt.Sprint("n", slices.Index(slices.Sorted(maps.Keys(j.Nodes)), node))
}

func (b *flowBuilder) job(name string, j *springJob) job.Job {
	built := job.Job{Name: name, NoRestart: j.Restartable != nil && !*j.Restartable}
	if j.Start == "" {
		built.Steps = b.sequence(name, j, j.Sequence)
		return built
	}
	for nodes, i := []string{j.Start}, 0; i < len(nodes); i++ {
		s := b.step(name, j, nodes[i], j.stepName(nodes[i]))
		s.Next = b.routes(j, j.Nodes[nodes[i]])
		// A graph has no following step, so each node gets one that ends the job.
		following := step.Tasklet("after_"+s.Name, func(context.Context, *step.Execution) (step.Repeat, error) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.tookDefault = true
			return step.Finished, nil
		})
		following.Next = map[string]step.Route{"*": {To: step.End}}
		built.Steps = append(built.Steps, s, following)
		for _, rule := range j.Nodes[nodes[i]].On {
			if rule.Target != "" && !slices.Contains(nodes, rule.Target) {
				nodes = append(nodes, rule.Target)
			}
		}
	}
	built.Steps = append(built.Steps, step.Tasklet(failingStep, func(context.Context, *step.Execution) (step.Repeat, error) {
		return step.Finished, errors.New("the flow leads to fail")
	}))
	return built
}

func (b *flowBuilder) sequence(jobName string, j *springJob, nodes []string) (steps []step.Step) {
	for i, node := range nodes {
		name := j.stepName(node)
		if slices.Contains(nodes[i+1:], node) {
			name += fmt.Sprint("_", i)
		}
		steps = append(steps, b.step(jobName, j, node, name))
	}
	return steps
}

func (b *flowBuilder) step(jobName string, j *springJob, nodeName, name string) (s step.Step) {
	node := j.Nodes[nodeName]
	switch node.Type {
	case "step", "decider":
		s = step.Tasklet(name, func(_ context.Context, x *step.Execution) (step.Repeat, error) { return b.call(nodeName, node, x) })
		s.Outcome = func(x *step.Execution) (string, error) {
			code, _ := exitCode.Get(step.NewContext(x.Steps[name].Result))
			return code, nil
		}
	case "split":
		s.Name = name
		for _, branch := range node.Branches {
			s.Parallel = append(s.Parallel, b.sequence(jobName, j, branch))
		}
	case "job":
		child := b.job(jobName+"-"+name, node.Job)
		b.children, s = append(b.children, child), job.Child(name, child.Name, nil)
	default:
		panic("unknown node type " + node.Type)
	}
	if s.AlwaysRun, s.StartLimit = node.AlwaysRun || node.Type == "decider", node.StartLimit; jobName == "test" && (node.Type == "step" || node.Type == "job") {
		b.shown[name] = nodeName
	}
	return s
}

// call commits the node's puts in the first call of each start, and gives its result in the second.
func (b *flowBuilder) call(name string, node *springNode, x *step.Execution) (step.Repeat, error) {
	result, first := b.resultOf(name, node, x)
	put := func(c *step.Context, values step.Values) (err error) {
		for key, value := range values {
			err = errors.Join(err, step.Key[json.RawMessage](key).Set(c, value))
		}
		return err
	}
	switch {
	case first && result == "CRASH": // Spring saves the job's context only as a step ends.
		return step.Continuable, put(x.Context, node.StepPut)
	case first:
		return step.Continuable, errors.Join(put(x.Context, node.StepPut), put(x.JobContext, node.JobPut))
	case node.Type == "decider" && result == "FAILED":
		result = decidedFailed
	case node.Type == "decider" && result == "ERROR", result == "FAILED":
		return step.Finished, errors.New("it failed")
	case result == "CRASH":
		x.Notef("the process dies here")
	}
	promoted := x.Context.Values()
	maps.DeleteFunc(promoted, func(key string, _ json.RawMessage) bool {
		return result != "COMPLETED" || !slices.Contains(node.Promote, key)
	})
	return step.Finished, errors.Join(put(x.JobContext, promoted), exitCode.Set(x.Result, result))
}

func (b *flowBuilder) resultOf(name string, node *springNode, x *step.Execution) (result string, first bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if result, ok := b.results[x.Owner]; ok {
		return result, false
	}
	if result = "COMPLETED"; len(node.Results) > 0 {
		result = node.Results[min(b.invocations[node], len(node.Results)-1)]
	}
	b.invocations[node]++
	if b.results[x.Owner] = result; x.JobName == "test" && b.stepContexts[name] == nil {
		if b.stepContexts[name] = x.Context.Values(); b.jobContext == nil {
			b.jobContext = x.JobContext.Values()
		}
	}
	return result, true
}

func (b *flowBuilder) routes(j *springJob, node *springNode) map[string]step.Route {
	next := map[string]step.Route{}
	for _, rule := range slices.Backward(node.On) {
		next[rule.glob()] = rule.route(j)
	}
	onFailure, handled := node.ruleFor("FAILED")
	if node.Type == "decider" {
		delete(next, "FAILED")
		if next[decidedFailed] = (step.Route{To: step.Fail}); handled {
			next[decidedFailed] = onFailure.route(j)
		}
	}
	if b.literal {
		return next
	}
	for _, result := range node.Results {
		if rule, ok := node.ruleFor(result); ok && result != "FAILED" {
			next[result] = rule.route(j)
		}
	}
	if _, ok := next["*"]; !ok {
		// Spring completes a node that only deals with failure, but only if its builder has recorded it.
		_, expected := node.ruleFor("COMPLETED")
		if next["*"] = (step.Route{To: step.Fail}); handled && !expected && !b.fails {
			next["*"] = step.Route{To: step.End}
		}
	}
	if len(node.On) == 0 {
		next["COMPLETED"] = step.Route{To: step.End}
	}
	for glob, route := range next {
		if route.To == step.Fail && b.restarts {
			next[glob] = step.Route{To: failingStep}
		}
	}
	if handled && node.Type != "decider" {
		next["FAILED"] = onFailure.route(j)
	}
	return next
}

func (r springRule) glob() string {
	return strings.NewReplacer(`\`, `\\`, `[`, `\[`).Replace(cmp.Or(r.Pattern, "*"))
}

func (r springRule) route(j *springJob) step.Route {
	switch r.Action {
	case "to":
		return step.Route{To: j.stepName(r.Target)}
	case "stop_and_restart":
		return step.Route{To: step.Stop, Resume: j.stepName(r.Target)}
	}
	return step.Route{To: r.Action, Outcome: r.ExitCode}
}

func (n *springNode) rulesMatching(code string) []springRule {
	return slices.DeleteFunc(slices.Clone(n.On), func(r springRule) bool {
		matches, _ := path.Match(r.glob(), code)
		return !matches
	})
}

// ruleFor returns the rule that Spring picks for an exit code.
func (n *springNode) ruleFor(code string) (springRule, bool) {
	rules := n.rulesMatching(code)
	if len(rules) == 0 {
		return springRule{}, false
	}
	return slices.MinFunc(rules, func(r, o springRule) int {
		a, b := r.glob(), o.glob()
		starsA, starsB := strings.Count(a, "*"), strings.Count(b, "*")
		return cmp.Or(min(starsA, 1)-min(starsB, 1), starsB-starsA, strings.Count(a, "?")-strings.Count(b, "?"), len(b)-len(a), cmp.Compare(a, b))
	}), true
}
