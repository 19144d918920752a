package main

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/batchd/batchd/internal/testenv"
)

func TestTheMemoryLimitFollowsWhatIsInUse(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	limit := func() int64 { runtime.GC(); return debug.SetMemoryLimit(-1) }
	keepMemorySmall()
	held := make([]byte, 100<<20)
	testenv.Eventually(t, "room for twice what is held", func() bool { return limit() > 2*int64(len(held)) })
	runtime.KeepAlive(held)
	testenv.Eventually(t, "the small limit", func() bool { return limit() == smallLimit })
}
