package main

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"time"
)

// records are messages, lines or rows as text. Each is valid until the next.
type records = iter.Seq[[]byte]

// numbered returns the records that render makes of 1 to n, without those for which it returns nil.
func numbered(n int, render func(dst []byte, id int) []byte) records {
	return func(yield func([]byte) bool) {
		var buffer []byte
		for id := 1; id <= n; id++ {
			if record := render(buffer[:0], id); record != nil {
				if buffer = record; !yield(record) {
					return
				}
			}
		}
	}
}

// An order is the item of the main workload. All of it follows from its id.
type order struct {
	id, customer, sku, quantity, cents int
	country, status, placedAt          string
}

func isCancelled(id int) bool { return id%10 == 0 }

func orderOf(id int) order {
	const newYear = 1767225600
	random := rand.New(rand.NewPCG(uint64(id), 1))
	o := order{
		id: id, customer: 1 + random.IntN(999_999), sku: random.IntN(1_000_000), quantity: 1 + random.IntN(9),
		cents: 100 + random.IntN(9900), country: [...]string{"KR", "US", "DE", "BR"}[random.IntN(4)], status: "paid",
		placedAt: time.Unix(newYear+random.Int64N(365*86400), 0).UTC().Format(time.RFC3339),
	}
	if isCancelled(id) {
		o.status = "cancelled"
	}
	return o
}

func orderMessage(dst []byte, id int) []byte {
	o := orderOf(id)
	return fmt.Appendf(dst, `{"id":%d,"customer":{"id":%d,"country":"%s"},"sku":"SKU-%06d","quantity":%d,"price":%d.%02d,`+
		`"status":"%s","placed_at":"%s","note":"ring twice and wait by the side door"}`,
		o.id, o.customer, o.country, o.sku, o.quantity, o.cents/100, o.cents%100, o.status, o.placedAt)
}

const orderHeader = "id,customer_id,sku,quantity,price,placed_at"

// orderRow gives the columns of orderHeader as CSV.
func orderRow(dst []byte, id int) []byte {
	return orderOf(id).columns(dst, "%d,%d,SKU-%06d,%d,%d.%02d,%s")
}

// orderObject gives the same columns as JSON.
func orderObject(dst []byte, id int) []byte {
	return orderOf(id).columns(dst, `{"id":%d,"customer_id":%d,"sku":"SKU-%06d","quantity":%d,"price":%d.%02d,"placed_at":"%s"}`)
}

func (o order) columns(dst []byte, layout string) []byte {
	return fmt.Appendf(dst, layout, o.id, o.customer, o.sku, o.quantity, o.cents/100, o.cents%100, o.placedAt)
}

// paidRow is orderRow for the orders that pass the workload's filter.
func paidRow(dst []byte, id int) []byte {
	if isCancelled(id) {
		return nil
	}
	return orderRow(dst, id)
}

func orderColumns() []column {
	return []column{
		idColumn(),
		{Name: "customer_id", Path: "customer.id", kind: "bigint"},
		{Name: "sku", Path: "sku", kind: "text"},
		{Name: "quantity", Path: "quantity", kind: "int"},
		{Name: "price", Path: "price", kind: "numeric", shown: "round(price, greatest(2, min_scale(price)))"},
		{Name: "placed_at", Path: "placed_at", kind: "timestamptz", shown: `to_char(placed_at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')`},
	}
}
