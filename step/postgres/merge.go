package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// merge writes rows that COPY cannot, as statements that take each column as one array.
func (r *rules) merge(ctx context.Context, c conn, rows *chunk, from, to int, around bracket) error {
	batch := &pgconn.Batch{}
	queue(batch, around.before)
	last := ""
	for _, group := range r.groups(rows, from, to) {
		if len(group) == 0 {
			continue
		}
		in := newInput(rows.grid, group)
		statement := r.deleteStatement
		if !rows.deletes[group[0]] {
			statement = r.insertStatement
		}
		formats := []int16{pgtype.BinaryFormatCode}
		if sql := statement(in); sql == last {
			batch.ExecPrepared("", in.arrays, formats, nil)
		} else {
			batch.ExecParams(sql, in.arrays, slices.Repeat([]uint32{pgtype.TextArrayOID}, len(in.arrays)), formats, nil)
			last = sql
		}
	}
	queue(batch, around.after)
	return classify(c.ExecBatch(ctx, batch).Close())
}

// groups splits rows into the statements that keep their order per key. A group is all deletes or has
// none, and has no key twice.
func (r *rules) groups(rows *chunk, from, to int) [][]int {
	// Equal hashes of different keys cost a statement, and no more.
	var hash maphash.Hash
	var keyPlaces []int
	for _, col := range r.key {
		keyPlaces = append(keyPlaces, slices.Index(rows.columns, col))
	}
	ordered := r.mode == modeUpsert || slices.Contains(rows.deletes[from:to], true)
	var lastGroup map[uint64]int
	if ordered {
		lastGroup = make(map[uint64]int, to-from)
	}
	// Even groups delete and odd ones write.
	groups := make([][]int, 2)
	for i := from; i < to; i++ {
		group := 1
		if ordered {
			hash.Reset()
			for _, place := range keyPlaces {
				_, _ = hash.Write(rows.bytes(rows.row(i)[place]))
				_ = hash.WriteByte(0)
			}
			key := hash.Sum64()
			group = lastGroup[key]
			if !r.keyIsItsText {
				// Keys that look different may be equal, so no row passes another. If two are in one
				// statement, the server refuses it and the engine comes back with smaller ranges.
				group = max(group, len(groups)-1)
			}
			group += btoi(rows.deletes[i] != (group%2 == 0))
			lastGroup[key] = group + 1
		}
		for len(groups) <= group {
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], i)
	}
	return groups
}

func btoi(b bool) int {
	if b {
		return 1
	}
	return 0
}

// An input is the rows of one statement, as the relation "item".
type input struct {
	arrays  [][]byte
	selects []string
	// value and given hold the SQL of each column that any row has: its value, and if some rows lack it,
	// the test for the others.
	value, given map[*column]string
}

func newInput(g *grid, rows []int) *input {
	in := &input{value: map[*column]string{}, given: map[*column]string{}}
	cells := make([]cell, len(rows))
	for place, col := range g.columns {
		lacking := 0
		for i, row := range rows {
			cells[i] = g.row(row)[place]
			lacking += btoi(cells[i].length == absent)
		}
		if lacking == len(rows) {
			continue
		}
		in.value[col] = in.add(textArray(g, cells), col.dataType.name)
		if lacking > 0 {
			for i, c := range cells {
				cells[i] = cell{length: -int32(btoi(c.length == absent))} // Null or empty.
			}
			in.given[col] = in.add(textArray(g, cells), "text") + " is not null"
		}
	}
	return in
}

// add binds an array, and returns the SQL of its element in a row.
func (in *input) add(array []byte, typeName string) string {
	in.arrays = append(in.arrays, array)
	n := len(in.arrays)
	in.selects = append(in.selects, fmt.Sprintf("unnest($%d)::%s as c%d", n, typeName, n))
	return fmt.Sprintf("item.c%d", n)
}

func (in *input) relation() string { return "(select " + strings.Join(in.selects, ", ") + ") item" }

// textArray returns cells as a text[] in the binary format, which needs no escaping.
func textArray(g *grid, cells []cell) []byte {
	const dimensions, hasNulls, lowerBound = 1, 1, 1
	header := [...]uint32{dimensions, hasNulls, pgtype.TextOID, uint32(len(cells)), lowerBound}
	size := 4 * len(header)
	for _, c := range cells {
		size += 4 + int(max(c.length, 0))
	}
	array := make([]byte, 0, size)
	for _, field := range header {
		array = binary.BigEndian.AppendUint32(array, field)
	}
	for _, c := range cells {
		array = append(binary.BigEndian.AppendUint32(array, uint32(max(c.length, null))), g.bytes(c)...)
	}
	return array
}
