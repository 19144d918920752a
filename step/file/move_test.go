package file_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/s3test"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/file"
)

func (s *readSite) move(from, to string) error {
	_, err := file.Move{From: from, To: to}.Call(s.Context(), s.x)
	return err
}

func TestMoveMakesTheFolderAndCanBeRepeated(t *testing.T) {
	s := newReadSite(t, map[string]string{"a": "1", "b": "2", "c": "3", "in/d.csv": "4", "in/e.csv": "5"})
	for range 2 {
		s.must(s.move("a", "done/new/x"))
		s.must(s.move("b", "other/"))
		s.must(s.move("c", "done"))
		s.must(s.move("in/*.csv", "all"))
		s.holds("all/d.csv=4", "all/e.csv=5", "done/c=3", "done/new/x=1", "other/b=2")
	}
	if moved, _ := file.Moved.Get(s.x.Result); moved != 5 {
		t.Errorf("moved %d", moved)
	}
	s.refused(s.move("never", "done/"), "does not exist")
}

func TestMoveFinishesWhatACrashLeftInBothPlaces(t *testing.T) {
	s := newReadSite(t, map[string]string{"copied": "1", "done/copied": "1", "linked": "2"})
	s.must(os.Link(s.x.Path("linked"), s.x.Path("done/linked")))
	s.must(s.move("*ed", "done/"))
	s.holds("done/copied=1", "done/linked=2")
}

func TestMoveNeverOverwritesADifferentFile(t *testing.T) {
	s := newReadSite(t, map[string]string{"a": "1", "b": "2", "c": "33"})
	s.refused(s.move("a", "b"), "a different file")
	s.refused(s.move("a", "c"), "a different file")
	s.holds("a=1", "b=2", "c=33")
}

func TestMoveOntoItselfKeepsTheFile(t *testing.T) {
	s := newReadSite(t, map[string]string{"in/a": "1"})
	s.must(os.Symlink("in", s.x.Path("alias")))
	s.must(os.Symlink("in/a", s.x.Path("link")))
	for _, to := range []string{"in/a", "in/", "alias/a", "link"} {
		s.must(s.move("in/a", to))
		s.holds("in/a=1")
	}
}

func TestMoveAcrossFileSystemsKeepsModeAndTime(t *testing.T) {
	other, err := os.MkdirTemp("/dev/shm", "batchd-test-")
	if err != nil {
		t.Skip("there is no second file system:", err)
	}
	defer os.RemoveAll(other)
	s := newReadSite(t, map[string]string{"a": "1"})
	s.must(os.Chmod(s.x.Path("a"), 0o400))
	s.age("a", 48*time.Hour)
	s.must(s.move("a", other))
	s.holds()
	info, err := os.Stat(filepath.Join(other, "a"))
	if left, _ := os.ReadDir(other); err != nil || len(left) != 1 || info.Mode() != 0o400 || time.Since(info.ModTime()) < time.Hour {
		t.Fatalf("got %v, %v and %v", info, left, err)
	}
	s.must(s.move(filepath.Join(other, "a"), "b"))
	s.holds("b=1")
}

func TestMoveToWithinAndFromS3(t *testing.T) {
	bucket, s := s3test.NewBucket(t), newReadSite(t, map[string]string{"a": "1"})
	bucket.Put("taken", []byte("2"))
	s.refused(s.move("a", bucket.URL("taken")), "a different file")
	s.must(s.move("a", bucket.URL("in")+"/"))
	s.must(s.move(bucket.URL("in/a"), bucket.URL("done/b")))
	if keys := bucket.Keys(); !slices.Equal(keys, []string{"done/b", "taken"}) {
		t.Errorf("the bucket holds %q", keys)
	}
	s.must(s.move(bucket.URL("done/*"), "back"))
	s.holds("back/b=1")
}

// interceptS3 shows each request to a handler, which may pass it on to the storage.
func interceptS3(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, storage http.Handler)) {
	server, err := url.Parse(os.Getenv("AWS_ENDPOINT_URL"))
	if err != nil {
		t.Fatal(err)
	}
	storage := httputil.NewSingleHostReverseProxy(server)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, storage) }))
	t.Cleanup(proxy.Close)
	t.Setenv("AWS_ENDPOINT_URL", proxy.URL)
}

func TestMoveKeepsAnObjectThatCameToItsTargetMeanwhile(t *testing.T) {
	bucket, s := s3test.NewBucket(t), newReadSite(t, map[string]string{"a": "ours"})
	bucket.Put("b", []byte("ours"))
	interceptS3(t, func(w http.ResponseWriter, r *http.Request, storage http.Handler) {
		if r.Method == http.MethodPut {
			bucket.Put("done/"+path.Base(r.URL.Path), []byte("theirs"))
		}
		storage.ServeHTTP(w, r)
	})
	for _, from := range []string{"a", bucket.URL("b")} {
		if err := s.move(from, bucket.URL("done/")); step.ClassOf(err) != step.ClassOutage {
			t.Errorf("%s: got %v", from, err)
		}
		s.refused(s.move(from, bucket.URL("done/")), "a different file")
	}
	s.holds("a=ours")
	if got := fmt.Sprintf("%s %s %s", bucket.Get("b"), bucket.Get("done/a"), bucket.Get("done/b")); got != "ours theirs theirs" {
		t.Errorf("the bucket holds %s", got)
	}
}

func TestMoveKeepsAnObjectThatReplacedItsSourceMeanwhile(t *testing.T) {
	bucket, s := s3test.NewBucket(t), newReadSite(t, nil)
	bucket.Put("a", []byte("old"))
	interceptS3(t, func(w http.ResponseWriter, r *http.Request, storage http.Handler) {
		answer := httptest.NewRecorder()
		if storage.ServeHTTP(answer, r); r.Method == http.MethodPut {
			bucket.Put("a", []byte("new"))
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
	s.refused(s.move(bucket.URL("a"), bucket.URL("b")), "changed while it was being moved")
	if got := fmt.Sprintf("%s %s", bucket.Get("a"), bucket.Get("b")); got != "new old" {
		t.Errorf("the bucket holds %s", got)
	}
}

func TestMoveKeepsItsSourceWhenACopyFailsUnderStatus200(t *testing.T) {
	bucket, s := s3test.NewBucket(t), newReadSite(t, nil)
	bucket.Put("a", []byte("1"))
	interceptS3(t, func(w http.ResponseWriter, r *http.Request, storage http.Handler) {
		if r.Method == http.MethodPut {
			fmt.Fprint(w, "<Error><Code>InternalError</Code></Error>")
		} else {
			storage.ServeHTTP(w, r)
		}
	})
	if err := s.move(bucket.URL("a"), bucket.URL("b")); step.ClassOf(err) != step.ClassOutage || !slices.Equal(bucket.Keys(), []string{"a"}) {
		t.Errorf("got %v, and the bucket holds %q", err, bucket.Keys())
	}
}
