package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A broker is a nats-server or a cluster, and a connection to it.
type broker struct {
	*lab
	url  string
	conn *nats.Conn
	js   jetstream.JetStream
}

func (l *lab) startNATS(further ...string) *broker {
	port := freePorts(1)[0]
	p := l.start(nil, l.natsServer, append([]string{"-js", "-sd", l.folder(), "-a", "127.0.0.1", "-p", port}, further...)...)
	b := &broker{lab: l, url: "nats://127.0.0.1:" + port}
	l.until("nats-server", p, func() bool {
		b.conn, _ = nats.Connect(b.url)
		return b.conn != nil
	})
	l.cleanup(b.conn.Close)
	b.js = get(jetstream.New(b.conn, jetstream.WithDefaultTimeout(time.Minute)))
	return b
}

// startCluster returns three servers that are ready for streams of three replicas.
func (l *lab) startCluster() (b *broker) {
	var routes, urls []string
	for _, port := range freePorts(3) {
		routes = append(routes, "nats://127.0.0.1:"+port)
	}
	for i, route := range routes {
		b = l.startNATS("-n", fmt.Sprint("n", i), "--cluster_name", "bench", "--cluster", route, "--routes", strings.Join(routes, ","))
		urls = append(urls, b.url)
	}
	b.url = strings.Join(urls, ",")
	l.until("the cluster", nil, func() bool {
		ctx, cancel := context.WithTimeout(l.ctx, 500*time.Millisecond)
		defer cancel()
		_, err := b.js.CreateStream(ctx, jetstream.StreamConfig{Name: "READY", Replicas: 3})
		return err == nil
	})
	return b
}

func (b *broker) deleteStream(name string) {
	if err := b.js.DeleteStream(b.ctx, name); !errors.Is(err, jetstream.ErrStreamNotFound) {
		must(err)
	}
}

// newStream replaces a stream with an empty one. Its subjects are those under its name in lower case.
func (b *broker) newStream(config jetstream.StreamConfig) {
	b.deleteStream(config.Name)
	config.Subjects = []string{strings.ToLower(config.Name) + ".>"}
	get(b.js.CreateStream(b.ctx, config))
}

func (b *broker) stored(stream string) int {
	found, err := b.js.Stream(b.ctx, stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0
	}
	return int(get(found, err).CachedInfo().State.Msgs)
}

// delivered returns how many messages a consumer has sent, or -1 if it does not exist.
func (b *broker) delivered(stream, consumer string) int {
	var info struct {
		Delivered *jetstream.SequenceInfo `json:"delivered"`
	}
	// The client has a call for pull consumers and one for push consumers, and this serves both.
	decode(get(b.conn.Request("$JS.API.CONSUMER.INFO."+stream+"."+consumer, nil, time.Minute)).Data, &info)
	if info.Delivered == nil {
		return -1
	}
	return int(info.Delivered.Consumer)
}

// fill publishes to an empty stream, and waits for the disk so that no timing pays for it.
func (b *broker) fill(stream string, messages records, subject func(id int) string) {
	const window = 1 << 20
	id, unconfirmed := 0, 0
	for message := range messages {
		id++
		if unconfirmed += len(message) + 100; unconfirmed < window {
			must(b.conn.Publish(subject(id), message))
			continue
		}
		unconfirmed = 0
		get(b.js.Publish(b.ctx, subject(id), message))
	}
	b.until("the backlog", nil, func() bool { return b.stored(stream) == id })
	syscall.Sync()
}

func (b *broker) messages(stream string) records {
	return func(yield func([]byte) bool) {
		consumer := get(b.js.CreateConsumer(b.ctx, stream, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true}))
		messages := get(consumer.Messages(jetstream.PullMaxMessages(10_000)))
		defer messages.Stop()
		for range consumer.CachedInfo().NumPending {
			if !yield(get(messages.Next(jetstream.NextMaxWait(time.Minute))).Data()) {
				return
			}
		}
	}
}
