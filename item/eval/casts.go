package eval

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"

	"github.com/batchd/batchd/item"
)

var castFunctions = map[string]function{
	"string": takes(func(args []item.Value) (item.Value, error) { return item.Text(args[0].String()), nil }, anyType),
	"number": takes(first, asNumber),
	"float":  takes(first, asNumber),
	"int":    takes(rounder(apd.RoundDown), asNumber),
	"bool":   takes(first, asBool),
	"type":   takes(func(args []item.Value) (item.Value, error) { return item.Text(typeName(args[0])), nil }, anyOrNull),
	"toJSON": takes(func(args []item.Value) (item.Value, error) {
		return item.Text(string(args[0].AppendJSON(nil))), nil
	}, anyOrNull),
	"fromJSON": takes(fromJSON, textType),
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
