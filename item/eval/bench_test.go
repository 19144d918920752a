package eval_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
)

const order = `{"id":1,"customer":{"id":498081,"country":"KR"},"sku":"SKU-727887","quantity":3,"price":59.81,` +
	`"status":"paid","placed_at":"2026-12-05T10:25:00Z","note":"leave the parcel at the front desk"}`

func assign(namesAndExprs ...string) (fields []eval.Assignment) {
	for i := 0; i < len(namesAndExprs); i += 2 {
		fields = append(fields, eval.Assignment{Name: namesAndExprs[i], Expr: eval.Expr(namesAndExprs[i+1])})
	}
	return fields
}

func orderStages() []eval.Stage {
	return []eval.Stage{eval.Filter(`item.status != "cancelled"`), eval.Map(assign(
		"id", "item.id", "customer_id", "item.customer.id", "sku", "item.sku",
		"quantity", "item.quantity", "price", "item.price", "placed_at", "item.placed_at")...)}
}

func wideObject(n int) (doc string, fields []eval.Assignment) {
	members := make([]string, n)
	for i := range members {
		name := fmt.Sprintf("field_%03d", i)
		members[i], fields = fmt.Sprintf("%q:%d", name, i*37), append(fields, assign(name, "item."+name)...)
	}
	return "{" + strings.Join(members, ",") + "}", fields
}

func BenchmarkProcess(b *testing.B) {
	wide, wideFields := wideObject(200)
	noted := func(note string) string { return strings.Replace(order, "leave the parcel at the front desk", note, 1) }
	one := func(source string) []eval.Stage { return []eval.Stage{eval.Map(assign("v", source)...)} }
	for _, c := range []struct {
		name, doc string
		stages    []eval.Stage
	}{
		{"order", order, orderStages()},
		{"20B", `{"id":1,"status":""}`, orderStages()},
		{"500KB", noted(strings.Repeat("0123456789", 50_000)), orderStages()},
		{"korean", noted(strings.Repeat("경비실에 맡겨 주세요 ", 30)), orderStages()},
		{"escapes", noted(strings.Repeat(`\"a\"\n\uacbd`, 75)), orderStages()},
		{"200fields", wide, []eval.Stage{eval.Map(wideFields...)}},
		{"deep", strings.Repeat(`{"a":`, 100) + "1" + strings.Repeat("}", 100), one("item" + strings.Repeat(".a", 100))},
		{"multiply", order, one("item.price * item.quantity")},
		{"divide", order, one("round(item.price / item.quantity, 2)")},
		{"format", order, one(`date(item.placed_at).In("Asia/Seoul").Format("2006-01-02")`)},
		{"set", order, []eval.Stage{eval.Set(assign("total", "item.price * item.quantity")...)}},
		{"set200", wide, []eval.Stage{eval.Set(assign("total", "item.field_001 + 1")...)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			p, err := eval.Compile(nil, c.stages...)
			if err != nil {
				b.Fatal(err)
			}
			data, ctx := []byte(c.doc), b.Context()
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				it, err := item.FromJSON(data, nil)
				if err == nil {
					_, err = p.Process(ctx, it)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkCopy(b *testing.B) {
	data, line := []byte(order), make([]byte, 0, len(order))
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		it, err := item.FromJSON(data, nil)
		if err != nil {
			b.Fatal(err)
		}
		line = it.AppendJSON(line[:0])
	}
}
