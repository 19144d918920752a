package postgres

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"

	"github.com/batchd/batchd/step"
)

const (
	// target marks the checkpoints kept here. It names no host: a database is known by the row it holds.
	target = "postgres"
	// rowVersion is the version of a row of the checkpoint table.
	rowVersion = 1

	createCheckpoints = `create table if not exists batchd_checkpoints (key text primary key, version integer not null, ` +
		`owner text not null, session text not null, displaced text[] not null default '{}', checkpoint json, ` +
		`updated_at timestamptz not null default now())`

	// idleTimeout makes a frozen owner release its locks even if nobody takes over.
	idleTimeout = "60s"
	// takeoverWait is how long a new owner lets the old one's transaction run before ending its session.
	takeoverWait  = "500ms"
	takeoverTries = 4
)

// A ledger is a connection that owns one row of the checkpoint table.
//
// Every transaction starts by taking the row's advisory lock and checking the owner, and ends by updating
// the row if the owner is unchanged. The lock lets a new owner find the old one's session, whose
// uncommitted rows would block it, and end it. The old owner takes that for an outage and opens again, so
// the row also lists the owners that were displaced, and those may not claim it back. An owner that is
// not on the list may: the database was restored, or failed over, to a time before it came.
type ledger struct {
	conn
	table string // With its schema.
	// These are SQL literals. An owner has a new session each time that it opens.
	key, owner, session string
	lock                [2]uint32

	settings []string
	prelude  []string
	// savepoints counts the subtransactions that the open transaction has kept.
	savepoints int
}

// claim takes over the step's row, and moves saved to the checkpoint to go on from. t is nil for a step
// that runs its own SQL.
func claim(ctx context.Context, c conn, x *step.Execution, saved *step.Checkpoint, t *table) (*ledger, error) {
	l := &ledger{
		conn:    c,
		key:     quoteText(saved.Key),
		owner:   quoteText(x.Owner),
		session: quoteText(rand.Text()),
	}
	if err := l.findTable(ctx); err != nil {
		return nil, err
	}
	hash := fnv.New64a()
	hash.Write([]byte(l.table + l.key))
	l.lock = [2]uint32{uint32(hash.Sum64() >> 33), uint32(hash.Sum64()) >> 1}
	l.prelude = append(append([]string{"begin"}, l.settings...), l.takeLock(),
		fmt.Sprintf("select %s from %s where key = %s and session <> %s", signalFenced.raise(), l.table, l.key, l.session))

	kept, err := l.lockCheckpoint(ctx)
	if err == nil {
		err = reconcile(saved, kept, x, t)
	}
	if err == nil {
		err = l.writeOwner(ctx, saved, kept)
	}
	if codeOf(err) == codeNoPrivilege {
		err = fmt.Errorf("%w: %s", err, l.grantOn(l.table))
	}
	return l, err
}

func (l *ledger) grantOn(table string) string {
	return fmt.Sprintf("grant select, insert, update, delete on %s to %s", table, quoteName(l.ParameterStatus("session_authorization")))
}

// findTable makes the checkpoint table if it is missing.
func (l *ledger) findTable(ctx context.Context) error {
	const find = `select format('%I.%I', nspname, relname), current_setting('synchronous_commit')
		from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = to_regclass('batchd_checkpoints')`
	rows, err := l.run(ctx, find)
	if err == nil && len(rows) == 0 {
		// Without the lock, two that create it at once collide in the catalog.
		rows, err = l.run(ctx, "select pg_advisory_xact_lock(hashtext('batchd_checkpoints'))", createCheckpoints, find)
	}
	if code := codeOf(err); code == codeNoPrivilege || code == "3F000" { // The second: it may use no schema at all.
		return fmt.Errorf("the role in url may not create the table that keeps checkpoints; have this run in a schema on its search path: %s; %s",
			createCheckpoints, l.grantOn("batchd_checkpoints"))
	}
	if err != nil {
		return err
	}
	l.table = string(rows[0][0])
	durability := string(rows[0][1])
	if durability == "off" {
		durability = "on" // Input is acked after a commit, so the commit must outlive a crash.
	}
	l.settings = []string{
		"set local synchronous_commit = " + quoteText(durability),
		"set local idle_in_transaction_session_timeout = " + quoteText(idleTimeout),
	}
	return nil
}

func (l *ledger) takeLock() string {
	return fmt.Sprintf("select pg_advisory_xact_lock(%d, %d)", l.lock[0], l.lock[1])
}

// lockRow starts a transaction that holds the lock, and returns the row's version and checkpoint.
func (l *ledger) lockRow(ctx context.Context) ([][][]byte, error) {
	notDisplaced := fmt.Sprintf("select %s from %s where key = %s and %s = any(displaced)",
		signalFenced.raise(), l.table, l.key, l.owner)
	statements := append(append([]string{"begin isolation level read committed"}, l.settings...),
		"set local lock_timeout = "+quoteText(takeoverWait), notDisplaced, l.takeLock(), notDisplaced,
		fmt.Sprintf("select version, checkpoint from %s where key = %s", l.table, l.key))
	evict := fmt.Sprintf(`select pg_terminate_backend(pid) from pg_locks
		where locktype = 'advisory' and granted and (classid, objid, objsubid) = (%d, %d, 2)
		and database = (select oid from pg_database where datname = current_database())`, l.lock[0], l.lock[1])
	for try := 1; ; try++ {
		row, err := l.run(ctx, statements...)
		if codeOf(err) != codeLockNotAvailable || try == takeoverTries {
			return row, err
		}
		if _, err := l.run(ctx, "rollback", notDisplaced, evict); codeOf(err) == codeNoPrivilege {
			return nil, step.Outage(errors.New("the step's last owner still has a transaction open under another role: " +
				"end that session, or grant pg_signal_backend to the role in url"))
		} else if err != nil {
			return nil, err
		}
	}
}

// lockCheckpoint is lockRow, and returns nil if the row holds no checkpoint.
func (l *ledger) lockCheckpoint(ctx context.Context) (kept *step.Checkpoint, _ error) {
	row, err := l.lockRow(ctx)
	if err != nil || len(row) == 0 {
		return nil, err
	}
	if version, _ := strconv.Atoi(string(row[0][0])); version > rowVersion {
		return nil, fmt.Errorf("batchd_checkpoints has a row of version %d and this batchd reads up to %d: upgrade batchd",
			version, rowVersion)
	}
	if row[0][1] == nil {
		return nil, nil
	}
	if err := json.Unmarshal(row[0][1], &kept); err != nil {
		return nil, fmt.Errorf("batchd_checkpoints: %w", err)
	}
	return kept, nil
}

// writeOwner ends the transaction of lockRow.
func (l *ledger) writeOwner(ctx context.Context, cp, kept *step.Checkpoint) error {
	first := "null"
	if cp.Serial > 0 && !holdsGeneration(kept, cp) { // Its commits went to another kind of writer, and none is lost.
		data, err := json.Marshal(cp)
		if err != nil {
			return err
		}
		first = quoteText(string(data))
	}
	_, err := l.run(ctx, fmt.Sprintf(`insert into %s as kept (key, version, owner, session, checkpoint) values (%s, %d, %s, %s, %s)
		on conflict (key) do update set owner = excluded.owner, session = excluded.session, updated_at = now(),
		checkpoint = coalesce(excluded.checkpoint, kept.checkpoint),
		displaced = case kept.owner when excluded.owner then kept.displaced else (kept.owner || kept.displaced)[1:16] end`,
		l.table, l.key, rowVersion, l.owner, l.session, first), "commit")
	return err
}

func (l *ledger) inTransaction() bool { return l.TxStatus() != 'I' }

// begin returns the statements that must come before any work, followed by more.
func (l *ledger) begin(more ...string) []string {
	if l.inTransaction() {
		return more
	}
	return append(l.prelude[:len(l.prelude):len(l.prelude)], more...)
}

// commit stores the checkpoint and commits in one round trip, after any last checks.
func (l *ledger) commit(ctx context.Context, cp *step.Checkpoint, checks ...string) error {
	data, err := json.Marshal(cp)
	if err != nil {
		return err
	}
	save := fmt.Sprintf(`with saved as (update %s set checkpoint = %s, updated_at = now() where key = %s and session = %s returning 1)
		select %s where not exists (table saved)`, l.table, quoteText(string(data)), l.key, l.session, signalCheckpointGone.raise())
	_, err = l.run(ctx, append(l.begin(checks...), save, "commit")...)
	return blameNoItem(err)
}

// Release removes the row of a step that has ended for good, so that the table does not grow with its runs.
// One that lists displaced owners stays, to keep them out. A row that a crash brings back does no harm, so
// this waits for no disk.
func (l *ledger) Release(ctx context.Context) error {
	_, err := l.run(ctx, "set local synchronous_commit = off",
		fmt.Sprintf("delete from %s where key = %s and session = %s and displaced = '{}'", l.table, l.key, l.session))
	if codeOf(err) == codeNoPrivilege {
		err = fmt.Errorf("%w: %s", err, l.grantOn(l.table))
	}
	return err
}

// Close discards what is not committed.
func (l *ledger) Close() error {
	l.close()
	return nil
}
