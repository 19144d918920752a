package daemon_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/job"
)

func TestEditTakesEffectAndABrokenOneDoesNot(t *testing.T) {
	s := newSite(t)
	s.write("hello.yaml", saying("one"))
	svc := s.serve()
	s.write("hello.yaml", saying("two"))
	svc.awaitLog("job loaded")
	s.runHello()

	s.write("hello.yaml", strings.Replace(saying("three"), "text", "txet", 1))
	svc.awaitLog("does not load")
	s.runHello()
	s.expectSaid("hello", "two", "two")
	if problem := s.info("hello").Problem; !strings.Contains(problem, "hello.yaml:5:9") {
		t.Errorf("the problem is %q, want the place of the fault", problem)
	}

	s.write("hello.yaml", saying("two"))
	testenv.Eventually(t, "the problem to go", func() bool { return s.info("hello").Problem == "" })
}

func TestReloadSignalReadsTheFolderAtOnce(t *testing.T) {
	s := newSite(t)
	svc := s.serve()
	s.write("hello.yaml", saying("one"))
	svc.reload <- struct{}{}
	svc.reload <- struct{}{} // It is taken once the first has been acted on.
	s.runHello()
	s.expectSaid("hello", "one")
}

func TestSwappedConfigMapIsNoticed(t *testing.T) {
	s := newSite(t)
	publish := func(version, text string) {
		s.write(version+"/hello.yaml", saying(text))
		s.check(os.Symlink(version, filepath.Join(s.dir, "..data_tmp")))
		s.check(os.Rename(filepath.Join(s.dir, "..data_tmp"), filepath.Join(s.dir, "..data")))
	}
	publish("..1", "one")
	s.check(os.Symlink("..data/hello.yaml", filepath.Join(s.dir, "hello.yaml")))
	svc := s.serve()
	s.runHello()
	publish("..2", "two")
	svc.awaitLog("job loaded")
	s.runHello()
	s.expectSaid("hello", "one", "two")
}

func TestRemovedJobKeepsItsHistory(t *testing.T) {
	s := newSite(t)
	s.write("hello.yaml", saying("one"))
	svc := s.serve()
	ran := s.runHello()
	s.check(os.Remove(filepath.Join(s.dir, "hello.yaml")))
	svc.awaitLog("job removed")
	if _, err := s.client.Start(t.Context(), "hello", control.StartRequest{}); !errors.Is(err, job.ErrNotFound) {
		t.Errorf("got %v, want no such job", err)
	}
	if info := s.info("hello"); info.Defined || info.Run != ran.ID {
		t.Errorf("got %+v, want only its history", info)
	}
}

func TestEditResumesAStartupJobThatFailed(t *testing.T) {
	s := newSite(t)
	s.write("hello.yaml", "triggers: [startup]\n"+saying("fail"))
	svc := s.serve()
	s.expectSaid("hello")
	s.write("hello.yaml", "triggers: [startup]\n"+saying("mended"))
	s.expectSaid("hello", "mended")

	s.write("hello.yaml", "triggers: [startup]\n"+saying("again"))
	svc.reload <- struct{}{}
	svc.reload <- struct{}{}
	s.expectSaid("hello", "mended")
}

func TestBrokenFileAtStartLeavesTheOthersServed(t *testing.T) {
	s := newSite(t)
	s.write("broken.yaml", "stepz: []\n")
	failing := s.launch()
	<-failing.done
	if err := failing.stop(); !errors.Is(err, job.ErrInvalid) {
		t.Errorf("with nothing to serve got %v, want an invalid folder", err)
	}

	s.write("hello.yaml", saying("one"))
	s.write("twin.yaml", "name: hello\n"+saying("twin"))
	s.serve()
	s.runHello()
	s.expectSaid("hello", "one")
	if s.info("broken").Problem == "" || !strings.Contains(s.info("twin").Problem, "another job named hello") {
		t.Errorf("the problems are %q and %q", s.info("broken").Problem, s.info("twin").Problem)
	}
}
