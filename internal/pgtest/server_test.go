package pgtest

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/testenv"
)

func TestCommittedRowsSurviveAKill(t *testing.T) {
	t.Parallel()
	s := Own(t)
	db := s.Database(t)
	db.Exec("create table t as select 1 as a, null as b")
	if err := s.Kill(); err != nil {
		t.Fatal(err)
	}
	if _, err := Query(db.URL, "select"); err == nil {
		t.Fatal("the killed server answers")
	}
	if err := s.Restart(); err != nil {
		t.Fatal(err)
	}
	if got := db.Text("table t"); got != "1|NULL" {
		t.Fatalf("got %q", got)
	}
}

func TestServerGoesWithItsKilledProcess(t *testing.T) {
	t.Parallel()
	if os.Getenv("PGTEST_CHILD") != "" {
		s := Own(t)
		fmt.Println(s.URL("postgres"), s.dir)
		_, _ = os.Stdin.Read(make([]byte, 1))
		return
	}
	testenv.Program(t, "initdb", installDirs()...)
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "PGTEST_CHILD=1")
	_, _ = child.StdinPipe()
	out, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	url, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	_, err := Query(url, "select")
	_ = child.Process.Kill()
	_ = child.Wait()
	if err != nil {
		t.Fatal(line, err)
	}
	testenv.Eventually(t, "the server and its files to go", func() bool {
		_, answer := Query(url, "select")
		_, files := os.Stat(dir)
		return answer != nil && os.IsNotExist(files)
	})
}
