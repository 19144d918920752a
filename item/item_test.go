package item_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/batchd/batchd/item"
)

func parse(t testing.TB, doc string) item.Item {
	t.Helper()
	it, err := item.FromJSON([]byte(doc), nil)
	if err != nil {
		t.Fatalf("%s: %v", doc, err)
	}
	return it
}

func TestInvalidJSONSaysWhereAndWhy(t *testing.T) {
	for doc, want := range map[string]string{
		" ":                                  "it is empty",
		`{"a":1`:                             "ends early, after byte 6",
		`{"a":1,}`:                           "a name in double quotes at byte 8",
		`{"a" 1}`:                            "a colon at byte 6",
		`[1 2]`:                              "a comma or ] at byte 4",
		`{"a":NaN}`:                          `a value at byte 6, found "NaN}"`,
		`[1.]`:                               "a digit at byte 4",
		`{} {}`:                              "nothing after the value at byte 4",
		`"C:\dir"`:                           "an escape",
		"\"a\tb\"":                           "control character at byte 3",
		"\"caf\xe9\"":                        "UTF-8 at byte 5",
		strings.Repeat("[", 1<<20):           "limit of 128 levels",
		strings.Repeat("1", item.MaxBytes+1): "limit of 16 MiB",
	} {
		if _, err := item.FromJSON([]byte(doc), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", doc, err, want)
		}
	}
	parse(t, strings.Repeat("[", item.MaxDepth)+strings.Repeat("]", item.MaxDepth))
}

func TestUnchangedItemKeepsItsBytesOnOneLine(t *testing.T) {
	for doc, want := range map[string]string{
		`{"a": 1.10, "b": "\u00e9"} `:                `{"a": 1.10, "b": "\u00e9"} `,
		"{\"a\": 1}\r\n":                             `{"a": 1}`,
		"{\n  \"a b\": [1,\r 2],\n\t\"c\": \" \"\n}": `{"a b":[1,2],"c":" "}`,
		"\n9007199254740993\n":                       `9007199254740993`,
	} {
		it := parse(t, doc)
		if got := string(it.AppendJSON(nil)); got != want {
			t.Errorf("%q became %q, want %q", doc, got, want)
		}
		if original, ok := it.Original(); !ok || string(original) != doc {
			t.Errorf("the original of %q is %q", doc, original)
		}
	}
}

func TestCopyingAndReadingAllocateNothing(t *testing.T) {
	data, line := []byte("{\n\"a\": {\"b\": \"text\"}, \"c\": [1, 2]}"), make([]byte, 0, 100)
	allocations := testing.AllocsPerRun(100, func() {
		it, _ := item.FromJSON(data, nil)
		a, _ := it.Value().Field("a")
		line = a.AppendText(it.AppendJSON(line[:0]))
	})
	if want := `{"a":{"b":"text"},"c":[1,2]}{"b": "text"}`; allocations != 0 || string(line) != want {
		t.Errorf("%v allocations made %s", allocations, line)
	}
}

func TestLastOfRepeatedNamesWins(t *testing.T) {
	it := parse(t, `{"a":{"x":1},"b":2,"\u0061":{"y":3}}`)
	var fields []string
	for name, v := range it.Value().Fields() {
		fields = append(fields, name+"="+v.String())
	}
	if got := strings.Join(fields, " "); got != `a={"y":3} b=2` {
		t.Errorf("fields: %s", got)
	}
	var selector item.Selector
	x, y := selector.Add("a", "x"), selector.Add("a", "y")
	s := selector.NewSelection()
	if s.Read(it); s.Found[x] || s.Values[x].Kind() != item.KindNull || s.Values[y].String() != "3" {
		t.Errorf("selected x=%v y=%v", s.Values[x], s.Values[y])
	}
}

func TestTextAndJSONOfEachKind(t *testing.T) {
	moment := time.Date(2026, 1, 31, 1, 2, 3, 5e8, time.FixedZone("", 9*3600))
	shape := &item.Shape{Names: []string{`a"`, "b"}}
	for _, c := range []struct {
		v                item.Value
		kind, text, json string
	}{
		{item.Value{}, "null", "", "null"},
		{item.Bool(false), "boolean", "false", "false"},
		{item.Int(-1 << 63), "number", "-9223372036854775808", "-9223372036854775808"},
		{item.Decimal(-50, 3), "number", "-0.050", "-0.050"},
		{item.Text("서울\n\x00\xff"), "text", "서울\n\x00\xff", "\"서울\\n\\u0000\uFFFD\""},
		{item.Duration(90 * time.Minute), "text", "1h30m0s", `"1h30m0s"`},
		{item.Time(moment), "time", "2026-01-31T01:02:03.5+09:00", `"2026-01-31T01:02:03.5+09:00"`},
		{item.Date(moment), "time", "2026-01-31", `"2026-01-31"`},
		{item.Bytes([]byte{0xff}), "bytes", "\xff", `"/w=="`},
		{item.List(nil), "list", "[]", "[]"},
		{item.Object(shape, []item.Value{item.Int(1), {}}), "object", `{"a\"":1,"b":null}`, `{"a\"":1,"b":null}`},
	} {
		got := fmt.Sprint(c.v.Kind(), " ", c.v.String(), " ", string(item.New(c.v, nil).AppendJSON(nil)))
		if want := c.kind + " " + c.text + " " + c.json; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNumberRespellsOnlyWhatJSONLacks(t *testing.T) {
	for digits, want := range map[string]string{
		"1.10": "1.10", "1E+5": "1E+5", "+5": "5", "007": "7", "-.5": "-0.5", "5.": "5", "00.0e1": "0.0e1",
		"": "", ".": "", "-": "", "1e": "", "--1": "", "+-1": "", "1,000": "", "NaN": "", "0x10": "", "1.2.3": "", "1 0": "",
	} {
		if v, err := item.Number(digits); v.String() != want || (err != nil) != (want == "") {
			t.Errorf("Number(%q) = %q, %v; want %q", digits, v, err, want)
		}
	}
}

func TestOnlyUntypedNamesMatchLoosely(t *testing.T) {
	names := []string{"Unit Price", "QTY", "qty"}
	untyped, typed := &item.Shape{Names: names, Untyped: true}, &item.Shape{Names: names}
	got := fmt.Sprint(untyped.Index("unit_price"), untyped.Index("qty"), untyped.Index("price"), typed.Index("unit_price"))
	if got != "0 2 -1 -1" {
		t.Errorf("indexes: %s", got)
	}
}

func TestUnmarshalCopiesItsInput(t *testing.T) {
	const doc = `{"Item":{"n":1.10},"Value":"a"}`
	var pair struct {
		Item  item.Item
		Value item.Value
	}
	data := []byte(doc)
	if err := json.Unmarshal(data, &pair); err != nil {
		t.Fatal(err)
	}
	clear(data)
	if got, err := json.Marshal(pair); err != nil || string(got) != doc {
		t.Errorf("got %s, %v", got, err)
	}
}
