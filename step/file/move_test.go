package file_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/batchd/batchd/internal/s3test"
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
