package http_test

import (
	"context"
	"encoding/json"
	"fmt"
	nethttp "net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/http"
	"github.com/batchd/batchd/step/inline"
)

func serve(t *testing.T, handler nethttp.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// A receiver honours Idempotency-Key, and fails the test if a key comes again with other items.
type receiver struct {
	url   string
	mu    sync.Mutex
	taken []int
	keys  map[string]string
	done  map[string]bool
}

// newReceiver answers with what status returns, which may be nil.
func newReceiver(t *testing.T, status func(numbers []int) int) *receiver {
	r := &receiver{keys: map[string]string{}, done: map[string]bool{}}
	r.url = serve(t, func(w nethttp.ResponseWriter, req *nethttp.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		var numbers []int
		if err := json.NewDecoder(req.Body).Decode(&numbers); err != nil || req.Method != nethttp.MethodPost || req.Header.Get("Content-Type") != "application/json" {
			t.Errorf("got %s with %v: %v", req.Method, req.Header, err)
		}
		key := req.Header.Get("Idempotency-Key")
		if before, seen := r.keys[key]; seen && before != fmt.Sprint(numbers) {
			t.Errorf("key %q named %s and now %v", key, before, numbers)
		}
		r.keys[key] = fmt.Sprint(numbers)
		if status != nil {
			if code := status(numbers); code != nethttp.StatusOK {
				w.WriteHeader(code)
				return
			}
		}
		if !r.done[key] {
			r.done[key], r.taken = true, append(r.taken, numbers...)
		}
	})
	return r
}

func (r *receiver) numbers() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.taken)
}

func (r *receiver) job(size int) job.Job {
	options := step.Options{Size: size, Skip: step.Skip{Limit: 1}, Retry: step.Retry{Backoff: time.Millisecond}}
	return batchtest.Only(step.Copy("send", inline.Range{From: 1, To: 8}, http.Writer{URL: r.url}, options))
}

func (r *receiver) expect(t *testing.T, run job.Run, want string) {
	t.Helper()
	if got := fmt.Sprint(r.numbers()); run.Status != job.Completed || got != want {
		t.Errorf("got %s and %s %s, want %s", got, run.Status, run.Error, want)
	}
}

func TestWriterConforms(t *testing.T) {
	batchtest.TestSink(t, batchtest.SinkCase[item.Item]{
		New: func(t *testing.T, _ *batchtest.Kit) (step.Sink[item.Item], func() []int) {
			r := newReceiver(t, nil)
			return http.Writer{URL: r.url}, r.numbers
		},
		Item:        func(n int) item.Item { return item.New(item.Int(int64(n)), nil) },
		AtLeastOnce: true,
	})
}

func TestResentChunkKeepsItsKeyThoughTheSizeChanged(t *testing.T) {
	kit, r := batchtest.New(t), newReceiver(t, nil)
	kit.Crash(r.job(3), step.ChunkWritten, 2)
	r.expect(t, kit.Run(r.job(2)), "[1 2 3 4 5 6 7 8]")
}

func TestItemsThatWereEditedAfterACrashGetAnotherKey(t *testing.T) {
	kit, r := batchtest.New(t), newReceiver(t, nil)
	send := func(factor int) job.Job {
		scale := func(_ context.Context, n int) (item.Item, error) {
			return item.New(item.Int(int64(factor*n)), nil), nil
		}
		return batchtest.Only(step.Chunk("send", step.Range(1, 2), scale, http.Writer{URL: r.url}, step.Options{}))
	}
	kit.Crash(send(1), step.ChunkWritten, 1)
	r.expect(t, kit.Run(send(10)), "[1 2 10 20]")
}

func TestHalvesKeepTheirKeysThroughAnOutage(t *testing.T) {
	down := true
	r := newReceiver(t, func(numbers []int) int {
		switch {
		case slices.Contains(numbers, 3):
			return nethttp.StatusUnprocessableEntity
		case slices.Contains(numbers, 8) && down:
			down = false
			return nethttp.StatusServiceUnavailable
		}
		return nethttp.StatusOK
	})
	r.expect(t, batchtest.New(t).Run(r.job(8)), "[1 2 4 5 6 7 8]")
}

func TestChunkThatIsTooLargeIsSentInParts(t *testing.T) {
	r := newReceiver(t, func(numbers []int) int {
		if len(numbers) > 2 {
			return nethttp.StatusRequestEntityTooLarge
		}
		return nethttp.StatusOK
	})
	r.expect(t, batchtest.New(t).Run(r.job(8)), "[1 2 3 4 5 6 7 8]")
}

func TestAnotherRunHasOtherKeys(t *testing.T) {
	kit, r := batchtest.New(t), newReceiver(t, nil)
	kit.Run(r.job(8))
	r.expect(t, kit.Run(r.job(8)), "[1 2 3 4 5 6 7 8 1 2 3 4 5 6 7 8]")
}

func writeOne(t *testing.T, w http.Writer) error {
	writer, _, err := w.Open(t.Context(), &step.Execution{}, step.Checkpoint{})
	if err != nil {
		return err
	}
	defer writer.Close()
	write, err := writer.Encode([]item.Item{{}}, []uint64{1})
	if err != nil {
		return err
	}
	return write(t.Context(), 0, 1)
}

func TestStatusSaysWhoIsToBlame(t *testing.T) {
	for class, codes := range map[step.Class][]int{
		step.ClassOutage: {408, 429, 500, 503}, step.ClassBad: {400, 409, 413, 422}, step.Unclassified: {304, 401, 403, 404, 415},
	} {
		for _, code := range codes {
			err := writeOne(t, http.Writer{URL: newReceiver(t, func([]int) int { return code }).url})
			if err == nil || step.ClassOf(err) != class {
				t.Errorf("%d: got %v of class %d, want class %d", code, err, step.ClassOf(err), class)
			}
		}
	}
}
