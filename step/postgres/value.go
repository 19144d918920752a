package postgres

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/batchd/batchd/item"
)

// A resultColumn is a column of a query's result.
type resultColumn struct {
	*dataType
	name string
}

func (c conn) resultColumns(ctx context.Context, fields []pgconn.FieldDescription) ([]resultColumn, error) {
	columns, refs := make([]resultColumn, len(fields)), make([]typeRef, len(fields))
	for i, field := range fields {
		columns[i].name, refs[i] = field.Name, typeRef{field.DataTypeOID, field.TypeModifier}
	}
	types, err := c.lookUpTypes(ctx, refs)
	for i, t := range types {
		columns[i].dataType = t
	}
	return columns, err
}

// shapeOf refuses columns of one name, since a row could keep only one of them.
func shapeOf(columns []resultColumn) (*item.Shape, error) {
	shape := &item.Shape{}
	for _, c := range columns {
		if slices.Contains(shape.Names, c.name) {
			return nil, fmt.Errorf("the query returns two columns named %q: rename one with AS", c.name)
		}
		shape.Names = append(shape.Names, c.name)
	}
	return shape, nil
}

// parseRow fills values from cells, whose text it copies in one piece.
func parseRow(values []item.Value, columns []resultColumn, cells [][]byte) (size int, err error) {
	cells = cells[:len(columns)]
	for _, cell := range cells {
		size += len(cell)
	}
	var joined strings.Builder
	joined.Grow(size)
	for i, cell := range cells {
		if cell == nil {
			continue
		}
		joined.Write(cell)
		value, parseErr := columns[i].parse(joined.String()[joined.Len()-len(cell):])
		if values[i] = value; parseErr != nil && err == nil {
			err = fmt.Errorf("column %s: %w", columns[i].name, parseErr)
		}
	}
	return size, err
}

// parse reads a value as the server prints it. What no other kind can hold, such as NaN, infinity or a
// year BC, stays text; so does a value that it returns with an error.
func (t *dataType) parse(text string) (item.Value, error) {
	switch t.oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID:
		if number, err := item.Number(text); err == nil {
			return number, nil
		}
	case pgtype.BoolOID:
		return item.Bool(text == "t"), nil
	case pgtype.DateOID:
		if day, _, ok := parseISO(text); ok {
			return item.Date(day), nil
		}
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		if moment, _, ok := parseISO(text); ok {
			return item.Time(moment.UTC()), nil
		}
	case pgtype.ByteaOID:
		data, err := hex.DecodeString(strings.TrimPrefix(text, `\x`))
		return orText(item.Bytes(data), text, err)
	case pgtype.JSONOID, pgtype.JSONBOID:
		document, err := item.ParseJSON([]byte(text))
		if document.Kind() == item.KindNull {
			document = item.JSONNull()
		}
		return orText(document, text, err)
	}
	if t.element != nil && t.element.delimiter == ',' {
		elements, err := t.parseArray(text)
		return orText(elements, text, err)
	}
	return item.Text(text), nil
}

func orText(v item.Value, text string, err error) (item.Value, error) {
	if err != nil {
		return item.Text(text), err
	}
	return v, nil
}

func (t *dataType) parseArray(text string) (item.Value, error) {
	var array pgtype.Array[pgtype.Text]
	err := t.arrays.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, []byte(text), &array)
	values := make([]item.Value, len(array.Elements))
	for i, element := range array.Elements {
		if element.Valid && err == nil {
			values[i], err = t.element.parse(element.String)
		}
	}
	for depth := len(array.Dims) - 1; depth > 0; depth-- {
		var lists []item.Value
		for inner := range slices.Chunk(values, int(array.Dims[depth].Length)) {
			lists = append(lists, item.List(inner))
		}
		values = lists
	}
	return item.List(values), err
}
