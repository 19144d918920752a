package eval

import (
	"cmp"
	"encoding/base64"
	"encoding/csv"
	"strings"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"

	"github.com/batchd/batchd/item"
)

var castFunctions = map[string]function{
	"string": takes(func(args []item.Value) (item.Value, error) { return item.Text(args[0].String()), nil }, anyType),
	"bytes":  takes(func(args []item.Value) (item.Value, error) { return item.Bytes(args[0].AppendText(nil)), nil }, anyType),
	"number": takes(first, asNumber),
	"float":  takes(first, asNumber),
	"int":    takes(rounder(apd.RoundDown), asNumber),
	"bool":   takes(first, asBool),
	"type":   takes(func(args []item.Value) (item.Value, error) { return item.Text(typeName(args[0])), nil }, anyOrNull),
	"toJSON": takes(func(args []item.Value) (item.Value, error) {
		return item.Text(string(args[0].AppendJSON(nil))), nil
	}, anyOrNull),
	"fromJSON": takes(fromJSON, textType),
	"fromCSV":  takes(fromCSV, textType, listType, textType).lastOptional(),
	"toBase64": takes(func(args []item.Value) (item.Value, error) {
		return item.Text(base64.StdEncoding.EncodeToString(args[0].AppendText(nil))), nil
	}, textType),
	"fromBase64": takes(fromBase64, textType),
	"nullIf": takes(func(args []item.Value) (item.Value, error) {
		same, err := equal(args[0], args[1])
		return valueIf(!same, args[0]), err
	}, anyType, anyOrNull),
}

var numberFunctions = map[string]function{
	"round": takes(rounder(apd.RoundHalfUp), numberType, wholeType).lastOptional(),
	"floor": takes(rounder(apd.RoundFloor), numberType),
	"ceil":  takes(rounder(apd.RoundCeiling), numberType),
	"abs": takes(func(args []item.Value) (item.Value, error) {
		return item.Number(strings.TrimPrefix(args[0].String(), "-"))
	}, numberType),
	"min": takes(extreme(-1), anyOrNull).repeating(),
	"max": takes(extreme(1), anyOrNull).repeating(),
}

func first(args []item.Value) (item.Value, error) { return args[0], nil }

func rounder(mode apd.Rounder) operation {
	return func(args []item.Value) (item.Value, error) { return rounded(args[0], whole(optional(args, 1)), mode) }
}

// isBlank reports whether v is text with nothing in it, which a cast reads as null, like an empty cell.
func isBlank(v item.Value) bool { return isText(v) && strings.TrimSpace(v.String()) == "" }

func asNumber(v item.Value) (item.Value, error) {
	switch {
	case v.Kind() == item.KindNumber:
		return v, nil
	case isBlank(v):
		return item.Value{}, nil
	case isText(v):
		if n, err := item.Number(strings.TrimSpace(v.String())); err == nil {
			return n, nil
		}
	}
	return v, refuse("%s is not a number", v)
}

func asBool(v item.Value) (item.Value, error) {
	switch strings.ToLower(strings.TrimSpace(v.String())) {
	case "":
		return item.Value{}, nil
	case "true", "t", "yes", "y", "1":
		return item.Bool(true), nil
	case "false", "f", "no", "n", "0":
		return item.Bool(false), nil
	}
	return v, refuse("%s is neither true nor false", v)
}

func fromJSON(args []item.Value) (item.Value, error) {
	if isBlank(args[0]) {
		return item.Value{}, nil
	}
	v, err := item.ParseJSON(args[0].AppendText(nil))
	if err != nil {
		return v, refuse("%s is not JSON, or is too large or too deeply nested", args[0])
	}
	return v, nil
}

// fromCSV reads one row, given the names of its columns and perhaps its separator.
func fromCSV(args []item.Value) (item.Value, error) {
	separator := []rune(cmp.Or(optional(args, 2).String(), ","))
	if len(separator) != 1 {
		return item.Value{}, refuse("the separator %s is not one character", args[2])
	}
	reader := csv.NewReader(strings.NewReader(args[0].String()))
	reader.Comma = separator[0]
	rows, err := reader.ReadAll()
	if err != nil || len(rows) != 1 {
		return item.Value{}, refuse("%s is not one row of CSV", args[0])
	}
	shape := &item.Shape{Untyped: true}
	for name := range args[1].Elements() {
		shape.Names = append(shape.Names, name.String())
	}
	cells := rows[0]
	if len(cells) < len(shape.Names) || strings.Join(cells[len(shape.Names):], "") != "" {
		return item.Value{}, refuse("%s does not have a cell for each of the columns %s", args[0], args[1])
	}
	values := make([]item.Value, len(shape.Names))
	for i := range values {
		values[i] = item.Text(cells[i])
	}
	return item.Object(shape, values), nil
}

func fromBase64(args []item.Value) (item.Value, error) {
	decoded, err := base64.StdEncoding.DecodeString(args[0].String())
	if err != nil {
		return item.Value{}, refuse("%s is not base64", args[0])
	}
	if utf8.Valid(decoded) {
		return item.Text(string(decoded)), nil
	}
	return item.Bytes(decoded), nil
}

// extreme finds the least or greatest of its arguments and of their elements, leaving out nulls.
func extreme(sign int) operation {
	return func(args []item.Value) (best item.Value, err error) {
		for _, v := range appendFlat(nil, args) {
			order := sign
			if !isNull(v) && !isNull(best) {
				if order, err = compare(v, best); err != nil {
					return best, err
				}
			}
			if !isNull(v) && order == sign {
				best = v
			}
		}
		return best, nil
	}
}
