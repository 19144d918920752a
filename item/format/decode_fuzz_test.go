package format_test

import (
	"encoding/csv"
	"encoding/json"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/format"
)

// FuzzDecodeResumes checks that any bytes give valid items or errors, and the same ones from any mark.
func FuzzDecodeResumes(f *testing.F) {
	for _, seed := range []string{
		"Title\n\na;b\r\n1;\"x\r\n\"\"\"\r\nTotal;\n", "sep=|\na|b|\n|kg|\n1|2|\n\"", "\xff\xfea\x00\r\x001\x00",
		"\ufeff{\"a\":1}\n\n[2]\r{", `[{"a":"\\"}, 1e+2 ,"]"] {}`, decodeGzipped("a\n1\n"), decodeZstd("a\n1\n"),
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, content string, noHeader bool) {
		options := decodeOptions{NoHeader: noHeader}
		for _, name := range []string{"a.csv", "a.tsv", "a.jsonl", "a.json", "a.txt", "a.csv.gz", "a.csv.zst"} {
			whole := decodeFile(name, content, options)
			for i, record := range whole.records[:min(len(whole.records), 8)] {
				if !strings.HasPrefix(record, "line ") && (!json.Valid([]byte(record)) || !utf8.ValidString(record)) {
					t.Fatalf("%s: item %q", name, record)
				}
				rest := decodeFrom(name, content, options, whole.marks[i])
				if (rest.err == nil) != (whole.err == nil) || whole.err == nil && !slices.Equal(rest.records, whole.records[i+1:]) {
					t.Fatalf("%s after record %d:\n%v\nof\n%v", name, i, rest, whole)
				}
			}
		}
	})
}

// FuzzDecodeCells checks that what the standard library writes is read back cell for cell.
func FuzzDecodeCells(f *testing.F) {
	f.Add("a,b", "say \"hi\"\r\n", uint16(0))
	f.Add(" ", "\r", uint16(1015))
	f.Fuzz(func(t *testing.T, a, b string, padding uint16) {
		if !utf8.ValidString(a) || !utf8.ValidString(b) {
			return
		}
		first := "x" + strings.Repeat("y", int(padding)) // It moves the cells across the edge of a block.
		var content strings.Builder
		_ = csv.NewWriter(&content).WriteAll([][]string{{"x", "a", "b"}, {first, a, b}})
		row := item.Row(&item.Shape{Names: []string{"x", "a", "b"}}, []item.Value{item.Text(first), item.Text(a), item.Text(b)}, nil)
		got := decodeFile("a.csv", content.String(), decodeOptions{Separator: ",", FirstLine: 1, Trim: new(false)})
		if want := string(row.AppendJSON(nil)); got.String() != want {
			t.Fatalf("got %v, want %s", got, want)
		}
	})
}

// FuzzDecodeArray checks that an array has the elements that the standard library finds.
func FuzzDecodeArray(f *testing.F) {
	f.Add(`[1e+2, "a\\", {"b":["]"]}, null]`)
	f.Add(`[[],{},"\""]`)
	f.Fuzz(func(t *testing.T, content string) {
		var want []json.RawMessage
		if json.Unmarshal([]byte(content), &want) != nil || want == nil {
			return
		}
		if got := decodeFile("a.json", content, decodeOptions{}); got.err != nil || len(got.records) != len(want) {
			t.Fatalf("got %v, want %s", got, want)
		}
	})
}

// FuzzDecodeTypes checks each type against the standard library, where that knows the spelling.
func FuzzDecodeTypes(f *testing.F) {
	for _, seed := range []string{"-1.50", "1.2e3", "(1 234,5 €)", "2026-03-25", "2026-03-25T14:30:00.5+05:30", "Mar 4th 26 2:30 pm", "yes"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		read := func(kind string) (item.Value, bool) {
			decoding, _ := decodeOptions{Types: map[string]string{"v": kind}, Decimal: ".", DateOrder: "mdy"}.Compile()
			layout := format.Layout{Version: 1, Format: format.CSV, Separator: ",", Names: []string{"v"}, Cells: 1}
			it, err := decoding.Decode([]byte(`"`+strings.ReplaceAll(text, `"`, `""`)+`"`), layout, nil)
			if err == nil && !json.Valid(it.AppendJSON(nil)) {
				t.Fatalf("%s: %s", kind, it.AppendJSON(nil))
			}
			value, _ := it.Value().Field("v")
			return value, err == nil && value.Kind() != item.KindNull
		}
		read("bool")
		number, isNumber := read("number")
		if json.Valid([]byte(text)) && strings.ContainsAny(text[:1], "-0123456789") && number.String() != strings.TrimSpace(text) {
			t.Errorf("number: got %q", number)
		}
		if whole, ok := read("int"); ok && len(text) < 8 {
			a, _ := new(big.Rat).SetString(whole.String())
			if b, _ := new(big.Rat).SetString(number.String()); !isNumber || !a.IsInt() || a.Cmp(b) != 0 {
				t.Errorf("int %s, and number %s", whole, number)
			}
		}
		for kind, layout := range map[string]string{"date": time.DateOnly, "time": time.RFC3339Nano} {
			got, _ := read(kind)
			want, err := time.Parse(layout, text)
			if _, offset := want.Zone(); err == nil && want.Year() > 0 && want.Format(layout) == text && max(offset, -offset) < 86400 && !got.Time().Equal(want) {
				t.Errorf("%s: got %s", kind, got)
			}
		}
	})
}
