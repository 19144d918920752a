package file_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/s3test"
	"github.com/batchd/batchd/step/file"
)

func TestAwaitReturnsTheFileThatAppears(t *testing.T) {
	s := newReadSite(t, map[string]string{"a.part": "123"})
	done := make(chan error)
	go func() {
		_, err := file.Await{File: "in/*.csv", Settle: time.Millisecond}.Call(t.Context(), s.x)
		done <- err
	}()
	s.must(s.move("a.part", "in/a.csv"))
	s.must(<-done)
	if got, _ := file.Arrived.Get(s.x.Result); got.File != "in/a.csv" || got.Name != "a.csv" || got.Size != 3 || got.Count != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestAwaitWaitsForAMissingOrUnsettledFileUntilStopped(t *testing.T) {
	s := newReadSite(t, map[string]string{"a.csv": ""})
	for _, await := range []file.Await{{File: "b.csv", Settle: time.Nanosecond}, {File: "a.csv", Settle: time.Hour}} {
		ctx, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if _, err := await.Call(ctx, s.x); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%+v: got %v", await, err)
		}
		stop()
	}
}

func TestAwaitTakesAnObjectAsWhole(t *testing.T) {
	bucket, s := s3test.NewBucket(t), newReadSite(t, nil)
	bucket.Put("in/a.csv", []byte("1"))
	_, err := file.Await{File: bucket.URL("in/*"), Settle: time.Hour}.Call(t.Context(), s.x)
	if got, _ := file.Arrived.Get(s.x.Result); err != nil || got.File != bucket.URL("in/a.csv") {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestAwaitLooksAtS3OverOneConnection(t *testing.T) {
	bucket, s := s3test.NewBucket(t), newReadSite(t, nil)
	var mu sync.Mutex
	looks, clients := 0, map[string]bool{}
	interceptS3(t, func(w http.ResponseWriter, r *http.Request, storage http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		if clients[r.RemoteAddr] = true; r.Method == http.MethodHead {
			if looks++; looks == 5 {
				bucket.Put("a", []byte("1"))
			}
		}
		storage.ServeHTTP(w, r)
	})
	_, err := file.Await{File: bucket.URL("a")}.Call(t.Context(), s.x)
	s.must(err)
	mu.Lock()
	defer mu.Unlock()
	if len(clients) >= looks {
		t.Errorf("%d looks took %d connections", looks, len(clients))
	}
}
