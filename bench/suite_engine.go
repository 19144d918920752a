package main

import (
	"regexp"
	"strconv"
)

// engineSuite reports package job's BenchmarkEngine, which times the engine and a plain loop in turn.
func engineSuite(l *lab) {
	out := l.goCommand("test", "github.com/batchd/batchd/job", "-run=^$", "-bench=^BenchmarkEngine$", "-benchtime=10x", "-count="+strconv.Itoa(l.rounds))
	line := regexp.MustCompile(`BenchmarkEngine/(\w+).*\s(\S+) engine-ns/item\s+(\S+) loop-ns/item\s+(\S+) ratio`)
	var names []string
	figures := map[string]*[3]sample{}
	for _, match := range line.FindAllStringSubmatch(out, -1) {
		name := match[1]
		if figures[name] == nil {
			names, figures[name] = append(names, name), &[3]sample{}
		}
		for i, text := range match[2:] {
			figures[name][i] = append(figures[name][i], get(strconv.ParseFloat(text, 64)))
		}
	}
	require(names != nil, "BenchmarkEngine gave no figures:\n%s", out)
	l.table("The Go engine on the in-memory store, and a plain loop over the same reader, processor and writer.",
		"Case", "Engine, ns an item", "Loop, ns an item", "× the loop")
	for _, name := range names {
		f := figures[name]
		l.row("`"+name+"`", f[0].String(), f[1].String(), atMost(f[2].median(), 3))
	}
}
