package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/postgres"
)

func openAs(t *testing.T, owner, url string) (step.Writer[item.Item], step.Checkpoint) {
	t.Helper()
	w, cp, err := postgres.Writer{URL: url, Table: "t"}.Open(t.Context(), execution(owner), step.Checkpoint{Key: "k"})
	must(t, err)
	t.Cleanup(func() { must(t, w.Close()) })
	return w, cp
}

func stage(t *testing.T, w step.Writer[item.Item], documents ...string) error {
	t.Helper()
	write, err := w.Encode(parse(t, documents...), make([]uint64, len(documents)))
	must(t, err)
	return write(t.Context(), 0, len(documents))
}

func TestNewOwnerFencesAnIdleOne(t *testing.T) {
	db := database(t, "create table t (id int)")
	old, cp := openAs(t, "old", db.URL)
	openAs(t, "new", db.URL)
	equal(t, errors.Is(stage(t, old, `{"id":1}`), step.ErrFenced), true)
	equal(t, errors.Is(old.Commit(t.Context(), &cp), step.ErrFenced), true)
	equal(t, db.Text("select count(*) from t"), "0")
}

func TestNewOwnerEndsAFrozenTransactionAndTheOldOneCannotComeBack(t *testing.T) {
	db := database(t, "create table t (id int primary key, owner text)")
	old, oldCheckpoint := openAs(t, "old", db.URL)
	must(t, stage(t, old, `{"id":1,"owner":"old"}`))

	next, cp := openAs(t, "new", db.URL)
	must(t, stage(t, next, `{"id":1,"owner":"new"}`))

	equal(t, step.ClassOf(old.Commit(t.Context(), &oldCheckpoint)), step.ClassOutage)
	_, _, err := postgres.Writer{URL: db.URL, Table: "t"}.Open(t.Context(), execution("old"), oldCheckpoint)
	equal(t, errors.Is(err, step.ErrFenced), true)
	must(t, next.Commit(t.Context(), &cp))
	equal(t, db.Text("table t"), "1|new")
}

func TestNewOwnerEndsASessionFrozenInsideCopy(t *testing.T) {
	db := database(t, "create table t (id int)")
	old, cp := openAs(t, "old", db.URL)
	must(t, stage(t, old, `{"id":1}`))
	lock := db.Text("select classid || ', ' || objid from pg_locks join pg_database d on d.oid = database where locktype = 'advisory' and datname = current_database()")
	must(t, old.Commit(t.Context(), &cp))

	frozen, err := pgconn.Connect(t.Context(), db.URL)
	must(t, err)
	defer frozen.Close(context.Background())
	rows, never := io.Pipe()
	ended := make(chan error)
	go func() {
		_, err := frozen.CopyFrom(t.Context(), rows, "begin; select pg_advisory_xact_lock("+lock+"); copy t from stdin")
		ended <- err
	}()
	testenv.Eventually(t, "the copy to start", func() bool {
		return db.Text("select count(*) from pg_stat_progress_copy where datname = current_database()") == "1"
	})
	openAs(t, "new", db.URL)
	must(t, never.Close())
	fails(t, <-ended)
}

func TestManyProcessesMayCreateTheCheckpointTableAtOnce(t *testing.T) {
	db := database(t, "create table t (id int)")
	var starts sync.WaitGroup
	for i := range 8 {
		starts.Go(func() {
			w, _, err := postgres.Writer{URL: db.URL, Table: "t"}.Open(t.Context(), execution("a"), step.Checkpoint{Key: fmt.Sprint(i)})
			if err != nil {
				t.Error(err)
				return
			}
			_ = w.Close()
		})
	}
	starts.Wait()
	equal(t, db.Text("select count(*) from batchd_checkpoints"), "8")
}

func TestRoleWithoutCreateIsToldWhatToHaveRun(t *testing.T) {
	db := database(t, "create table t (id int); revoke create on schema public from public")
	role, url := asRole(db)
	s := load(postgres.Writer{URL: url, Table: "t"}, skipAll, parse(t, `{"id":1}`)...)
	err := newRun(t).start(s)
	fails(t, err, "may not create")
	_, statements, _ := strings.Cut(err.Error(), "search path: ")
	db.Exec(statements)
	fails(t, newRun(t).start(s), "permission denied for table t", "grant")
	db.Exec("grant insert on t to " + role)
	newRun(t).complete(s)
	equal(t, db.Text("table t"), "1")
}

// interrupted returns a run that has committed 1 to 20 of 30 items, and the step that would finish it.
func interrupted(t *testing.T, db pgtest.DB, onEvent func(step.Event)) (*run, func(url string) step.Step) {
	t.Helper()
	db.Exec("create table t (id int constraint early check (id <= 20))")
	s := func(url string) step.Step {
		return load(postgres.Writer{URL: url, Table: "t"}, step.Options{Size: 10}, parse(t, numbered(30, `{"id":%d}`)...)...)
	}
	r := newRun(t)
	r.onEvent = onEvent
	fails(t, r.start(s(db.URL)), "early")
	db.Exec("alter table t drop constraint early")
	r.onEvent = nil
	return r, s
}

const onceEach = "select count(*), count(distinct id) from t"

func TestLostStateStoreAndNewHostNameChangeNothing(t *testing.T) {
	db := database(t, "")
	r, s := interrupted(t, db, nil)
	r.saved = step.Checkpoint{}
	r.complete(s(strings.Replace(db.URL, "127.0.0.1", "localhost", 1)))
	equal(t, db.Text(onceEach), "30|30")
}

func TestRestoredDatabaseIsWrittenAgainFromItsCheckpoint(t *testing.T) {
	db := database(t, "")
	var backUp sync.Once
	r, s := interrupted(t, db, func(e step.Event) {
		if e.Kind == step.SinkCommitted {
			backUp.Do(func() {
				db.Exec("create table old_t as table t; create table old_checkpoints as table batchd_checkpoints")
			})
		}
	})
	db.Exec("truncate t, batchd_checkpoints; insert into t table old_t; insert into batchd_checkpoints table old_checkpoints")
	r.complete(s(db.URL))
	equal(t, db.Text(onceEach), "30|30")
	equal(t, r.saved.Counts.Written, 30)
}

func TestCheckpointThatIsMissingOrNewerStopsTheStep(t *testing.T) {
	db := database(t, "")
	r, s := interrupted(t, db, nil)
	db.Exec("update batchd_checkpoints set version = 2")
	fails(t, r.start(s(db.URL)), "version 2", "upgrade batchd")
	db.Exec("drop table batchd_checkpoints")
	fails(t, r.start(s(db.URL)), "holds no checkpoint", "batchd abandon job")
	equal(t, db.Text(onceEach), "20|20")

	sink, cursor := postgres.Writer{URL: db.URL, Table: "t"}, r.saved
	cursor.Continuous = true
	_, _, err := sink.Open(t.Context(), execution("a"), cursor)
	fails(t, err, "batchd seek job")
	w, _, err := sink.Open(t.Context(), execution("a"), cursor.MovedTo(nil))
	must(t, err)
	must(t, w.Close())
}

func TestDatabaseRestoredToAnEarlierRunStopsTheStep(t *testing.T) {
	db := database(t, "create table t (id int constraint early check (id <= 20))")
	s := func(count int) step.Step {
		return load(postgres.Writer{URL: db.URL, Table: "t"}, step.Options{Size: 10}, parse(t, numbered(count, `{"id":%d}`)...)...)
	}
	r := newRun(t).complete(s(5))
	db.Exec("truncate t; create table old_checkpoints as table batchd_checkpoints")
	r.id += " again"
	fails(t, r.start(s(30)), "early")
	db.Exec("alter table t drop constraint early; truncate t, batchd_checkpoints; insert into batchd_checkpoints table old_checkpoints")
	fails(t, r.start(s(30)), "holds no checkpoint", "batchd abandon job")

	r.id += " after abandon"
	r.complete(s(30))
	equal(t, db.Text(onceEach), "30|30")
}

func TestUnfinishedWorkStaysWithItsTable(t *testing.T) {
	db := database(t, "create table other (id int)")
	r, _ := interrupted(t, db, nil)
	into := func(table string) step.Step {
		return load(postgres.Writer{URL: db.URL, Table: table}, step.Options{Size: 10}, parse(t, numbered(30, `{"id":%d}`)...)...)
	}
	fails(t, r.start(into("other")), "20 items to table public.t", "batchd abandon job")
	db.Exec("alter table t rename to renamed")
	r.complete(into("public.renamed"))
	equal(t, db.Text("select count(*), count(distinct id) from renamed"), "30|30")
}

func TestJobOfTheSameNameDoesNotFinishAnotherTablesWork(t *testing.T) {
	db := database(t, "create table other (id int)")
	r, s := interrupted(t, db, nil)
	namesake := newRun(t)
	namesake.key = r.key
	namesake.complete(load(postgres.Writer{URL: db.URL, Table: "other"}, step.Options{}, parse(t, numbered(30, `{"id":%d}`)...)...))
	equal(t, db.Text("select count(*) from other"), "30")
	fails(t, r.start(s(db.URL)), "public.other", "its own name")
}

func TestFinishedStepLeavesNoRowAndMayBeOpenedAgain(t *testing.T) {
	db := database(t, "create table t (id int)")
	for _, s := range []step.Step{
		load(postgres.Writer{URL: db.URL, Table: "t"}, step.Options{}, parse(t, `{"id":1}`)...),
		step.Transactional("sql", postgres.SQL{URL: db.URL, Query: "insert into t values (2)"}),
	} {
		r := newRun(t).complete(s).complete(s)
		equal(t, db.Text("select count(*) from batchd_checkpoints")+strings.Join(r.notes, ""), "0")
	}
	equal(t, db.Text(onceEach), "2|2")
}

func TestDisplacedOwnerCannotComeBackAfterTheStepHasFinished(t *testing.T) {
	db := database(t, "create table t (id int)")
	_, cp := openAs(t, "old", db.URL)
	sink, r := postgres.Writer{URL: db.URL, Table: "t"}, newRun(t)
	r.key = cp.Key
	r.complete(load(sink, step.Options{}, parse(t, `{"id":1}`)...))
	_, _, err := sink.Open(t.Context(), execution("old"), cp)
	equal(t, errors.Is(err, step.ErrFenced), true)
}

func TestServerErrorsThatPassAreOutages(t *testing.T) {
	db := database(t, `create table t (code text);
		create function fail() returns trigger language plpgsql as $$ begin raise 'failed' using errcode = new.code; end $$;
		create trigger fail before insert on t for each row execute function fail()`)
	w, _ := openAs(t, "a", db.URL)
	for code, advice := range map[string]string{"53100": "free some space", "40P01": "another transaction", "25006": "primary", "57014": "statement_timeout"} {
		err := stage(t, w, `{"code":"`+code+`"}`)
		fails(t, err, advice)
		equal(t, step.ClassOf(err), step.ClassOutage)
	}
	equal(t, step.ClassOf(stage(t, w, `{"code":"XX000"}`)), step.Unclassified)
}

func TestCommitsOutliveACrashOfAServerThatDefaultsToAsynchronous(t *testing.T) {
	t.Parallel()
	server := pgtest.Own(t)
	db := server.Database(t)
	db.Exec("create table t (id int)")
	db.Exec("alter system set synchronous_commit = off")
	db.Exec("alter system set wal_writer_delay = '10s'")
	must(t, server.Restart())

	r, crashed := newRun(t), map[step.EventKind]bool{}
	r.onEvent = func(e step.Event) {
		if (e.Kind == step.ChunkWritten || e.Kind == step.SinkCommitted) && !crashed[e.Kind] {
			crashed[e.Kind] = true
			must(t, errors.Join(server.Kill(), server.Restart()))
			equal(t, db.Text("select count(*) from t"), map[step.EventKind]string{step.ChunkWritten: "0", step.SinkCommitted: "10"}[e.Kind])
		}
	}
	sink := postgres.Writer{URL: db.URL, Table: "t"}
	r.complete(load(sink, step.Options{Size: 10, Retry: quickRetry}, parse(t, numbered(30, `{"id":%d}`)...)...))
	equal(t, db.Text(onceEach), "30|30")

	must(t, server.Stop())
	_, _, err := sink.Open(t.Context(), execution("a"), r.saved)
	fails(t, err, "cannot reach PostgreSQL", "connection refused")
	equal(t, step.ClassOf(err), step.ClassOutage)
}
