package format_test

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/format"
)

func encodeFile(style format.Style, items ...item.Item) (_ string, err error) {
	encoder := style.NewEncoder(nil)
	for _, it := range items {
		encoder.Learn(it)
	}
	var records []byte
	for _, it := range items {
		if records, err = encoder.Append(records, it); err != nil {
			return "", err
		}
	}
	var file strings.Builder
	err = encoder.WriteFile(&file, func(w io.Writer) error {
		for piece := range slices.Chunk(records, 7) { // Records come in pieces of any size.
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return nil
	})
	return file.String(), err
}

func itemsToEncode(t *testing.T, documents ...string) (items []item.Item) {
	t.Helper()
	for _, document := range documents {
		it, err := item.FromJSON([]byte(document), nil)
		if err != nil {
			t.Fatal(err)
		}
		items = append(items, it)
	}
	return items
}

func TestEncodedFiles(t *testing.T) {
	table := format.Style{Format: format.CSV}
	for _, c := range []struct {
		title     string
		style     format.Style
		documents []string
		want      string
	}{
		{"bytes are kept", format.Style{Format: format.JSONL}, []string{`{"a": 1.10, "b":"\u00e9"}`}, `{"a": 1.10, "b":"\u00e9"}` + "\n"},
		{"array", format.Style{Format: format.JSON}, []string{"1", "{}"}, "[\n1,\n{}\n]\n"},
		{"text", format.Style{Format: format.Text}, []string{`"a \"b\""`, `"ended\n"`, `{"a": 1}`}, "a \"b\"\nended\n{\"a\": 1}\n"},
		{"digits are kept", table, []string{`{"a":9007199254740993,"b":1.10,"c":"00501"}`}, "a,b,c\n9007199254740993,1.10,00501\n"},
		{"null and empty", table, []string{`{"a":null,"b":""}`, `{}`}, "a,b\n,\"\"\n\"\",\n"},
		{"nested", table, []string{`{"a":{"b":[1,2]}}`}, "a\n\"{\"\"b\"\":[1,2]}\"\n"},
		{"no object", table, []string{"1", `"x"`}, "value\n1\nx\n"},
		{"spaces", table, []string{`{"a;b":" x"}`}, "\"a;b\"\n\" x\"\n"},
		{"tabs", format.Style{Format: format.TSV}, []string{`{"a":"x,y","b":"x\ty"}`}, "a\tb\nx,y\t\"x\ty\"\n"},
		{"separator in a number", format.Style{Format: format.CSV, Separator: "."}, []string{`{"a":1.5,"b":2}`}, "a.b\n\"1.5\".2\n"},
		{
			"formulas", table, []string{`{"=a":"=1+1","b":"@x","c":"-1+1","d":"+x","e":"\t=1","f":"＝1"}`},
			"'=a,b,c,d,e,f\n'=1+1,'@x,'-1+1,'+x,'\t=1,'＝1\n",
		},
		{"numbers are no formulas", table, []string{`{"a":-1,"b":"-1.5","c":"+44"}`}, "a,b,c\n-1,-1.5,+44\n"},
		{"bare formulas", format.Style{Format: format.CSV, BareFormulas: true}, []string{`{"=a":"=1"}`}, "=a\n=1\n"},
	} {
		if got, err := encodeFile(c.style, itemsToEncode(t, c.documents...)...); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.title, got, err, c.want)
		}
	}
}

func TestRowsOfDifferentlySpeltHeadersShareColumns(t *testing.T) {
	row := func(names ...string) item.Item {
		return item.Row(&item.Shape{Names: names, Untyped: true}, []item.Value{item.Text("1"), item.Text("")}, nil)
	}
	got, err := encodeFile(format.Style{Format: format.CSV}, row("Unit Price", "Qty"), row("qty", "unit_price"))
	if want := "Unit Price,Qty\n1,\n,1\n"; err != nil || got != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestItemsThatDoNotFitAreRefused(t *testing.T) {
	encoder := format.Style{Format: format.CSV}.NewEncoder([]string{"a"})
	if got, err := encoder.Append([]byte("kept"), itemsToEncode(t, `{"a":1,"b":2}`)[0]); !errors.Is(err, format.ErrNewField) || string(got) != "kept" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := encodeFile(format.Style{Format: format.Text}, item.New(item.Text("a\nb"), nil)); err == nil {
		t.Error("a line break was written as text")
	}
	var fields []string
	for i := range 5000 {
		fields = append(fields, fmt.Sprintf(`"f%d":1`, i))
	}
	for _, name := range []format.Format{format.CSV, format.Parquet} {
		_, err := encodeFile(format.Style{Format: name}, itemsToEncode(t, "{"+strings.Join(fields, ",")+"}")...)
		if err == nil || !strings.Contains(err.Error(), "limit of 4096 columns") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnyCellsReadBackTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cells := rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune("a1 ,;\"\n\t=§é"))), 3, 3).Draw(t, "cells")
		separator := rapid.SampledFrom([]rune(",;\t§")).Draw(t, "separator")
		row := item.Row(&item.Shape{Names: []string{"a", "b", "c"}}, []item.Value{item.Text(cells[0]), item.Text(cells[1]), item.Text(cells[2])}, nil)
		text, err := encodeFile(format.Style{Format: format.CSV, Separator: string(separator), BareFormulas: true}, row)
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma = separator
		rows, readErr := reader.ReadAll()
		if err != nil || readErr != nil || len(rows) != 2 || !slices.Equal(rows[1], cells) {
			t.Fatalf("%q was read as %q (%v, %v)", text, rows, err, readErr)
		}
	})
}

func TestParquetColumnTypes(t *testing.T) {
	for values, want := range map[string]string{
		"1 9223372036854775807":    "INT(64,true)",
		"1 9223372036854775808":    "DECIMAL(38,0)",
		"1e3 -2":                   "INT(64,true)",
		"2 2.50 null":              "DECIMAL(18,2)",
		"0.30000000000000004 1000": "DECIMAL(38,17)",
		"1e30 1e-30":               "STRING",
		"1e999999999999":           "STRING",
		`1 "1"`:                    "STRING",
		"{} []":                    "JSON",
	} {
		var documents []string
		for value := range strings.FieldsSeq(values) {
			documents = append(documents, `{"a":`+value+`}`)
		}
		data, err := encodeFile(format.Style{Format: format.Parquet}, itemsToEncode(t, documents...)...)
		if err != nil {
			t.Fatal(err)
		}
		file, err := parquet.OpenFile(bytes.NewReader([]byte(data)), int64(len(data)))
		if err != nil {
			t.Fatal(err)
		}
		if got := file.Schema().Fields()[0].Type().String(); got != want || file.NumRows() != int64(len(documents)) {
			t.Errorf("%s: got %d rows of %s, want %s", values, file.NumRows(), got, want)
		}
	}
}

// FuzzExtend checks that whatever file is taken for one that can be extended gets the new record.
func FuzzExtend(f *testing.F) {
	for _, seed := range []string{"", "[]", " [1]\n", "a,b\n1,2", "\ufeff", "\"a\n", "]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, style := range []format.Style{{Format: format.CSV}, {Format: format.JSON}, {Format: format.JSONL}} {
			_, _ = style.ReadHeader(bytes.NewReader(data))
			encoder := style.NewEncoder([]string{"value"})
			at, err := encoder.FindEnding(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), 0)
			if err != nil {
				continue
			}
			record, _ := encoder.Append(nil, item.New(item.Int(42), nil))
			added, _, err := encoder.Extend(at, record)
			kept, ok := bytes.CutSuffix(data, at.Tail)
			if whole := strings.TrimPrefix(string(kept), "\ufeff") + string(added); err != nil || !ok || !strings.Contains("\n"+whole, "\n42\n") {
				t.Fatalf("%s: %q became %q (%v)", style.Format, data, whole, err)
			}
		}
	})
}

// FuzzParquetNumbers checks that a column holds two numbers exactly, whatever type they make it.
func FuzzParquetNumbers(f *testing.F) {
	f.Add("1", "-2.50")
	f.Add("-9223372036854775808", "1e3")
	f.Add("9223372036854775808", "-0.000000000000000001")
	f.Add("1e37", "1E-2")
	f.Fuzz(func(t *testing.T, a, b string) {
		var items []item.Item
		for _, text := range []string{a, b} {
			number, err := item.ParseJSON([]byte(text))
			if err != nil || number.Kind() != item.KindNumber {
				return
			}
			items = append(items, item.New(number, nil))
		}
		data, err := encodeFile(format.Style{Format: format.Parquet}, items...)
		if err != nil {
			t.Fatal(err)
		}
		file, rows := parquet.NewReader(strings.NewReader(data)), make([]parquet.Row, len(items))
		if n, err := file.ReadRows(rows); n != len(rows) {
			t.Fatal(err)
		}
		for i, row := range rows {
			if got, want := parquetText(row[0], file.Schema().Fields()[0].Type()), items[i].Value().String(); !sameNumber(got, want) {
				t.Errorf("%s was stored as %s", want, got)
			}
		}
	})
}

func parquetText(v parquet.Value, column parquet.Type) string {
	var precision, scale int
	_, _ = fmt.Sscanf(column.String(), "DECIMAL(%d,%d)", &precision, &scale) // Other types have no scale.
	switch v.Kind() {
	case parquet.Int64:
		return fmt.Sprintf("%de-%d", v.Int64(), scale)
	case parquet.FixedLenByteArray:
		n := new(big.Int).SetBytes(v.ByteArray())
		if n.Bit(127) == 1 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 128))
		}
		return fmt.Sprintf("%de-%d", n, scale)
	}
	return string(v.ByteArray())
}

func sameNumber(a, b string) bool {
	if a == b {
		return true
	}
	x, okX := new(big.Rat).SetString(a)
	y, okY := new(big.Rat).SetString(b)
	return okX && okY && x.Cmp(y) == 0
}

// FuzzParquetRecords checks that held rows, however damaged, make a file that opens or an error.
func FuzzParquetRecords(f *testing.F) {
	style, columns := format.Style{Format: format.Parquet}, []string{"a", "b"}
	it, _ := item.FromJSON([]byte(`{"a":-1.5,"b":[true]}`), nil)
	record, _ := style.NewEncoder(columns).Append(nil, it)
	f.Add(record)
	f.Add(record[:len(record)-1])
	f.Fuzz(func(t *testing.T, records []byte) {
		var data bytes.Buffer
		err := style.NewEncoder(columns).WriteFile(&data, func(w io.Writer) error {
			_, err := w.Write(records)
			return err
		})
		if _, unreadable := parquet.OpenFile(bytes.NewReader(data.Bytes()), int64(data.Len())); err == nil && unreadable != nil {
			t.Fatal(unreadable)
		}
	})
}
