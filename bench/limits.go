package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// deliveryLimit times the server sending a backlog to a socket that only counts line ends, two a message.
func (b *broker) deliveryLimit(in *backlog) *trial {
	return &trial{name: "delivery limit", run: func() reading {
		const name = "limit"
		in.ready(name, func() {
			get(b.js.CreateConsumer(b.ctx, in.Stream, jetstream.ConsumerConfig{Durable: name, FilterSubject: in.Subject, AckPolicy: jetstream.AckNonePolicy}))
		})
		conn := get(net.Dial("tcp", b.conn.ConnectedAddr()))
		defer conn.Close()
		defer context.AfterFunc(b.ctx, func() { conn.Close() })()
		must(conn.SetDeadline(time.Now().Add(patience)))
		get(bufio.NewReader(conn).ReadString('\n'))
		get(fmt.Fprint(conn, "CONNECT {\"verbose\":false}\r\nSUB inbox 1\r\n"))

		n, buffer := in.want.count, make([]byte, 1<<20)
		window := max(2, (16<<20)/(in.want.bytes/n+100)) // Well below what the server buffers for one client.
		began := time.Now()
		for asked, lines := 0, 0; lines < 2*n; lines += bytes.Count(buffer[:get(conn.Read(buffer))], []byte{'\n'}) {
			if asked < n && asked-lines/2 <= window/2 {
				batch := min(window/2, n-asked)
				body := fmt.Sprintf(`{"batch":%d}`, batch)
				get(fmt.Fprintf(conn, "PUB $JS.API.CONSUMER.MSG.NEXT.%s.%s inbox %d\r\n%s\r\n", in.Stream, name, len(body), body))
				asked += batch
			}
		}
		elapsed := time.Since(began)
		require(b.delivered(in.Stream, name) == n, "the server did not deliver %d messages", n)
		return reading{items: n, elapsed: elapsed}
	}}
}

// ackLimit times a client that only acks each message, until the stream has removed them all.
func (b *broker) ackLimit(in *backlog) *trial {
	return &trial{name: "acks alone", run: func() reading {
		const name = "limit"
		var consumer jetstream.Consumer
		in.ready(name, func() {
			consumer = get(b.js.CreateConsumer(b.ctx, in.Stream, jetstream.ConsumerConfig{Durable: name, MaxAckPending: 20_000}))
		})
		began := time.Now()
		messages := get(consumer.Messages(jetstream.PullMaxMessages(10_000)))
		defer messages.Stop()
		for range in.want.count {
			must(get(messages.Next(jetstream.NextMaxWait(time.Minute))).Ack())
		}
		_, ended := b.until("the last ack", nil, func() bool { return b.stored(in.Stream) == 0 })
		return reading{items: in.want.count, elapsed: ended.Sub(began)}
	}}
}

// diskLimit times appending a backlog's bytes to a file from memory, with a sync for each chunk of 8 MiB.
func (l *lab) diskLimit(in *backlog) *trial {
	return &trial{name: "synced writes alone", run: func() reading {
		f := get(os.Create(filepath.Join(l.folder(), "out")))
		defer f.Close()
		chunk, began := bytes.Repeat([]byte("01234567"), 1<<20), time.Now()
		for left := in.want.bytes; left > 0; left -= len(chunk) {
			get(f.Write(chunk[:min(left, len(chunk))]))
			must(f.Sync())
		}
		return reading{items: in.want.count, elapsed: time.Since(began)}
	}}
}
