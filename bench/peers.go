package main

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// The peers' settings are tuned for speed: large batches, many messages in flight, no HTTP server.

const bentoInput = `
{{- define "input"}}
  nats_jetstream:
    urls: ["{{.NATS}}"]
    stream: {{.In.Stream}}
    subject: "{{.In.Subject}}"
    durable: bento
    max_ack_pending: 20000
{{- end}}
{{- define "batching"}}
    batching:
      count: {{.Batch 1000}}
      period: 100ms
{{- end}}
{{- define "file"}}
output:
  broker:
    outputs:
      - file: {path: "{{.File}}", codec: lines}
{{- template "batching" .}}
      processors:
        - archive: {format: lines}
{{- end}}`

const wombatInput = `
{{- define "input"}}
  nats_jetstream_batched:
    urls: ["{{.NATS}}"]
    stream: {{.In.Stream}}
    filter_subjects: ["{{.In.Subject}}"]
    name: wombat
    max_ack_pending: 40000
    flush_wait: 1s
    batch_size: {{if or .File .Database}}{{.Batch 5000}}{{else}}{{.Batch 1000}}{{end}}
{{- end}}
{{- define "batching"}}{{end}}
{{- define "file"}}
pipeline:
  processors:
    - archive: {format: lines}
output:
  file: {path: "{{.File}}", codec: lines}
{{- end}}`

// bentoConfig is completed by bentoInput or wombatInput.
const bentoConfig = `logger:
  level: error
http:
  enabled: false
input:
{{- template "input" .}}
{{- if .File}}
{{- template "file" .}}
{{- else if .Database}}
{{- if .DropCancelled}}
pipeline:
  processors:
    - mutation: root = if this.status == "cancelled" { deleted() }
{{- end}}
output:
  sql_insert:
    driver: postgres
    dsn: "{{.Database}}"
    table: orders
    max_in_flight: 4
    columns:
{{- range .Columns}}
      - {{.Name}}
{{- end}}
    args_mapping: root = [{{range $i, $c := .Columns}}{{if $i}}, {{end}}this.{{.Path}}{{end}}]
{{- template "batching" .}}
{{- else}}
output:
  nats_jetstream:
    urls: ["{{.NATS}}"]
    subject: out.x
    max_in_flight: 1024
    headers:
      Nats-Msg-Id: ${! @nats_sequence_stream }
{{- end}}
`

const telegrafConfig = `[agent]
  metric_batch_size = {{.Batch 1000}}
  metric_buffer_limit = 100000
  flush_interval = "200ms"
  omit_hostname = true

[[inputs.nats_consumer]]
  servers = ["{{.NATS}}"]
  jetstream_stream = "{{.In.Stream}}"
  jetstream_subjects = ["{{.In.Subject}}"]
  queue_group = "telegraf"
  max_undelivered_messages = 20000
  data_format = "json"
  json_time_key = "placed_at"
  json_time_format = "2006-01-02T15:04:05Z07:00"
  json_string_fields = ["sku"]
  tag_keys = ["status"]
  name_override = "orders"

[[outputs.postgresql]]
  connection = "{{.Database}}"
  timestamp_column_name = "placed_at"
  tagexclude = ["status", "subject"]
  tagdrop = {status = ["cancelled"]}
`

// peerTrials returns a trial for each peer that was given and can take the route.
func (l *lab) peerTrials(r *route) (trials []*trial) {
	add := func(c contender, program, config string) {
		c.peer = true
		c.start = func(r *route, dir string) *process {
			return l.start(nil, program, "--config", writeFile(dir, "peer.conf", r.render(config)))
		}
		if program != "" {
			trials = append(trials, r.drain(c))
		}
	}
	add(contender{name: "Bento", consumer: "bento"}, l.bento, bentoConfig+bentoInput)
	add(contender{name: "Wombat", consumer: "wombat"}, l.wombat, bentoConfig+wombatInput)
	if r.DropCancelled { // Telegraf has no mapping, so its settings fit the orders alone.
		add(contender{name: "Telegraf", consumer: "telegraf", before: makeTelegrafConsumer}, l.telegraf, telegrafConfig)
	}
	return trials
}

// makeTelegrafConsumer allows more unacked messages than the consumer that Telegraf would make.
func makeTelegrafConsumer(r *route) {
	b := r.In.broker
	get(b.js.CreatePushConsumer(b.ctx, r.In.Stream, jetstream.ConsumerConfig{
		Durable: "telegraf", DeliverGroup: "telegraf", DeliverSubject: "deliver.telegraf", FilterSubject: r.In.Subject,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: 30 * time.Second, MaxAckPending: 20_000,
	}))
}

// fastest returns nil for no trials.
func fastest(trials []*trial) (best *trial) {
	for _, t := range trials {
		if best == nil || t.over(best) > 1 {
			best = t
		}
	}
	return best
}
