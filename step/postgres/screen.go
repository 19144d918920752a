package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// checksQuery finds the CHECK constraints of a table that some columns settle alone. A trigger or a user's
// function could make the verdict depend on the rows before. Each row has all of them and one of their columns.
const checksQuery = `with checks as (select conkey, pg_get_expr(conbin, conrelid) as test from pg_constraint c
		where conrelid = %[1]s and contype = 'c'
		and conkey <@ array(select attnum from pg_attribute where attrelid = conrelid and attname in (%[2]s))
		and not exists (select from pg_depend where (classid, objid) = (c.tableoid, c.oid) and refclassid = 'pg_proc'::regclass)
		and not exists (select from pg_trigger where not tgisinternal
			and (tgrelid = conrelid or tgrelid in (select relid from pg_partition_tree(conrelid)))))
	select (select string_agg(test, ' and ') from checks), attname from pg_attribute
	where attrelid = %[1]s and attnum in (select unnest(conkey) from checks)`

// screen adds the rows that break a CHECK to the chunk's refusals, and reports whether it found any. Left to
// the write, each would have the rows before it sent twice. It runs between transactions, and whatever it
// misses or fails on, the write meets too.
func (w *tableWriter) screen(ctx context.Context, rows *chunk) bool {
	var found []refusal
	for _, row := range w.suspects(ctx, rows) {
		// The server has the last word, and says what is wrong.
		err := rows.copyData.send(ctx, w.conn, w.rules.table, row, row+1, bracket{after: []string{"rollback"}})
		if codeOf(err) == codeCheckViolation && rows.firstRefusal(row, row+1) == nil {
			found = append(found, refusal{row, blame(row, err)})
		}
	}
	rows.refusals = append(rows.refusals, found...)
	slices.SortFunc(rows.refusals, func(a, b refusal) int { return cmp.Compare(a.row, b.row) })
	return len(found) > 0
}

// suspects has the server test only the columns that the constraints use.
func (w *tableWriter) suspects(ctx context.Context, rows *chunk) (suspects []int) {
	names := list(rows.columns, func(c *column) string { return quoteText(c.name) })
	checks, err := w.run(ctx, fmt.Sprintf(checksQuery, w.rules.table.oid, names))
	if err != nil || len(checks) == 0 {
		return nil
	}
	cells, partial := make([]cell, len(rows.deletes)), map[int]bool{}
	selects := []string{fmt.Sprintf("generate_series(0, %d) as batchd_row", len(cells)-1)}
	var arrays [][]byte
	for _, check := range checks {
		place := slices.IndexFunc(rows.columns, func(c *column) bool { return c.name == string(check[1]) })
		for i := range cells {
			if cells[i] = rows.row(i)[place]; cells[i].length == absent {
				partial[i] = true // In an upsert, the stored row has a say.
			}
		}
		col := rows.columns[place]
		arrays = append(arrays, textArray(rows.grid, cells))
		selects = append(selects, fmt.Sprintf("unnest($%d::text[])::%s as %s", len(arrays), col.dataType.name, col.quoted))
	}
	sql := fmt.Sprintf("select batchd_row from (select %s) item where not (%s)", strings.Join(selects, ", "), checks[0][0])
	for _, found := range w.ExecParams(ctx, sql, arrays, nil, []int16{pgtype.BinaryFormatCode}, nil).Read().Rows {
		if row, _ := strconv.Atoi(string(found[0])); !partial[row] {
			suspects = append(suspects, row)
		}
	}
	return suspects
}
