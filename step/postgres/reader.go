package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
)

// A Reader reads the rows of a table or a query in the order of a unique key, a page at a time, and
// resumes after the last key that was committed.
type Reader struct {
	URL   string      `yaml:"url" as:"url" required:"true" doc:"The database, as postgres://user:password@host:5432/database."`
	Table string      `yaml:"table" as:"sql" doc:"The table or view to read, as name or schema.name."`
	Query string      `yaml:"query" as:"sql" doc:"A SELECT, in place of table. It needs no ORDER BY: rows come in the order of key."`
	Args  []eval.Expr `yaml:"args" doc:"The values of $1, $2 and so on in query. A restart keeps those that the step began with."`
	Key   []string    `yaml:"key" default:"the table's primary key" doc:"The columns to page by. Together they must be unique and never null, and should have an index."`
}

// Validate checks the settings against each other.
func (r Reader) Validate() error {
	switch {
	case (r.Table == "") == (r.Query == ""):
		return errors.New("give either table or query")
	case r.Query != "" && len(r.Key) == 0:
		return errors.New("query needs key: the columns of its result that identify a row, by which reading resumes")
	case r.Table != "" && len(r.Args) > 0:
		return errors.New("args go with query")
	}
	return nil
}

const positionVersion = 1

// A position holds values as the server's own text, which it reads back exactly.
type position struct {
	Version int `json:"version"`
	// Of is a digest of the settings that give the rest its meaning.
	Of    string   `json:"of"`
	After [][]byte `json:"after"`
}

// resume returns the position to go on from.
func (r Reader) resume(x *step.Execution, from step.Position) (position, error) {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", r.Table, strings.Fields(r.Query), r.Args, r.Key))
	start := position{Version: positionVersion, Of: fmt.Sprintf("%x", digest[:8])}
	if len(from) == 0 {
		return start, nil
	}
	var at position
	if err := json.Unmarshal(from, &at); err != nil || at.Of != start.Of && at.Version <= positionVersion {
		return at, fmt.Errorf("the step's table, query, args or key changed since it began, so going on could lose or repeat rows: "+
			"change them back, or run `batchd abandon %s` and start again", x.JobName)
	}
	if at.Version > positionVersion {
		return at, fmt.Errorf("the step's position has version %d and this batchd reads up to %d: upgrade batchd", at.Version, positionVersion)
	}
	return at, nil
}

// Open implements [step.Source].
func (r Reader) Open(ctx context.Context, x *step.Execution, from step.Checkpoint) (step.Reader[item.Item], error) {
	if err := r.Validate(); err != nil {
		return nil, err
	}
	at, err := r.resume(x, from.Position)
	if err != nil {
		return nil, err
	}
	return open(ctx, r.URL, func(c conn) (step.Reader[item.Item], error) {
		q, err := r.prepare(ctx, c)
		if err != nil {
			return nil, err
		}
		args, err := r.settleArgs(x, q, at.After != nil)
		if err != nil {
			return nil, err
		}
		return &pager{conn: c, session: ctx, keyset: q, args: args, at: at, pageRows: firstPageRows}, q.refuseNullKeys(ctx, c, args)
	})
}

// argsKey holds the args that the step began with. They may be secrets, which are concealed in a context
// and not in a position.
const argsKey step.Key[[]*string] = "postgres_args"

func (r Reader) settleArgs(x *step.Execution, q *keyset, begun bool) ([][]byte, error) {
	texts, settled := argsKey.Get(x.Context)
	if settled && begun {
		args := make([][]byte, len(texts))
		for i, text := range texts {
			if text != nil {
				args[i] = []byte(*text)
			}
		}
		return args, nil
	}
	args, err := q.bindOnce(x, r.Args)
	if err != nil || len(args) == 0 && !settled {
		return nil, err
	}
	texts = make([]*string, len(args))
	for i, arg := range args {
		if arg != nil {
			texts[i] = new(string(arg))
		}
	}
	return args, argsKey.Set(x.Context, texts)
}

// A keyset is a query, and the key to page it by.
type keyset struct {
	signature
	name  string // For people.
	query string
	shape *item.Shape
	// layout is the [step.Origin.Layout] of its rows.
	layout json.RawMessage
	key    []int
	// trusted says that the key is a primary key, and so unique and never null.
	trusted bool
}

func (r Reader) prepare(ctx context.Context, c conn) (_ *keyset, err error) {
	q := &keyset{name: "the query", query: strings.TrimRight(r.Query, "; \t\r\n")}
	key := r.Key
	if r.Table != "" {
		t, err := c.lookUpTable(ctx, r.Table)
		if err != nil {
			return nil, err
		}
		columns, err := t.keyOf(r.Key)
		if err != nil {
			return nil, err
		}
		q.name, q.query, q.trusted, key = t.name, "select "+list(t.columns, quoted)+" from "+t.name, slices.Equal(columns, t.primary) && !t.isInherited, nil
		for _, column := range columns {
			key = append(key, column.name)
		}
	}
	if q.signature, err = c.describe(ctx, q.query, len(r.Args)); err != nil {
		return nil, err
	}
	if q.shape, err = shapeOf(q.columns); err != nil {
		return nil, err
	}
	if q.key, err = findNames("key", key, q.name, q.shape.Names); err != nil {
		return nil, err
	}
	q.layout, err = layoutOf(q.columns)
	return q, err
}

func (q *keyset) keyColumns() string {
	return list(q.key, func(place int) string { return quoteName(q.columns[place].name) })
}

// from puts the query on lines of its own, since it may end in a comment.
func (q *keyset) from() string { return "from (\n" + q.query + "\n) batchd_rows" }

// refuseNullKeys looks for the rows that no page would hold, since null is neither before nor after a key.
func (q *keyset) refuseNullKeys(ctx context.Context, c conn, args [][]byte) error {
	if q.trusted {
		return nil
	}
	sql := fmt.Sprintf("select %s where not (row(%s) is not null) limit 1", q.from(), q.keyColumns())
	result := c.ExecParams(ctx, sql, args, nil, nil, nil).Read()
	if result.CommandTag.RowsAffected() > 0 {
		return q.errNullKey()
	}
	return classify(result.Err)
}

func (q *keyset) errNullKey() error {
	return fmt.Errorf("key (%s) is null in a row of %s: choose a key that is never null, or leave such rows out in query", q.keyColumns(), q.name)
}

// ranked reports whether it takes the server to tell that two rows have the same key. Each row of a page
// then ends in its rank.
func (q *keyset) ranked() bool {
	return !q.trusted && slices.ContainsFunc(q.key, func(place int) bool { return !q.columns[place].spelledOneWay() })
}

// page returns the statement for some rows, after a key that follows the args if it has one.
func (q *keyset) page(rows int, afterKey bool) string {
	rank, where := "", ""
	if q.ranked() {
		rank = fmt.Sprintf(", rank() over (order by %s) as batchd_rank", q.keyColumns())
	}
	if afterKey {
		n := len(q.params)
		where = fmt.Sprintf("where (%s) > (%s)", q.keyColumns(), list(q.key, func(place int) string {
			n++
			return fmt.Sprintf("$%d::%s", n, q.columns[place].dataType.name)
		}))
	}
	columns := list(q.shape.Names, quoteName)
	return fmt.Sprintf("select %s%s %s %s order by %s limit %d", columns, rank, q.from(), where, q.keyColumns(), rows)
}
