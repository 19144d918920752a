package format_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/unicode"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/format"
)

type decodeOptions = format.DecodeOptions

// decoded is all that reading a file gives. Each of its records is an item's JSON, or "line N: error".
type decoded struct {
	records []string
	marks   []format.Mark
	notes   []string
	opened  []int64
	err     error
}

func (d decoded) String() string {
	if d.err != nil {
		return strings.Join(append(slices.Clone(d.records), "FATAL "+d.err.Error()), "\n")
	}
	return strings.Join(d.records, "\n")
}

func decodeFile(name, content string, options decodeOptions) decoded {
	return decodeFrom(name, content, options, format.Mark{})
}

func decodeFrom(name, content string, options decodeOptions, from format.Mark) (out decoded) {
	decoder, err := decodeOpen(name, options, from, &out, func(offset int64) io.Reader {
		return strings.NewReader(content[offset:])
	})
	if out.err = err; err != nil {
		return out
	}
	defer decoder.Close()
	var record format.Record
	for out.err = decoder.Next(&record); out.err == nil; out.err = decoder.Next(&record) {
		text := string(record.Item.AppendJSON(nil))
		if record.Err != nil {
			text = fmt.Sprintf("line %d: %v", record.Line, record.Err)
		}
		out.records, out.marks = append(out.records, text), append(out.marks, decoder.Mark())
	}
	if errors.Is(out.err, format.ErrEnd) {
		out.err = nil
	}
	return out
}

func decodeOpen(name string, options decodeOptions, from format.Mark, out *decoded, open func(int64) io.Reader) (*format.Decoder, error) {
	decoding, err := options.Compile()
	if err != nil {
		return nil, err
	}
	source := format.Source{
		Name:  name,
		Notef: func(text string, args ...any) { out.notes = append(out.notes, fmt.Sprintf(text, args...)) },
		Open: func(offset int64) (io.ReadCloser, error) {
			out.opened = append(out.opened, offset)
			return io.NopCloser(open(offset)), nil
		},
	}
	if source.Format, source.Compression, err = format.Choose(name, ""); err != nil {
		return nil, err
	}
	return decoding.Open(source, from)
}

// A decodeCase wants a line for each record. An item must be equal, and an error must contain its line.
type decodeCase struct {
	content, want string
	options       decodeOptions
}

func decodeCases(t *testing.T, file string, cases map[string]decodeCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			got := decodeFile(file, c.content, c.options).String()
			if !slices.EqualFunc(strings.Split(got, "\n"), strings.Split(c.want, "\n"), decodeMatches) {
				t.Errorf("got\n%.2000s\nwant\n%.2000s", got, c.want)
			}
		})
	}
}

func decodeMatches(got, want string) bool {
	if start, part, loose := strings.Cut(want, "…"); loose {
		return strings.HasPrefix(got, start) && strings.Contains(got, part)
	}
	return got == want
}

func decodeSavedAs(e encoding.Encoding, text string) string {
	saved, err := e.NewEncoder().String(text)
	if err != nil {
		panic(err)
	}
	return saved
}

func decodeGzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func decodeZstd(text string) string {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	return string(w.EncodeAll([]byte(text), nil))
}

// decodeSamples returns a file of each format that is several blocks long.
func decodeSamples() map[string]string {
	var table, lines, array strings.Builder
	table.WriteString("Orders\r\n\r\nid;name\r\n")
	array.WriteString("[")
	for i := range 400 {
		name := strings.Repeat("김", i)
		fmt.Fprintf(&table, "%d;\"%s\r\n\"\"x\"\"\"\r\n;\r\n", i, name)
		fmt.Fprintf(&lines, "{\"id\":%d,\"name\":%q}\r\n\r\n", i, name)
		fmt.Fprintf(&array, "{\"id\":%d,\r\n\"name\":\"]%s\"},", i, name)
	}
	return map[string]string{"a.csv": table.String(), "a.jsonl": lines.String(), "a.txt": lines.String(), "a.json": array.String() + "0]"}
}

func TestDecodeResumesAtAnyMarkHoweverTheFileIsSaved(t *testing.T) {
	for name, text := range decodeSamples() {
		want := decodeFile(name, text, decodeOptions{})
		if want.err != nil || len(want.records) < 400 || strings.Contains(want.String(), "line ") {
			t.Fatalf("%s: %.200v", name, want)
		}
		for _, saved := range []struct {
			way, extension, content string
			seeks                   bool
		}{
			{"plain", "", text, true},
			{"BOM", "", "\ufeff" + text, true},
			{"UTF-16LE", "", decodeSavedAs(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), text), false},
			{"UTF-16BE", "", decodeSavedAs(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), text), false},
			{"gzip in two members", ".gz", decodeGzipped(text[:1001]) + decodeGzipped(text[1001:]), false},
			{"zstd in two frames", ".ZST", decodeZstd(text[:1001]) + decodeZstd(text[1001:]), false},
		} {
			whole := decodeFile(name+saved.extension, saved.content, decodeOptions{})
			if whole.String() != want.String() {
				t.Fatalf("%s as %s: got %.200v", name, saved.way, whole)
			}
			for _, i := range []int{0, 1, 333, len(whole.marks) - 1} {
				rest := decodeFrom(name+saved.extension, saved.content, decodeOptions{}, whole.marks[i])
				if rest.err != nil || !slices.Equal(rest.records, want.records[i+1:]) || !slices.Equal(rest.marks, whole.marks[i+1:]) {
					t.Errorf("%s as %s after record %d: got %.200v", name, saved.way, i, rest)
				}
				if seeks := len(rest.opened) > 1; seeks != saved.seeks {
					t.Errorf("%s as %s: opened at %v", name, saved.way, rest.opened)
				}
			}
		}
	}
}

func TestDecodeGoesOnAfterTheEncodingIsCorrected(t *testing.T) {
	content := decodeSavedAs(korean.EUCKR, "id,name\n1,Ann\n2,김철수\n")
	first := decodeFile("a.csv", content, decodeOptions{})
	if !decodeMatches(first.records[1], "line 3…set encoding") {
		t.Fatalf("got %v", first)
	}
	rest := decodeFrom("a.csv", content, decodeOptions{Encoding: "euc-kr"}, first.marks[0])
	if rest.String() != `{"id":"2","name":"김철수"}` {
		t.Errorf("got %v", rest)
	}
}

func TestDecodeRefusesToResumeWhereRecordsAreCountedDifferently(t *testing.T) {
	content := decodeGzipped("a,b\n1,2\n3,4\n")
	mark := decodeFile("a.csv.gz", content, decodeOptions{NoHeader: true}).marks[1]
	if got := decodeFrom("a.csv.gz", content, decodeOptions{}, mark).String(); !decodeMatches(got, "FATAL…lose or double") {
		t.Errorf("got %s", got)
	}
}

func TestDecodeNeverReplacesBytesThatAreNotText(t *testing.T) {
	decodeCases(t, "a.csv", map[string]decodeCase{
		"in a row":          {content: "a,b\ncaf\xe9,1\nx,2\n", want: "line 2…encoding\n" + `{"a":"x","b":"2"}`},
		"in the header":     {content: "caf\xe9,b\n", want: "FATAL a.csv line 1…encoding"},
		"after a BOM":       {content: "\ufeffa\n\xff\n", want: "line 2…encoding"},
		"named":             {"a\ncaf\xe9\n", `{"a":"café"}`, decodeOptions{Encoding: "windows-1252"}},
		"BOM over the name": {"\ufeffa\ncafé\n", `{"a":"café"}`, decodeOptions{Encoding: "latin1"}},
		"wrongly named":     {"a\n\xb1 \n", "line 2…encoding", decodeOptions{Encoding: "euc-kr"}},
		"half a surrogate":  {content: "\xff\xfea\x00\n\x00\x00\xd8x\x00", want: "line 2…encoding"},
		"UTF-16, no BOM":    {content: "a\x00\n\x001\x00", want: "FATAL…set encoding"},
		"UTF-16 by name":    {"a\x00\n\x001\x00", `{"a":"1"}`, decodeOptions{Encoding: "utf-16le"}},
		"a workbook":        {content: "PK\x03\x04\x14\x00", want: "FATAL…save a workbook as CSV"},
	})
	for _, name := range []string{"a.jsonl", "a.json", "a.txt"} {
		if got := decodeFile(name, "{\"a\":\"\xe9\"}", decodeOptions{}).String(); !decodeMatches(got, "line 1…encoding") {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestDecodeFindsNoItemsInAnEmptyFile(t *testing.T) {
	options := decodeOptions{Types: map[string]string{"qty": "int"}}
	for _, name := range []string{"a.csv", "a.tsv", "a.jsonl", "a.json"} {
		for _, content := range []string{"", "\ufeff", "\xff\xfe", "\r\n \n"} {
			if got := decodeFile(name, content, options).String(); got != "" {
				t.Errorf("%s of %q: got %s", name, content, got)
			}
		}
	}
	for _, name := range []string{"a.txt", "a.csv.gz", "a.csv.zst"} {
		if got := decodeFile(name, "", decodeOptions{}); got.err != nil || len(got.records) > 0 {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestDecodeRefusesAFileThatIsCutShortAnywhere(t *testing.T) {
	const table, array = "a,b\n1,2\n3,4\n", `[{"a": "x]"}, [1], "y", 12 ]`
	for name, content := range map[string]string{"a.csv.gz": decodeGzipped(table), "a.csv.zst": decodeZstd(table), "a.json": array} {
		for size := 1; size < len(content); size++ {
			if got := decodeFile(name, content[:size], decodeOptions{}); got.err == nil || !strings.Contains(got.err.Error(), "cut short") {
				t.Errorf("%s cut to %d bytes: got %v", name, size, got)
			}
		}
	}
}

func TestDecodePassesOnTheErrorOfItsSource(t *testing.T) {
	broken := fmt.Errorf("connection lost: %w", io.EOF)
	for name, content := range map[string]string{"a.csv": "a\n1\n2", "a.csv.gz": decodeGzipped("a\n1\n")[:14], "a.csv.zst": decodeZstd("a\n1\n")[:11]} {
		_, err := decodeOpen(name, decodeOptions{}, format.Mark{}, new(decoded), func(int64) io.Reader {
			return io.MultiReader(strings.NewReader(content), iotest.ErrReader(broken))
		})
		if !errors.Is(err, broken) || errors.Is(err, format.ErrEnd) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// decodeEndless repeats a byte for ever, and counts.
type decodeEndless struct {
	repeated byte
	read     int
}

func (e *decodeEndless) Read(p []byte) (int, error) {
	e.read += copy(p, bytes.Repeat([]byte{e.repeated}, len(p)))
	return len(p), nil
}

func TestDecodeRefusesAnEndlessItemAtTheLimit(t *testing.T) {
	for _, c := range []struct {
		name, start string
		repeated    byte
	}{{"a.csv", "a,b\n1,", 'x'}, {"a.csv", "", ','}, {"a.csv", "a,b\n1,\"", '\n'}, {"a.jsonl", `"`, 'x'}, {"a.json", "[", '['}, {"a.txt", "", 'x'}} {
		endless := &decodeEndless{repeated: c.repeated}
		decoder, err := decodeOpen(c.name, decodeOptions{}, format.Mark{}, new(decoded), func(int64) io.Reader {
			return io.MultiReader(strings.NewReader(c.start), endless)
		})
		var record format.Record
		if err == nil {
			err = errors.Join(decoder.Next(&record), record.Err)
		}
		if err == nil || !strings.Contains(err.Error(), "limit of 16 MiB") || endless.read > item.MaxBytes+1<<20 {
			t.Errorf("%s of %q: read %d bytes, and got %v", c.name, c.start, endless.read, err)
		}
	}
}

func TestDecodeTakesAnItemOfExactlyTheLimit(t *testing.T) {
	line := strings.Repeat("x", item.MaxBytes)
	if got := decodeFile("a.txt", line+"\r\n"+line+"x\n", decodeOptions{}); len(got.records) != 1 ||
		got.err == nil || !decodeMatches(got.err.Error(), "a.txt line 2…limit") {
		t.Errorf("got %d records and %v", len(got.records), got.err)
	}
}

func TestDecodeText(t *testing.T) {
	decodeCases(t, "a.txt", map[string]decodeCase{
		"any line end": {content: "a\r\n b \n\nc\rd", want: "\"a\"\n\" b \"\n\"\"\n\"c\"\n\"d\""},
	})
}

func TestDecodeJSONLines(t *testing.T) {
	typed := decodeOptions{Nulls: []string{"NA"}, Types: map[string]string{"N": "number", "i": "int", "d": "date", "t": "text", "j": "json"}}
	decodeCases(t, "a.ndjson", map[string]decodeCase{
		"keeps its bytes": {content: "{\"a\": 1.10}\r\n \n9007199254740993", want: "{\"a\": 1.10}\n9007199254740993"},
		"a bad line":      {content: "{\"a\":\n{}\n", want: "line 1…not JSON\n{}"},
		"too deep":        {content: "1\n" + strings.Repeat("[", 1e5), want: "1\nline 2…limit of 128"},
		"lists":           {content: "[{}]\n[{}]", want: "[{}]\n[{}]"},
		"one array":       {content: "[{},{}]\n", want: "FATAL…format: json"},
		"one tall array":  {content: "[\n{},\n{}\n]", want: "FATAL…format: json"},
		"typed": {`{"n":"1,234.50","i":1.0e2,"d":"25 Mar 2026","t":1.10,"j":"[1]","x":"NA"}` + "\n" + `{"n":1.234,"i":"NA","d":""}`,
			`{"n":1234.50,"i":100,"d":"2026-03-25","t":"1.10","j":[1],"x":"NA"}` + "\n" + `{"n":1.234,"i":null,"d":null}`, typed},
		"wrongly typed": {`{"i":1.5}` + "\n" + `{"n":[]}` + "\n1", "line 1…field i\nline 2…field n\nline 3…no object", typed},
	})
}

func TestDecodeTellsOfATypedFieldThatNoObjectHas(t *testing.T) {
	options := decodeOptions{Types: map[string]string{"Qty": "int", "prize": "number"}}
	got := decodeFile("a.jsonl", `{"qty":"1"}`+"\n"+`{"price":"2"}`+"\n"+`{"qty":"3"}`, options)
	if got.String() != `{"qty":1}`+"\n"+`{"price":"2"}`+"\n"+`{"qty":3}` || len(got.notes) != 1 || !strings.Contains(got.notes[0], `"prize"`) {
		t.Errorf("got %v with the notes %q", got, got.notes)
	}
}

func TestDecodeJSONArray(t *testing.T) {
	decodeCases(t, "a.json", map[string]decodeCase{
		"any elements":     {content: `[1,"a,\"]\\" , [2],{"b":"}"},null]`, want: "1\n" + `"a,\"]\\"` + "\n[2]\n" + `{"b":"}"}` + "\nnull"},
		"none":             {content: " [ ] ", want: ""},
		"a last comma":     {content: "[1,\n]", want: "1"},
		"bare objects":     {content: "{\"a\":1}\n{\"a\":2}", want: "{\"a\":1}\n{\"a\":2}"},
		"a bad element":    {content: "[\r\n{\r\n},\r\n{\"a\":NaN},\r\n2]", want: "{}\nline 4…not JSON\n2"},
		"a missing comma":  {content: "[1\n2]", want: "1\nFATAL a.json line 2…expected \",\""},
		"two commas":       {content: "[1,,2]", want: "1\nFATAL…expected a value"},
		"text at the end":  {content: "[1]]", want: "1\nFATAL…expected an array"},
		"a comment":        {content: "// hi\n[1]", want: "FATAL…no comments"},
		"a wrong bracket":  {content: "[1}", want: "1\nFATAL…not JSON"},
		"CSV keys refused": {"[]", "FATAL…for csv and tsv", decodeOptions{Separator: ";"}},
	})
}

func TestDecodeRefusesBadOptions(t *testing.T) {
	for want, options := range map[string]decodeOptions{
		`did you mean "number"`: {Types: map[string]string{"a": "nubmer"}},
		`did you mean "text"`:   {Types: map[string]string{"a": "string"}},
		"types: \"A\" and":      {Types: map[string]string{"a": "int", "A": "int"}},
		"columns:":              {Columns: []string{"a b", "a_b"}},
		"encoding":              {Encoding: "klingon"},
		"separator":             {Separator: `"`},
		"zone":                  {Zone: "Mars/Olympus"},
		"date_order":            {DateOrder: "dym"},
		"decimal":               {Decimal: ";"},
		"first_line":            {FirstLine: -1},
	} {
		if _, err := options.Compile(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
