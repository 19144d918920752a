package item_test

import (
	"bytes"
	"encoding/json"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/batchd/batchd/item"
)

func decode(t *testing.T, data []byte) (v any) {
	t.Helper()
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		t.Fatalf("%q: %v", data, err)
	}
	return v
}

// native converts a value to what encoding/json would decode.
func native(t *testing.T, v item.Value) any {
	switch v.Kind() {
	case item.KindBool:
		return v.Bool()
	case item.KindNumber:
		return json.Number(v.String())
	case item.KindText:
		return v.String()
	case item.KindList:
		list := []any{}
		for element := range v.Elements() {
			list = append(list, native(t, element))
		}
		return list
	case item.KindObject:
		object := map[string]any{}
		for name, member := range v.Fields() {
			_, repeated := object[name]
			if direct, ok := v.Field(name); repeated || !ok || direct.String() != member.String() {
				t.Fatalf("Fields and Field disagree on %q in %s", name, v)
			}
			object[name] = native(t, member)
		}
		return object
	}
	return nil
}

func agreesWithEncodingJSON(t *testing.T, data []byte) {
	it, err := item.FromJSON(data, nil)
	if err != nil && strings.Contains(err.Error(), "deeper than the limit") {
		return
	}
	if valid := json.Valid(data) && utf8.Valid(data); valid != (err == nil) {
		t.Fatalf("%q: valid is %v, but the error is %v", data, valid, err)
	}
	if err != nil {
		return
	}
	want := decode(t, data)
	if got := native(t, it.Value()); !reflect.DeepEqual(got, want) {
		t.Fatalf("%q: read %#v, want %#v", data, got, want)
	}
	for _, line := range [][]byte{it.AppendJSON(nil), it.Value().AppendJSON(nil)} {
		if bytes.ContainsAny(line, "\r\n") || !reflect.DeepEqual(decode(t, line), want) {
			t.Fatalf("%q was written as %q", data, line)
		}
	}
	selectsAsDecoded(t, it, want)
}

func selectsAsDecoded(t *testing.T, it item.Item, decoded any) {
	var selector item.Selector
	paths := [][]string{{"a"}, {"a", "a"}, {"a", "b", "a"}, {"b", ""}, {"이름"}}
	for _, path := range paths {
		selector.Add(path...)
	}
	s := selector.NewSelection()
	s.Read(it)
	for _, path := range paths {
		want, found := decoded, false
		for _, name := range path {
			object, _ := want.(map[string]any)
			want, found = object[name]
		}
		if slot := selector.Add(path...); s.Found[slot] != found || !reflect.DeepEqual(native(t, s.Values[slot]), want) {
			t.Fatalf("%s: %q is %v, want %v", it.Value(), path, s.Values[slot], want)
		}
	}
}

func randomJSON(r *rand.Rand, depth int) string {
	pick := func(options ...string) string { return options[r.IntN(len(options))] }
	space := func() string { return pick("", "", "", " ", "\n", "\r\n\t") }
	entries := make([]string, r.IntN(5))
	switch kind := r.IntN(6); {
	case kind < 3 && depth > 0:
		for i := range entries {
			name := pick(`"a"`, `"a"`, `"b"`, `"\u0061"`, `""`, `"이름"`, `"a longer name"`)
			entries[i] = space() + name + space() + ":" + randomJSON(r, depth-1)
		}
		return space() + "{" + strings.Join(entries, ",") + space() + "}" + space()
	case kind == 3 && depth > 0:
		for i := range entries {
			entries[i] = randomJSON(r, depth-1)
		}
		return "[" + space() + strings.Join(entries, ",") + "]"
	case r.IntN(2) == 0:
		for i := range entries {
			entries[i] = pick("x", "eight ch", `\"`, `\\`, `\/`, `\n`, `\u00E9`, `\ud83d`, `\ude00`, "한글", "😀", "}", "]", ",", "#", "\x7f")
		}
		return space() + `"` + strings.Join(entries, "") + `"` + space()
	}
	return space() + pick("0", "-0", "1.10", "9007199254740993", "-1E+9", "1e999999999", "true", "false", "null") + space()
}

func TestRandomDocumentsAgreeWithEncodingJSON(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		data := []byte(randomJSON(r, 4))
		agreesWithEncodingJSON(t, data)
		agreesWithEncodingJSON(t, data[:r.IntN(len(data))])
		data[r.IntN(len(data))] = byte(r.IntN(256))
		agreesWithEncodingJSON(t, data)
	}
}

func FuzzFromJSON(f *testing.F) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		f.Add([]byte(randomJSON(r, 3)))
	}
	f.Fuzz(agreesWithEncodingJSON)
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"", "plain text of some length", "\"\\\b\f\n\r\t\x00\x1f\x7f", "서울 😀\uFFFD", "cut \xec\x84"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		quoted := item.Text(s).AppendJSON(nil)
		if got := decode(t, quoted); got != string([]rune(s)) || !utf8.Valid(quoted) {
			t.Fatalf("%q was written as %q", s, quoted)
		}
	})
}

func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"0", "-0.050", "+.5", "007.", "1e3", "9223372036854775807", "9223372036854775808",
		"-9223372036854775808", "18446744073709551617", "0.0000000000000000001"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, digits string) {
		v, err := item.Number(digits)
		if err != nil {
			return
		}
		if !json.Valid(v.AppendJSON(nil)) {
			t.Fatalf("%q became %q", digits, v)
		}
		if coefficient, scale, ok := v.Decimal(); ok {
			want, _ := new(big.Rat).SetString(digits)
			if got, _ := new(big.Rat).SetString(item.Decimal(coefficient, scale).String()); got.Cmp(want) != 0 {
				t.Fatalf("%q is %d at scale %d", digits, coefficient, scale)
			}
		}
	})
}
