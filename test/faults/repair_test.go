package faults

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/daemon/control"
	"github.com/batchd/batchd/test/faults/check"
)

func TestSkippedMessageOutlivesItsStreamAndIsReplayed(t *testing.T) {
	t.Parallel()
	tr := load(postgresWriter(), 9, "skip: {limit: 1}").setUp(t)
	tr.db.Exec("alter table output add constraint small check (id < 10)")
	body := jsonLines(t, []check.Row{check.Item(10)})[0]
	_, err := tr.nats.js.PublishMsg(t.Context(), &nats.Msg{Subject: "in.items", Data: []byte(body), Header: nats.Header{"Trace": {"7"}}})
	must(t, err)
	tr.start()
	tr.finish()

	config := tr.nats.stream("IN").CachedInfo().Config
	config.MaxAge, config.Duplicates = 100*time.Millisecond, 0
	_, err = tr.nats.js.UpdateStream(t.Context(), config)
	must(t, err)
	tr.awaitEmptyInput()
	list := tr.command.Run(t, "skipped", "job", "--json").Expect(0).Stdout()
	var skipped []control.SkippedItem
	if must(t, json.Unmarshal([]byte(list), &skipped)); len(skipped) != 1 {
		t.Fatalf("want one skipped item, got %s", list)
	}
	if origin := skipped[0].Origin; skipped[0].Data != body || origin.Sequence != 10 ||
		!slices.Equal(origin.Headers["Trace"], []string{"7"}) || !strings.Contains(skipped[0].Error, "small") {
		t.Errorf("the item lacks its bytes, sequence, headers or error: %s", list)
	}

	tr.db.Exec("alter table output drop constraint small")
	for range 2 {
		tr.command.Run(t, "replay", "job.yaml").Expect(0)
	}
	tr.items = 10
	tr.compare(check.Same)
}

func TestRerunAfterASeekIsNotTakenForARepeat(t *testing.T) {
	t.Parallel()
	remembering := streamWriter()
	remembering.prepare = func(tr *trial) {
		tr.nats.createStream(jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out.>"}, Duplicates: time.Hour})
	}
	for _, w := range []writer{postgresWriter(), fileWriter("jsonl", "rows.jsonl"), parquetWriter(), remembering} {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			tr := load(w, 1000, "").setUp(t)
			tr.start()
			tr.finish()
			tr.settings = `process: [set: {text: '"mended"'}]`
			tr.writeJob("load", tr.reader.yaml)
			tr.command.Run(t, "seek", "job.yaml", "--to", "400", "items=1000").Expect(0)
			tr.command.Run(t, append(tr.arguments(), "--again")...).Expect(0, "written=601")
			tr.compare(func(got, want []check.Row) error {
				for _, row := range want[399:] {
					row.Text = "mended"
					want = append(want, row)
				}
				return check.Same(got, want)
			})
		})
	}
}
