package format_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/batchd/batchd/item/format"
)

func decodeRows(head string, rows int, row string) string {
	var text strings.Builder
	text.WriteString(head)
	for i := range rows {
		fmt.Fprintf(&text, row, i)
	}
	return text.String()
}

func BenchmarkDecode(b *testing.B) {
	const rows, header = 100_000, "id,customer,status,qty,price,at\n"
	const row = "%d,customer-1234,shipped,3,19.99,2026-03-25T14:30:00Z\n"
	const object = `{"id":%d,"customer":"customer-1234","status":"shipped","qty":3,"price":19.99,"at":"2026-03-25T14:30:00Z"}`
	types := decodeOptions{Types: map[string]string{"id": "int", "qty": "int", "price": "number", "at": "time"}}
	table, lines := decodeRows(header, rows, row), decodeRows("", rows, object+"\n")
	for _, c := range []struct {
		name, content string
		options       decodeOptions
	}{
		{name: "plain.csv", content: table},
		{name: "small.csv", content: decodeRows(header, 10, row)},
		{name: "typed.csv", content: table, options: types},
		{name: "local.csv", content: decodeRows(strings.ReplaceAll(header, ",", ";"), rows, "%d;customer-1234;shipped;3;1.219,99;25.03.2026 14:30\r\n"), options: types},
		{name: "quoted.csv", content: decodeRows(header, rows, `"%d","김철수 ""대리""","서울, 강남구","3","19.99","첫째 줄`+"\n"+`둘째 줄"`+"\n")},
		{name: "wide.csv", content: decodeRows(decodeRows("id", 199, ",c%d")+"\n", rows/20, "%d"+strings.Repeat(",19.99", 199)+"\n")},
		{name: "utf16.csv", content: decodeSavedAs(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), table)},
		{name: "plain.tsv", content: strings.ReplaceAll(table, ",", "\t")},
		{name: "plain.csv.gz", content: decodeGzipped(table)},
		{name: "plain.csv.zst", content: decodeZstd(table)},
		{name: "plain.jsonl", content: lines},
		{name: "small.jsonl", content: decodeRows("", 10, object+"\n")},
		{name: "typed.jsonl", content: lines, options: types},
		{name: "mixed.jsonl", content: decodeRows("", rows/2, object+"\n"+strings.NewReplacer("%d", "1", `"qty":3,`, "").Replace(object)+"\n"), options: types},
		{name: "plain.json", content: decodeRows("[\n", rows, object+",\n") + "0]"},
		{name: "plain.txt", content: table},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(c.content)))
			items := 0
			for b.Loop() {
				decoder, err := decodeOpen(c.name, c.options, format.Mark{}, new(decoded), func(int64) io.Reader {
					return strings.NewReader(c.content)
				})
				var record format.Record
				for ; err == nil && record.Err == nil; items++ {
					err = decoder.Next(&record)
				}
				if items--; !errors.Is(err, format.ErrEnd) {
					b.Fatal(err, record.Err)
				}
				decoder.Close()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(items), "ns/item")
		})
	}
}
