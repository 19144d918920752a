package file_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step/file"
)

// benchOrders returns documents of about 200 bytes.
func benchOrders(count int) []item.Item {
	random := rand.New(rand.NewPCG(1, 1))
	documents := make([]string, count)
	for i := range documents {
		documents[i] = fmt.Sprintf(`{"id":%d,"shard":%d,"customer":{"id":%d,"name":"Customer %x"},"sku":"SKU-%06d","quantity":%d,`+
			`"price":%d.%02d,"status":"placed","placed_at":"2026-03-01T10:%02d:%02dZ","note":"leave at the door"}`,
			i, i%1000, random.IntN(1e6), random.Uint32(), random.IntN(1e6), random.IntN(9), random.IntN(500), random.IntN(100), i/60%60, i%60)
	}
	return documentItems(documents...)
}

func benchRows(count, columns int) []item.Item {
	random := rand.New(rand.NewPCG(1, 1))
	shape := &item.Shape{}
	for i := range columns {
		shape.Names = append(shape.Names, fmt.Sprint("column", i))
	}
	items := make([]item.Item, count)
	for i := range items {
		kinds := []item.Value{
			item.Int(int64(i)), item.Int(random.Int64N(1e6)), item.Text(fmt.Sprintf("Customer %x", random.Uint32())),
			item.Decimal(random.Int64N(1e5), 2), item.Text("placed"), item.Time(time.Unix(1.7e9+int64(i), 0).UTC()),
		}
		values := make([]item.Value, columns)
		for c := range values {
			values[c] = kinds[c%len(kinds)]
		}
		items[i] = item.Row(shape, values, nil)
	}
	return items
}

func BenchmarkWriter(b *testing.B) {
	orders, rows, wide := benchOrders(300_000), benchRows(300_000, 6), benchRows(10_000, 200)
	run := func(title, name string, items []item.Item, chunk int, place func(testing.TB) outputPlace) {
		b.Run(title, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				p := place(b)
				r := newWriterRig(b, file.Writer{Path: p.path(name)}, items)
				r.options.Size = chunk
				b.StartTimer()
				r.finish()
				b.StopTimer()
				p.check(os.RemoveAll(p.dir))
				b.StartTimer()
			}
			b.ReportMetric(float64(b.N*len(items))/b.Elapsed().Seconds(), "items/s")
		})
	}
	for _, format := range []string{"jsonl", "jsonl.gz", "jsonl.zst", "json", "txt", "csv", "csv.gz", "parquet"} {
		run("documents/"+format, "o."+format, orders, 5000, localPlace)
		run("rows/"+format, "o."+format, rows, 5000, localPlace)
		run("wide/"+format, "o."+format, wide, 5000, localPlace)
		run("small/"+format, "o."+format, orders[:100], 5000, localPlace)
		run("chunk1/"+format, "o."+format, orders[:300], 1, localPlace)
		run("paths/"+format, "${item.shard}."+format, orders, 5000, localPlace)
	}
	for _, format := range []string{"jsonl", "jsonl.gz", "parquet"} {
		run("s3/"+format, "o."+format, orders, 5000, bucketPlace)
	}
}
