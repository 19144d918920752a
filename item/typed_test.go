package item_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

type order struct {
	ID       int `json:"id"`
	Price    int `json:"price"`
	Quantity int `json:"quantity"`
}

type invoice struct {
	Order int `json:"order"`
	Total int `json:"total"`
}

func bill(_ context.Context, o order) (invoice, error) {
	return invoice{Order: o.ID, Total: o.Price * o.Quantity}, nil
}

func ExampleFrom() {
	t := &exampleT{} // In a test, this is the *testing.T.
	defer t.end()

	kit := batchtest.New(t)
	kit.Stream("ORDERS", "orders")
	kit.Stream("INVOICES", "invoices")
	kit.Publish("orders", `{"id":1,"price":250,"quantity":2}`, `{"id":2,"quantity":"many"}`, `{"id":3,"price":99,"quantity":1}`)

	billing := batchtest.Only(step.Chunk("bill",
		item.From[order](stream.Reader{NATS: kit.NATS, Subject: []string{"orders"}}),
		bill,
		item.To[invoice](stream.Writer{NATS: kit.NATS, Subject: "invoices"}),
		step.Options{Size: 1, Skip: step.Skip{Limit: 1}}))
	kit.Crash(billing, step.SinkCommitted, 1)
	run := kit.Run(billing)

	fmt.Println(run.Status, "skipped", run.Step("bill").Skipped)
	fmt.Println(kit.Messages("INVOICES"))
	// Output:
	// COMPLETED skipped 1
	// [{"order":1,"total":500} {"order":3,"total":99}]
}

func TestValueWithNoJSONIsABadItem(t *testing.T) {
	sink := &batchtest.Sink[item.Item]{}
	options := step.Options{Skip: step.Skip{Limit: 1}}
	run := batchtest.New(t).RunStep(step.Copy("copy", step.List(1.5, math.NaN()), item.To[float64](sink), options))
	if items := sink.Items(); run.Status != job.Completed || run.WriteSkipped != 1 || len(items) != 1 || items[0].Value().String() != "1.5" {
		t.Errorf("got %s and %v", run, items)
	}
}

func TestRowIsReadAsAStruct(t *testing.T) {
	row := item.Row(&item.Shape{Names: []string{"id", "price"}}, []item.Value{item.Int(7), item.Int(30)}, nil)
	sink := &batchtest.Sink[order]{}
	batchtest.New(t).RunStep(step.Copy("copy", item.From[order](step.List(row)), sink, step.Options{}))
	if got := sink.Items(); len(got) != 1 || got[0] != (order{ID: 7, Price: 30}) {
		t.Errorf("got %v", got)
	}
}

// An exampleT is as much of a test as the kit needs.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                  {}
func (*exampleT) Context() context.Context { return context.Background() }
func (*exampleT) Fatal(args ...any)        { panic(fmt.Sprint(args...)) }
func (t *exampleT) Cleanup(f func())       { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) TempDir() string {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (t *exampleT) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
