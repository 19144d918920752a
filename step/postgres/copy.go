package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/batchd/batchd/step"
)

const (
	binaryHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	binaryTrailer = "\xff\xff"
)

// copyData is rows as COPY reads them.
type copyData struct {
	columns []*column
	binary  bool
	data    []byte
	// offsets holds where each row starts, and where the last ends.
	offsets []int32
}

func newCopyData(g *grid, rows int) *copyData {
	d := &copyData{columns: g.columns, offsets: make([]int32, rows+1)}
	d.data = make([]byte, 0, len(g.text)+6*len(g.cells))
	if d.binary = d.packRows(g); !d.binary {
		d.printRows(g)
	}
	return d
}

// packRows writes the binary format, unless some cell has to be left to the server's parser.
func (d *copyData) packRows(g *grid) bool {
	packers := make([]packer, len(g.columns))
	for place, col := range g.columns {
		if packers[place] = packerOf(col.dataType); packers[place] == nil {
			return false
		}
	}
	data := d.data
	for i := range len(d.offsets) - 1 {
		data = binary.BigEndian.AppendUint16(data, uint16(len(packers)))
		for place, c := range g.row(i) {
			data = append(data, 0xff, 0xff, 0xff, 0xff) // The length of a null.
			if c.length < 0 {
				continue
			}
			packed, ok := packers[place](data, g.bytes(c))
			if !ok {
				return false
			}
			binary.BigEndian.PutUint32(packed[len(data)-4:], uint32(len(packed)-len(data)))
			data = packed
		}
		d.offsets[i+1] = int32(len(data))
	}
	d.data = data
	return true
}

func (d *copyData) printRows(g *grid) {
	for i := range len(d.offsets) - 1 {
		for place, c := range g.row(i) {
			if place > 0 {
				d.data = append(d.data, '\t')
			}
			if c.length < 0 {
				d.data = append(d.data, `\N`...)
			} else {
				d.data = appendEscaped(d.data, g.bytes(c))
			}
		}
		d.data = append(d.data, '\n')
		d.offsets[i+1] = int32(len(d.data))
	}
}

func appendEscaped(dst, text []byte) []byte {
	const special, letters = "\\\t\n\r", `\tnr`
	start := 0
	for i, b := range text {
		if b > '\r' && b != '\\' {
			continue
		}
		if which := strings.IndexByte(special, b); which >= 0 {
			dst, start = append(append(dst, text[start:i]...), '\\', letters[which]), i+1
		}
	}
	return append(dst, text[start:]...)
}

// send copies rows from to to into the table, in one round trip with the statements around it.
func (d *copyData) send(ctx context.Context, c conn, t *table, from, to int, around bracket) error {
	statement := fmt.Sprintf("copy %s (%s) from stdin", t.name, list(d.columns, quoted))
	var rows io.Reader = bytes.NewReader(d.data[d.offsets[from]:d.offsets[to]])
	if d.binary {
		statement += " (format binary)"
		rows = io.MultiReader(strings.NewReader(binaryHeader), rows, strings.NewReader(binaryTrailer))
	}
	_, err := c.CopyFrom(ctx, rows, script(append(append(around.before, statement), around.after...)))
	return blameLine(classify(err), t, from)
}

var lineAndColumn = regexp.MustCompile(`^, \D+(\d+)(?:, (column [^:\n]+))?`)

// blameLine pins an error of COPY on the row that the server names.
func blameLine(err error, t *table, first int) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	place, inCopy := strings.CutPrefix(pgErr.Where, "COPY "+t.bare)
	if !inCopy { // A trigger's context may come first.
		_, place, _ = strings.Cut(pgErr.Where, "\nCOPY "+t.bare)
	}
	match := lineAndColumn.FindStringSubmatch(place)
	// Rows are stored in groups, and one that is too large is reported at the last line of its group.
	if match == nil || pgErr.Code == "54000" {
		return err
	}
	line, _ := strconv.Atoi(match[1])
	if column := match[2]; column != "" && (isBad(err) || pgErr.Code == "42601") { // Some types call bad input a syntax error.
		return step.BadAt(first+line-1, fmt.Errorf("%s: %w", column, serverError{PgError: pgErr}))
	}
	return blame(first+line-1, err)
}
