package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// smallLimit, with the program's own pages, keeps an ordinary job under 100 MB.
	smallLimit = 55 << 20
	// smallNeed is the most memory in use that leaves the collector enough room under smallLimit.
	smallNeed = 43 << 20
)

// keepMemorySmall sets a soft memory limit after each collection, unless the user has tuned the collector.
// A fixed limit would have it run all the time in a job that needs more, such as one that holds a Parquet file.
func keepMemorySmall() {
	if os.Getenv("GOMEMLIMIT") != "" || os.Getenv("GOGC") != "" {
		return
	}
	debug.SetMemoryLimit(limitFor(memoryInUse()))
	type sentinel struct{ _ *byte } // With a pointer, it shares its allocation with nothing.
	runtime.AddCleanup(new(sentinel), func(struct{}) { keepMemorySmall() }, struct{}{})
}

// limitFor rises so steeply beyond smallNeed that Go's default, twice the live heap, soon comes first.
func limitFor(need int64) int64 { return smallLimit + 4*max(need-smallNeed, 0) }

// memoryInUse is what counts against the limit and no collection would free.
func memoryInUse() int64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	at := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return at(0) + at(1) - at(2) - at(3) - at(4)
}
