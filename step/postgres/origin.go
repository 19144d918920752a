package postgres

import (
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// A layout holds the type of each column, or of its elements, so that a row kept as JSON gets back the
// kinds of values that JSON lacks.
type layout struct {
	Version int               `json:"version"`
	Types   map[string]uint32 `json:"types"`
}

const layoutVersion = 1

func layoutOf(columns []resultColumn) (json.RawMessage, error) {
	l := layout{Version: layoutVersion, Types: map[string]uint32{}}
	for _, c := range columns {
		t := c.dataType
		for t.element != nil {
			t = t.element
		}
		l.Types[c.name] = t.oid
	}
	return json.Marshal(l)
}

func (q *keyset) where(key string) string { return fmt.Sprintf("%s at key %.100s", q.name, key) }

func (q *keyset) origin(row item.Item) step.Origin {
	_, values, _ := row.Row()
	return step.Origin{
		Where:  q.where(list(q.key, func(place int) string { return values[place].String() })),
		Data:   row.AppendJSON(nil),
		Layout: q.layout,
	}
}

// Decode implements [step.Decoder]. It returns the row as it was when it was set aside.
func (Reader) Decode(origin step.Origin) (item.Item, error) {
	var l layout
	if err := json.Unmarshal(origin.Layout, &l); err != nil {
		return item.Item{}, fmt.Errorf("%s was not read from PostgreSQL: %w", origin.Where, err)
	}
	if l.Version > layoutVersion {
		return item.Item{}, fmt.Errorf("%s was kept in version %d and this batchd reads up to %d: upgrade batchd", origin.Where, l.Version, layoutVersion)
	}
	row, err := item.ParseJSON(origin.Data)
	if err != nil {
		return item.Item{}, step.Bad(err)
	}
	shape := &item.Shape{}
	var values []item.Value
	for name, value := range row.Fields() {
		shape.Names, values = append(shape.Names, name), append(values, restore(value, l.Types[name]))
	}
	return item.Row(shape, values, nil), nil
}

func restore(v item.Value, oid uint32) item.Value {
	switch {
	case v.Kind() == item.KindList && oid != pgtype.JSONOID && oid != pgtype.JSONBOID:
		var elements []item.Value
		for element := range v.Elements() {
			elements = append(elements, restore(element, oid))
		}
		return item.List(elements)
	case v.Kind() != item.KindText:
	case oid == pgtype.ByteaOID:
		if data, err := base64.StdEncoding.DecodeString(v.String()); err == nil {
			return item.Bytes(data)
		}
	case oid == pgtype.DateOID || oid == pgtype.TimestampOID || oid == pgtype.TimestamptzOID:
		v, _ = (&dataType{oid: oid}).parse(v.String()) // Text that is no time stays text.
	}
	return v
}
