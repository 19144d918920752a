package faults

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/test/faults/check"
)

// A fault is done to a process that has just committed. inject leaves the trial with a process that
// can finish the run, and reports whether the fault took effect.
type fault struct {
	name   string
	fits   func(plan) bool
	inject func(*trial) bool
}

const fullOutputDisk = "full output disk"

func faults() []fault {
	always := func(plan) bool { return true }
	_, noPrlimit := exec.LookPath("prlimit")
	return []fault{
		{"SIGKILL", always, kill},
		{"frozen process", always, freeze},
		{"NATS restart", func(p plan) bool { return p.uses(inNATS) }, restartNATS},
		{"Postgres restart", func(p plan) bool { return p.uses(inPostgres) }, restartPostgres},
		{"cut connection", func(p plan) bool { return p.uses(inNATS) || p.uses(inPostgres) || p.uses(inS3) }, cutConnection},
		{fullOutputDisk, func(p plan) bool { return p.writer.in == onDisk && mayMount() }, fillOutputDisk},
		{"full data disk", func(plan) bool { return noPrlimit == nil }, fillDataDisk},
		{"lost data folder", always, loseDataFolder},
		{"restored database", func(p plan) bool { return p.writer.in == inPostgres }, restoreDatabase},
		{"edited job", always, editJob},
		{"harmful edit", always, editJobHarmfully},
	}
}

func kill(tr *trial) bool {
	killed := tr.process.Kill()
	tr.start()
	return killed
}

func loseDataFolder(tr *trial) bool {
	// With no history, a finished run could not be told from a new one.
	lose := tr.process.Kill() && tr.farFromEnd()
	if lose {
		tr.removeData()
	}
	tr.start()
	return lose
}

func (tr *trial) removeData() {
	must(tr.t, os.RemoveAll(tr.path(tr.data)))
	tr.forgot = true
}

// editJob changes the chunk size, the workers, the skip limit and the wording of the filter.
func editJob(tr *trial) bool {
	tr.process.Signal(either(tr.random.IntN(2) == 0, syscall.SIGKILL, syscall.SIGTERM))
	status := tr.process.Wait()
	if status != proctest.Killed && status != cli.ExitStopped {
		tr.process.Expect(0)
	}
	tr.writeJob("load", tr.reader.yaml)
	tr.start()
	return status != 0
}

// editJobHarmfully changes the input or the step's name, which must be refused, and then puts it back.
func editJobHarmfully(tr *trial) bool {
	edit := tr.process.Kill() && tr.farFromEnd()
	if edit {
		if tr.random.IntN(2) == 0 {
			tr.writeJob("renamed", tr.reader.yaml)
		} else {
			tr.writeJob("load", tr.reader.other)
		}
		if status := tr.start().Wait(); status != cli.ExitFailed && status != cli.ExitWrongCall {
			tr.t.Fatalf("the edit was not refused (status %d):\n%s", status, tr.process.Stderr())
		}
		tr.writeJob("load", tr.reader.yaml)
	}
	tr.start()
	return edit
}

// suspend freezes the process, and gives the system calls that it was in time to end.
func (tr *trial) suspend() {
	tr.process.Signal(syscall.SIGSTOP)
	time.Sleep(20 * time.Millisecond)
	tr.catchUp()
}

// freeze stops the process, starts another from a copy of its data folder or from none, and wakes the first.
func freeze(tr *trial) bool {
	tr.suspend()
	old, oldData, oldSeen := tr.process, tr.data, tr.seen
	backToOld := func() {
		tr.process, tr.seen = old, oldSeen
		tr.useData(oldData)
	}
	tr.useData("data-" + rand.Text())
	if tr.reader.in == inNATS && tr.random.IntN(2) == 0 {
		tr.forgot = true
	} else {
		must(tr.t, os.CopyFS(tr.path(tr.data), os.DirFS(tr.path(oldData))))
	}
	second := tr.start()
	second.Until("it committed or ended", func() bool { return second.Exited() || strings.Contains(second.Stderr(), committed) })
	if strings.Contains(second.Stderr(), lockHeld) { // A frozen process keeps its lock on local files.
		second.Expect(cli.ExitFailed)
		backToOld()
		old.Signal(syscall.SIGCONT)
		return true
	}

	tookOver := tr.advances(2)
	old.Signal(syscall.SIGCONT)
	old.Until("one of the two ended", func() bool { return old.Exited() || second.Exited() })
	loser := old
	// A stream fences nobody until the second process has stored a message in it.
	if tr.writer.in == inNATS && second.Exited() && second.Wait() != 0 {
		loser = second
		backToOld()
	}
	if loser.Wait() != 0 && !strings.Contains(loser.Stderr(), lockHeld) {
		loser.Expect(cli.ExitFailed, step.ErrFenced.Error())
	}
	return tookOver
}

const lockHeld = "another process is writing"

func restartNATS(tr *trial) bool {
	tr.catchUp()
	tr.nats.restart(either(tr.random.IntN(3) == 0, syscall.SIGINT, syscall.SIGKILL))
	return tr.reaches(outage)
}

func restartPostgres(tr *trial) bool {
	tr.catchUp()
	if tr.random.IntN(2) == 0 {
		must(tr.t, tr.postgres.Kill())
	}
	must(tr.t, tr.postgres.Restart())
	return tr.reaches(outage)
}

// cutConnection loses a commit, half of it, or its answer. A reader's server gets an ack or a query cut.
func cutConnection(tr *trial) bool {
	p := tr.proxies[tr.writer.in]
	if from := tr.proxies[tr.reader.in]; p == nil || from != nil && tr.random.IntN(4) == 0 {
		p = from
	}
	tr.catchUp()
	p.armed.Store(&cut{share: []float64{0, tr.random.Float64(), 1, 1}[tr.random.IntN(4)]})
	tr.process.Until("a connection was cut", func() bool { return p.armed.Load() == nil || tr.process.Exited() })
	if p.armed.Swap(nil) != nil {
		return false
	}
	if p == tr.proxies[inS3] { // Its client repeats a request by itself.
		tr.catchUp()
		return true
	}
	return tr.reaches(outage)
}

func fillOutputDisk(tr *trial) bool {
	tr.suspend()
	free := tr.fillDisk()
	tr.process.Signal(syscall.SIGCONT)
	hit := tr.reaches("the disk is full")
	if free(); hit && tr.random.IntN(2) == 0 {
		return kill(tr)
	}
	return hit
}

// fillDataDisk fails the writes to the state store, and to any local output. The process may end.
func fillDataDisk(tr *trial) bool {
	tr.catchUp()
	p := tr.process
	lift := limitFileSize(tr.t, p)
	complains := func() bool { return strings.Contains(p.Stderr()[tr.seen:], syscall.EFBIG.Error()) }
	p.Until("it noticed", func() bool { return p.Exited() || complains() })
	lift()
	hit := complains()
	if !hit {
		p.Expect(0)
	}
	kill(tr)
	return hit
}

// restoreDatabase takes a copy with pg_dump, lets the step go on, and puts the copy in the database's place.
func restoreDatabase(tr *trial) bool {
	tr.suspend()
	earlier := tr.dump()
	tr.process.Signal(syscall.SIGCONT)
	if !tr.advances(12) {
		return false
	}
	tr.suspend()
	if tr.db.Text("select max(id) < "+strconv.Itoa(tr.items-endZone)+" from output") != "t" {
		tr.process.Signal(syscall.SIGCONT)
		return false
	}
	latest := tr.dump()
	tr.restore(earlier)
	switch tr.random.IntN(3) {
	case 0:
		tr.process.Signal(syscall.SIGCONT)
	case 1:
		kill(tr)
	default:
		tr.process.Kill()
		tr.removeData()
		tr.start()
	}
	if !tr.reader.deletes {
		return tr.seen == 0 || tr.reaches(outage)
	}
	// The input since the copy is gone. The step must stop, and go on once the sink has its latest state.
	tr.process.Expect(cli.ExitFailed, "the sink has gone back", "batchd seek")
	tr.compare(check.Prefix)
	tr.restore(latest)
	tr.start()
	return true
}

func (tr *trial) dump() string {
	out, err := exec.Command(tr.postgres.Program("pg_dump"), tr.db.URL).Output()
	must(tr.t, err)
	return string(out)
}

func (tr *trial) restore(dump string) {
	name, _, _ := strings.Cut(path.Base(tr.db.URL), "?")
	for _, sql := range []string{"drop database " + name + " with (force)", "create database " + name} {
		_, err := pgtest.Query(tr.postgres.URL("postgres"), sql)
		must(tr.t, err)
	}
	cmd := exec.Command(tr.postgres.Program("psql"), "-X", "-q", "-v", "ON_ERROR_STOP=1", tr.db.URL)
	cmd.Stdin = strings.NewReader(dump)
	if out, err := cmd.CombinedOutput(); err != nil {
		tr.t.Fatalf("psql: %v: %s", err, out)
	}
}
