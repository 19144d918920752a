package eval

import (
	"encoding/json"

	"github.com/expr-lang/expr/ast"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// ofRun compiles a variable that is read from the execution, once.
func (c *compiler) ofRun(read func(*step.Execution) item.Value, o origin) node {
	if c.x == nil {
		return unknown(o)
	}
	return constant(read(c.x), o)
}

func (c *compiler) params(p path) node {
	from := fromData
	if !c.anyParam && c.known(p, 0, "parameter", c.names.Params) && c.x != nil && c.x.Params[p[0].Value].Type == step.PathParam {
		from = fromPathParam
	}
	return c.ofRun(func(x *step.Execution) item.Value { return objectOf(x.Params, paramValue) }, from)
}

func paramValue(p step.Param) item.Value {
	switch p.Type {
	case step.IntParam, step.NumberParam:
		if v, err := item.Number(p.Text); err == nil {
			return v
		}
	case step.BoolParam:
		return item.Bool(p.Bool())
	case step.DateParam:
		return item.Date(p.Time())
	case step.TimeParam:
		return item.Time(p.Time())
	case step.DurationParam:
		return item.Duration(p.Duration())
	}
	return item.Text(p.Text)
}

func (c *compiler) steps(p path) node {
	if !c.anyStep {
		c.known(p, 0, "step", c.names.Steps)
	}
	c.known(p, 1, "key of a step", stepKeys.names())
	return c.ofRun(func(x *step.Execution) item.Value { return objectOf(x.Steps, stepKeys.object) }, fromData)
}

var stepKeys = keys[step.Summary]{
	"read":            func(s step.Summary) item.Value { return item.Int(s.Read) },
	"filtered":        func(s step.Summary) item.Value { return item.Int(s.Filtered) },
	"written":         func(s step.Summary) item.Value { return item.Int(s.Written) },
	"skipped":         func(s step.Summary) item.Value { return item.Int(s.Skipped) },
	"read_skipped":    func(s step.Summary) item.Value { return item.Int(s.ReadSkipped) },
	"process_skipped": func(s step.Summary) item.Value { return item.Int(s.ProcessSkipped) },
	"write_skipped":   func(s step.Summary) item.Value { return item.Int(s.WriteSkipped) },
	"commits":         func(s step.Summary) item.Value { return item.Int(s.Commits) },
	"last_sequence":   func(s step.Summary) item.Value { return item.Int(int64(s.LastSequence)) },
	"outcome":         func(s step.Summary) item.Value { return item.Text(s.Outcome) },
	"result":          func(s step.Summary) item.Value { return objectOf(s.Result, storedValue) },
}

func (c *compiler) run(p path) node {
	from := fromData
	if c.known(p, 0, "key of run", runKeys.names()) && p[0].Value != "error" {
		from = fromRun
	}
	return c.ofRun(runKeys.object, from)
}

var runKeys = keys[*step.Execution]{
	"id":      func(x *step.Execution) item.Value { return item.Text(x.RunID) },
	"attempt": func(x *step.Execution) item.Value { return item.Int(int64(x.Attempt)) },
	"error":   func(x *step.Execution) item.Value { return valueIf(x.RunError != "", item.Text(x.RunError)) },
}

func (c *compiler) partition(at ast.Node) node {
	if !c.names.Partition {
		return c.fail(at, "there is no partition here: the step has no partition key")
	}
	from := fromData
	if c.names.LiteralPartition {
		from = fromRun
	}
	return c.ofRun(func(x *step.Execution) item.Value {
		if len(x.Partition.Value) == 0 {
			return item.Text(x.Partition.Name)
		}
		return storedValue(x.Partition.Value)
	}, from)
}

func contextValue(x *step.Execution) item.Value {
	var values step.Values
	if x.JobContext != nil {
		values = x.JobContext.Values()
	}
	return objectOf(values, storedValue)
}

// storedValue reads JSON that encoding/json wrote. What is past the limits of an item stays text.
func storedValue(raw json.RawMessage) item.Value {
	v, err := item.ParseJSON(raw)
	if err != nil {
		return item.Text(string(raw))
	}
	return v
}
