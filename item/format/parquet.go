package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/batchd/batchd/item"
)

// A Parquet file needs its schema before its first row, and the first items do not tell it: 2 may be
// followed by 2.5. So a record is an interim form, and the file is made in two passes over the records.
//
// A record is a length, and for each value that is not null its column, its cellKind, a length and its
// text. Lengths take four bytes and columns two, little-endian.
const (
	lengthBytes = 4
	cellHead    = 2 + 1 + lengthBytes

	// A row group is held in memory, and ends after this many bytes of records or this many values.
	rowGroupBytes  = 32 << 20
	rowGroupValues = 8 << 20
	batchValues    = 4096
)

var errDamagedRecord = errors.New("the rows held for a Parquet file are damaged")

func (e *Encoder) appendParquetRecord(dst []byte, it item.Item) ([]byte, error) {
	cells, err := e.columns.arrange(it)
	if errors.Is(err, ErrNewField) {
		e.columns.learn(it)
		cells, err = e.columns.arrange(it)
	}
	if err != nil {
		return dst, err
	}
	record := len(dst)
	dst = append(dst, 0, 0, 0, 0)
	for column, cell := range cells {
		if cell.Kind() == item.KindNull {
			continue
		}
		dst = append(binary.LittleEndian.AppendUint16(dst, uint16(column)), byte(cellKindOf(cell)), 0, 0, 0, 0)
		text := len(dst)
		dst = cell.AppendText(dst)
		binary.LittleEndian.PutUint32(dst[text-lengthBytes:], uint32(len(dst)-text))
	}
	binary.LittleEndian.PutUint32(dst[record:], uint32(len(dst)-record-lengthBytes))
	return dst, nil
}

// cutSized splits off a length and that many bytes.
func cutSized(data []byte) (sized, rest []byte, whole bool) {
	if len(data) < lengthBytes {
		return nil, data, false
	}
	size := int(binary.LittleEndian.Uint32(data))
	if size > len(data)-lengthBytes {
		return nil, data, false
	}
	return data[lengthBytes:][:size], data[lengthBytes+size:], true
}

func eachCell(record []byte, columns int, visit func(column int, kind cellKind, text []byte)) error {
	for len(record) > 0 {
		if len(record) < cellHead {
			return errDamagedRecord
		}
		column := int(binary.LittleEndian.Uint16(record))
		text, rest, whole := cutSized(record[cellHead-lengthBytes:])
		if !whole || column >= columns {
			return errDamagedRecord
		}
		visit(column, cellKind(record[2]), text)
		record = rest
	}
	return nil
}

// A recordSplitter cuts what is written to it into records. They are valid until the next call of done.
type recordSplitter struct {
	each func(record []byte) error
	done func() error
	rest []byte
}

func (s *recordSplitter) Write(p []byte) (int, error) {
	data := p
	if len(s.rest) > 0 {
		s.rest = append(s.rest, p...)
		data = s.rest
	}
	for {
		record, rest, whole := cutSized(data)
		if !whole {
			break
		}
		if err := s.each(record); err != nil {
			return 0, err
		}
		data = rest
	}
	err := s.done()
	if len(data) != len(s.rest) {
		s.rest = append(s.rest[:0], data...)
	}
	return len(p), err
}

func (s *recordSplitter) split(records func(io.Writer) error) error {
	if err := records(s); err != nil {
		return err
	}
	if len(s.rest) > 0 {
		return errDamagedRecord
	}
	return nil
}

func (e *Encoder) writeParquet(w io.Writer, records func(io.Writer) error) error {
	names := e.Columns()
	if len(names) == 0 {
		names = []string{loneColumn} // Readers refuse a file with no columns.
	}
	types, err := e.findTypes(names, records)
	if err != nil {
		return err
	}
	rows := newParquetRows(w, names, types)
	if err := (&recordSplitter{each: rows.add, done: rows.write}).split(records); err != nil {
		return err
	}
	return rows.file.Close()
}

func (e *Encoder) findTypes(names []string, records func(io.Writer) error) ([]ParquetType, error) {
	types := make([]ParquetType, len(names))
	for i, name := range names {
		types[i] = e.style.Types[name]
	}
	admit := func(column int, kind cellKind, text []byte) { types[column].admit(kind, text) }
	each := func(record []byte) error { return eachCell(record, len(types), admit) }
	if err := (&recordSplitter{each: each, done: func() error { return nil }}).split(records); err != nil {
		return nil, err
	}
	for i, name := range names {
		if _, known := e.style.Types[name]; known || e.style.Types != nil && len(e.style.Types) < maxOutputColumns {
			e.style.Types[name] = types[i]
		}
	}
	return types, nil
}

// parquetRows gathers values by column, and hands them to the file in batches.
type parquetRows struct {
	file    *parquet.GenericWriter[any]
	convert []func(text []byte) parquet.Value
	batch   [][]parquet.Value
	rows    int
	// groupBytes and groupValues measure the row group so far.
	groupBytes, groupValues int
}

func newParquetRows(w io.Writer, names []string, types []ParquetType) *parquetRows {
	rows := &parquetRows{batch: make([][]parquet.Value, len(names))}
	root := orderedGroup{Group: parquet.Group{}}
	for i, name := range names {
		node, convert := types[i].column()
		root.Group[name] = parquet.Optional(node)
		root.fields = append(root.fields, parquet.Group{name: root.Group[name]}.Fields()...)
		rows.convert = append(rows.convert, convert)
	}
	rows.file = parquet.NewGenericWriter[any](w, parquet.NewSchema("item", root), parquet.Compression(&parquet.Snappy),
		parquet.DefaultEncoding(&parquet.Plain), parquet.DataPageVersion(1), parquet.PageBufferSize(64<<10))
	return rows
}

// An orderedGroup keeps the order of its columns, where a parquet.Group sorts them.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return slices.Clone(g.fields) }

func (p *parquetRows) add(record []byte) error {
	for column := range p.batch {
		p.batch[column] = append(p.batch[column], parquet.NullValue().Level(0, 0, column))
	}
	err := eachCell(record, len(p.batch), func(column int, _ cellKind, text []byte) {
		p.batch[column][p.rows] = p.convert[column](text).Level(0, 1, column)
	})
	p.rows, p.groupBytes, p.groupValues = p.rows+1, p.groupBytes+len(record), p.groupValues+len(p.batch)
	if err != nil || p.rows*len(p.batch) < batchValues && p.groupBytes < rowGroupBytes {
		return err
	}
	return p.write()
}

func (p *parquetRows) write() error {
	if p.rows == 0 {
		return nil
	}
	for i, column := range p.file.ColumnWriters() {
		if _, err := column.WriteRowValues(p.batch[i]); err != nil {
			return fmt.Errorf("write a Parquet column: %w", err)
		}
		p.batch[i] = p.batch[i][:0]
	}
	p.rows = 0
	if p.groupBytes < rowGroupBytes && p.groupValues < rowGroupValues {
		return nil
	}
	p.groupBytes, p.groupValues = 0, 0
	return p.file.Flush()
}
