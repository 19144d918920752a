// Package postgres reads from and writes to PostgreSQL, and runs SQL as a tasklet. [Writer] and [SQL]
// keep the step's checkpoint in the transaction that does the work, so the work happens exactly once.
//
// Nothing here leaves state in a session between transactions, so a pooler in transaction mode works.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	connectTimeout = 10 * time.Second
	closeTimeout   = time.Second
)

// A conn is a connection whose helper methods return classified errors.
type conn struct{ *pgconn.PgConn }

// parseURL never quotes the URL, nor the parser's complaint: either may hold a password.
func parseURL(url string) (*pgconn.Config, error) {
	if strings.TrimSpace(url) == "" {
		return nil, errors.New("url is empty: give one such as postgres://user:password@host:5432/database")
	}
	config, err := pgconn.ParseConfig(url)
	// An @ past the user part means that an unescaped password was split across the other parts.
	if err != nil || strings.Contains(config.Host, "@") ||
		strings.Contains(config.Database, "@") && strings.Contains(url, "://") && !strings.Contains(url, "%40") {
		return nil, errors.New("url is not a valid PostgreSQL address: write postgres://user:password@host:5432/database, " +
			"with characters such as @ / ? % in the password percent-encoded, and check its options and the files that they name")
	}
	return config, nil
}

// setsTimeZone finds the setting as a parameter or inside options. PGTZ, which the driver also reads, does not count.
var setsTimeZone = regexp.MustCompile(`(?i)timezone\s*(=|%3d)`)

func connect(ctx context.Context, url string) (conn, error) {
	config, err := parseURL(url)
	if err != nil {
		return conn{}, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	// These are the start-up parameters that poolers carry from one server connection to the next.
	params := config.RuntimeParams
	params["application_name"] = cmp.Or(params["application_name"], "batchd")
	params["client_encoding"] = "UTF8"
	params["datestyle"] = "ISO, YMD"
	if !setsTimeZone.MatchString(url) {
		params["timezone"] = "UTC"
	}
	pg, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return conn{}, classifyConnect(err)
	}
	return conn{pg}, nil
}

// open connects and hands the connection to build, closing it if that fails.
func open[T any](ctx context.Context, url string, build func(conn) (T, error)) (built T, err error) {
	c, err := connect(ctx, url)
	if err != nil {
		return built, err
	}
	if built, err = build(c); err != nil {
		c.close()
	}
	return built, blameNoItem(err)
}

// close ends the session, which rolls back whatever it has not committed.
func (c conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = c.Close(ctx) // A connection that is already broken needs no goodbye.
}

// run sends statements in one round trip, and returns the rows of the last.
func (c conn) run(ctx context.Context, statements ...string) ([][][]byte, error) {
	results, err := c.Exec(ctx, script(statements)).ReadAll()
	if err != nil {
		return nil, classify(err)
	}
	return results[len(results)-1].Rows, nil
}

func script(statements []string) string { return strings.Join(statements, ";\n") }

// queue adds statements that have no parameters to a batch.
func queue(batch *pgconn.Batch, statements []string) {
	for _, statement := range statements {
		batch.ExecParams(statement, nil, nil, nil, nil)
	}
}

// exactOutput makes values print in full and in one style, whatever the server's defaults.
const exactOutput = `select set_config('extra_float_digits', '3', true), set_config('bytea_output', 'hex', true),
	set_config('intervalstyle', 'postgres', true)`

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func quoteText(text string) string {
	return "E'" + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), "'", "''") + "'"
}

// list joins what format makes of each element with commas.
func list[T any](elements []T, format func(T) string) string {
	parts := make([]string, len(elements))
	for i, element := range elements {
		parts[i] = format(element)
	}
	return strings.Join(parts, ", ")
}

func isTrue(cell []byte) bool { return string(cell) == "t" }
