package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/batchd/batchd/step"
)

// The SQLSTATEs that code outside this file acts on.
const (
	codeNotNullViolation = "23502"
	codeUniqueViolation  = "23505"
	codeCheckViolation   = "23514"
	codeNoPrivilege      = "42501"
	codeNoUniqueIndex    = "42P10"
	codeLockNotAvailable = "55P03"
)

// A signal is an error that a statement raises on purpose, so that a check costs no round trip. Plain SQL
// has no RAISE, so it asks for a setting of this name, which does not exist.
type signal string

const (
	signalFenced         signal = "batchd.another_process_has_taken_over"
	signalCheckpointGone signal = "batchd.checkpoint_is_gone"
	signalTableChanged   signal = "batchd.table_has_changed"
	signalInsertRace     signal = "batchd.row_was_inserted_meanwhile"
	signalCommitInQuery  signal = "batchd.query_must_not_commit"
)

// raise returns an SQL expression that fails with the signal.
func (s signal) raise() string { return "current_setting('" + string(s) + "')" }

var errEndsTransaction = errors.New("query must not COMMIT or ROLLBACK: it runs in the transaction that saves the checkpoint")

// meaning returns the error that a message with a signal in it stands for, or nil.
func meaning(message string) error {
	has := func(s signal) bool { return strings.Contains(message, string(s)) }
	switch {
	case has(signalFenced):
		return step.ErrFenced
	case has(signalCheckpointGone):
		return step.Outage(errors.New("the step's row in batchd_checkpoints was removed"))
	case has(signalTableChanged):
		return step.Outage(errors.New("the table's columns changed, and will be looked up again"))
	case has(signalInsertRace):
		return step.Outage(errors.New("another session inserted a row with the same key at the same moment"))
	case has(signalCommitInQuery):
		return errEndsTransaction
	}
	return nil
}

// A verdict is what to make of an SQLSTATE.
type verdict struct {
	class  step.Class
	advice string
}

// verdictOn is fatal for whatever it does not list, so that an unknown error never skips an item.
func verdictOn(code string) verdict {
	switch code {
	case "53100":
		return verdict{step.ClassOutage, "the database's disk is full: free some space"}
	case "53300":
		return verdict{step.ClassOutage, "close other connections or raise max_connections"}
	case "25006":
		return verdict{step.ClassOutage, "the server is read-only: point url at the primary, or list every host with target_session_attrs=read-write"}
	case "57014":
		return verdict{step.ClassOutage, "if this repeats, lower chunk.size or raise statement_timeout"}
	case "40001", "40P01", codeLockNotAvailable:
		return verdict{step.ClassOutage, "another transaction was in the way"}
	case "25P03", "25P04", "57P01", "57P02", "57P03", "57P05":
		return verdict{class: step.ClassOutage}
	case "21000", "44000", "54000", "54001", "P0001": // Too many rows, a view's check, too large, too deep, a trigger's RAISE.
		return verdict{class: step.ClassBad}
	case "2200H":
		return verdict{step.ClassFatal, "widen the sequence and its column"}
	case "22P04":
		return verdict{class: step.ClassFatal}
	case "25001":
		return verdict{step.ClassFatal, "run such a statement with psql in an exec tasklet"}
	case "3D000":
		return verdict{step.ClassFatal, "create the database, or correct its name in url"}
	case "28000", "28P01":
		return verdict{step.ClassFatal, "check the user and password in url, and the server's pg_hba.conf"}
	case codeNoPrivilege:
		return verdict{step.ClassFatal, "grant it to the role in url"}
	case "42P01":
		return verdict{step.ClassFatal, "create the table, or name it with its schema"}
	}
	switch code[:min(2, len(code))] {
	case "22", "23": // Data exceptions and constraint violations.
		return verdict{class: step.ClassBad}
	case "08", "53", "58": // Connections, resources and the server's I/O.
		return verdict{class: step.ClassOutage}
	}
	return verdict{class: step.ClassFatal}
}

// A serverError words PostgreSQL's error for people, and unwraps to it for classifiers.
type serverError struct {
	*pgconn.PgError
	advice string
}

func (e serverError) Unwrap() error { return e.PgError }

func (e serverError) Error() string {
	const maxDetail = 300 // The detail of a violation can hold the whole row.
	text := fmt.Sprintf("%.*s (SQLSTATE %s)", maxDetail, e.Message, e.Code)
	for _, more := range []string{e.Detail, e.Hint, e.advice} {
		if more != "" {
			text += fmt.Sprintf("; %.*s", maxDetail, strings.TrimSuffix(more, "."))
		}
	}
	return text
}

// classify marks an error of a connection that was open.
func classify(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return step.Outage(fmt.Errorf("lost the connection to PostgreSQL: %w", err))
	}
	if signalled := meaning(pgErr.Message); signalled != nil && pgErr.Code == "42704" {
		return signalled
	}
	v := verdictOn(pgErr.Code)
	err = serverError{pgErr, v.advice}
	switch v.class {
	case step.ClassBad:
		return step.Bad(err)
	case step.ClassOutage:
		return step.Outage(fmt.Errorf("PostgreSQL: %w", err))
	}
	return fmt.Errorf("PostgreSQL: %w", err)
}

func classifyConnect(err error) error {
	if codeOf(err) != "" {
		if err = blameNoItem(classify(err)); step.ClassOf(err) == step.ClassOutage {
			return step.Unreachable(err) // Such as from a pooler that has no server, or refuses the login.
		}
		return err
	}
	// The driver lists every try, with and without TLS, on a line of its own.
	lines := strings.Split(errors.Unwrap(err).Error(), "\n")
	return step.Unreachable(fmt.Errorf("cannot reach PostgreSQL: %s; check that it is running and that url is right",
		lines[len(lines)-1]))
}

// blameNoItem is for errors of statements that write no item, where a data error is the job's.
func blameNoItem(err error) error {
	if isBad(err) {
		return step.Fatal(err)
	}
	return err
}

func isBad(err error) bool { return step.ClassOf(err) == step.ClassBad }

// codeOf returns the SQLSTATE in err, if it has one.
func codeOf(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// blame says which item a bad item's error is about, and leaves other errors as they are.
func blame(index int, err error) error {
	if isBad(err) {
		return step.BadAt(index, err)
	}
	return err
}
