package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

const (
	firstPageRows = 20_000
	// slowStart is the wait for a page's first row that shows the server sorting the whole result. Pages
	// then grow, or a key with no index would take time in the square of the rows.
	slowStart    = 50 * time.Millisecond
	mostPageRows = 1 << 30
	// slabValues is how many values are allocated at a time.
	slabValues = 4096
)

// A pager streams each page from the connection, so a page may span batches and is never held whole.
//
// A row is released only once the next is known to have another key. So the last row of a page is read
// again as the first of the next, and no position ever falls between two rows with one key.
type pager struct {
	conn
	*keyset
	session  context.Context
	args     [][]byte
	at       position
	pageRows int

	results *pgconn.MultiResultReader
	rows    *pgconn.ResultReader
	// left is the number of rows that the page may still have.
	left int
	held heldRow
	slab []item.Value
}

// A heldRow is a row that waits for the next to be seen.
type heldRow struct {
	present bool
	values  []item.Value
	size    int
	err     error
	// key ends in the row's rank if it has one.
	key [][]byte
}

func (p *pager) Read(ctx context.Context, limit step.Limit) (step.Batch[item.Item], error) {
	// A page outlives the call that starts it, so it cannot run under that call's context.
	defer context.AfterFunc(ctx, func() { _ = p.Conn().SetDeadline(time.Now()) })()
	batch := step.Batch[item.Item]{Items: make([]item.Item, 0, min(limit.Items, firstPageRows))}
	for !batch.Last && !limit.Reached(len(batch.Items), len(batch.Bad), batch.Bytes) {
		if err := p.advance(&batch); err != nil {
			if ctx.Err() != nil {
				return batch, ctx.Err()
			}
			return batch, blameNoItem(err)
		}
	}
	items := batch.Items
	batch.Origin = func(i int) step.Origin { return p.origin(items[i]) }
	if p.at.After != nil {
		batch.Progress.At = p.where(list(p.at.After, func(cell []byte) string { return string(cell) }))
	}
	var err error
	batch.End, err = json.Marshal(p.at)
	return batch, err
}

// advance reads one row, or the end of a page, and releases the row that was held.
func (p *pager) advance(batch *step.Batch[item.Item]) error {
	if !p.nextRow() {
		err := p.results.Close()
		if p.results = nil; err != nil {
			return classify(err)
		}
		if batch.Last = p.left > 0; batch.Last {
			p.release(batch)
		}
		p.held.present = false
		return nil
	}
	cells := p.rows.Values()
	if err := p.checkKey(cells); err != nil {
		return err
	}
	p.release(batch)
	p.hold(cells)
	return nil
}

func (p *pager) nextRow() bool {
	if p.results == nil {
		return p.startPage()
	}
	return p.rows.NextRow()
}

// startPage asks for the rows after the position, in a transaction that ends with no further round trip.
func (p *pager) startPage() bool {
	before := []string{"begin read only", exactOutput}
	batch := &pgconn.Batch{}
	queue(batch, before)
	batch.ExecParams(p.page(p.pageRows, p.at.After != nil), slices.Concat(p.args, p.at.After), nil, nil, nil)
	queue(batch, []string{"commit"})

	began := time.Now()
	p.results, p.left = p.ExecBatch(p.session, batch), p.pageRows
	for range before {
		if !p.results.NextResult() {
			return false
		}
		_, _ = p.results.ResultReader().Close() // Closing the results reports its error.
	}
	if !p.results.NextResult() {
		return false
	}
	p.rows = p.results.ResultReader()
	found := p.rows.NextRow()
	if time.Since(began) > slowStart {
		p.pageRows = min(p.pageRows, mostPageRows/8) * 8
	}
	return found
}

func (p *pager) checkKey(cells [][]byte) error {
	if p.trusted {
		return nil
	}
	same := p.held.present
	for i, place := range p.key {
		if cells[place] == nil {
			return p.errNullKey()
		}
		same = same && bytes.Equal(cells[place], p.held.key[i])
	}
	if ranked := len(cells) > len(p.columns); same || ranked && p.held.present && bytes.Equal(cells[len(p.columns)], p.held.key[len(p.key)]) {
		return fmt.Errorf("key (%s) is not unique: %s has more than one row with %s; add a column to key that tells them apart",
			p.keyColumns(), p.name, list(p.key, func(place int) string { return fmt.Sprintf("%.60s", cells[place]) }))
	}
	return nil
}

func (p *pager) hold(cells [][]byte) {
	width := len(p.columns)
	if len(p.slab) < width {
		p.slab = make([]item.Value, max(width, slabValues))
	}
	h := &p.held
	h.present, h.values, p.slab = true, p.slab[:width:width], p.slab[width:]
	h.size, h.err = parseRow(h.values, p.columns, cells)

	var few [4][]byte
	key := few[:0]
	for _, place := range p.key {
		key = append(key, cells[place])
	}
	h.key = cloneCells(h.key, append(key, cells[width:]...))
	p.left--
}

func (p *pager) release(batch *step.Batch[item.Item]) {
	h := &p.held
	if !h.present {
		return
	}
	row := item.Row(p.shape, h.values, nil)
	if h.err != nil {
		batch.Bad = append(batch.Bad, step.Skipped{Origin: p.origin(row), Err: step.Bad(h.err)})
	} else {
		batch.Items = append(batch.Items, row)
	}
	batch.Bytes += h.size
	p.at.After = cloneCells(p.at.After, h.key[:len(p.key)])
}

func (p *pager) Close() error {
	p.close()
	return nil
}
