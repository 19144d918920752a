package file_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/s3test"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/file"
)

func (s *readSite) cleanup(c file.Cleanup, want int) error {
	s.Helper()
	s.x.Result = step.NewContext(nil)
	_, err := c.Call(s.Context(), s.x)
	if got, _ := file.Deleted.Get(s.x.Result); got != want {
		s.Errorf("deleted %d, want %d", got, want)
	}
	return err
}

func newCleanupSite(t *testing.T, old ...string) *readSite {
	s := newReadSite(t, nil)
	for _, name := range old {
		s.put(name, "")
		s.age(name, 48*time.Hour)
	}
	return s
}

func TestCleanupDeletesOnlyOldFilesThatMatch(t *testing.T) {
	s := newCleanupSite(t, "out/a.csv", "out/day/b.csv", "out/day/c.txt", "out/d.txt", "out/.keep", "out/.batchd/e.csv", "f.csv")
	s.put("out/new.csv", "")
	s.must(s.cleanup(file.Cleanup{Dir: "out", OlderThan: time.Hour, Match: "*.csv"}, 2))
	s.must(s.cleanup(file.Cleanup{Dir: "out", OlderThan: time.Hour, Match: "day/*"}, 1))
	s.must(s.cleanup(file.Cleanup{Dir: "out", OlderThan: time.Hour, Match: ".batchd/*"}, 0))
	s.must(s.cleanup(file.Cleanup{Dir: "out", OlderThan: time.Hour}, 1))
	s.holds("f.csv=", "out/.batchd/e.csv=", "out/.keep=", "out/new.csv=")
}

func TestCleanupFollowsNoLink(t *testing.T) {
	s := newCleanupSite(t, "out/a", "other/b")
	s.must(os.Symlink("../other", s.x.Path("out/folder")))
	s.must(os.Symlink("../other/b", s.x.Path("out/file")))
	s.must(s.cleanup(file.Cleanup{Dir: "out", OlderThan: time.Nanosecond}, 1))
	s.holds("other/b=")
}

func TestCleanupGoesOnPastAFileItCannotDeleteAndReportsIt(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can delete anything")
	}
	s := newCleanupSite(t, "out/a/locked", "out/b")
	s.must(os.Chmod(s.x.Path("out/a"), 0o555))
	defer func() { s.must(os.Chmod(s.x.Path("out/a"), 0o777)) }()
	s.refused(s.cleanup(file.Cleanup{Dir: "out", OlderThan: time.Hour}, 1), "a/locked")
}

func TestCleanupOfAMissingFolderIsNoError(t *testing.T) {
	s := newCleanupSite(t)
	s.must(s.cleanup(file.Cleanup{Dir: "out", OlderThan: time.Hour}, 0))
}

func TestCleanupRefusesSettingsThatDeleteTooMuch(t *testing.T) {
	s := newCleanupSite(t, "a")
	s.refused(s.cleanup(file.Cleanup{OlderThan: time.Hour}, 0), "dir is empty")
	s.refused(s.cleanup(file.Cleanup{Dir: "."}, 0), "older_than")
	s.refused(s.cleanup(file.Cleanup{Dir: ".", OlderThan: time.Hour, Match: "["}, 0), "glob")
	s.refused(file.Cleanup{Dir: "/", OlderThan: time.Hour}.Validate(), "whole file system")
	s.holds("a=")
}

func TestCleanupInS3(t *testing.T) {
	bucket, s := s3test.NewBucket(t), newCleanupSite(t)
	for _, key := range []string{"out/a.csv", "out/day/b.csv", "out/c.txt", "out/.batchd/d.csv", "outer/e.csv"} {
		bucket.Put(key, []byte("x"))
	}
	s.must(s.cleanup(file.Cleanup{Dir: bucket.URL("out"), OlderThan: time.Hour}, 0))
	testenv.Eventually(t, "the objects to be deleted", func() bool {
		_, err := file.Cleanup{Dir: bucket.URL("out"), OlderThan: time.Nanosecond, Match: "*.csv"}.Call(t.Context(), s.x)
		s.must(err)
		return slices.Equal(bucket.Keys(), []string{"out/.batchd/d.csv", "out/c.txt", "outer/e.csv"})
	})
}
