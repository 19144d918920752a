package stream

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ackPrefix returns the part of an ack subject before its numbers. The subject has one of two forms:
//
//	$JS.ACK.stream.consumer.deliveries.sequence.number.time.pending
//	$JS.ACK.domain.account.stream.consumer.deliveries.sequence.number.time.pending[.more]
func ackPrefix(reply string) string {
	names := 4
	if strings.Count(reply, ".") > 8 {
		names = 6
	}
	tokens := strings.SplitAfterN(reply, ".", names+1)
	return reply[:len(reply)-len(tokens[len(tokens)-1])]
}

// ackNumbers parses what follows the prefix of an ack subject.
func ackNumbers(text string) (numbers [5]uint64, ok bool) {
	at := 0
	for i := range numbers {
		from, n := at, uint64(0)
		for ; at < len(text) && text[at]-'0' < 10; at++ {
			n = n*10 + uint64(text[at]-'0')
		}
		if at == from || at < len(text) && text[at] != '.' {
			return numbers, false
		}
		numbers[i] = n
		at++
	}
	return numbers, true
}

// A receipt is what it takes to ack a batch. It is small, because a sink may hold many for long.
type receipt struct {
	// reply is the ack subject of the last message.
	reply string
	// runs are the messages that need an ack each.
	runs []deliveryRun
}

// A deliveryRun is count deliveries in a row, of consecutive stream sequences.
type deliveryRun struct{ sequence, number, count uint64 }

func (r *receipt) add(d *delivery, each bool) {
	if r.reply = d.msg.Reply; !each {
		return
	}
	if last := len(r.runs) - 1; last >= 0 && r.runs[last].sequence+r.runs[last].count == d.sequence {
		r.runs[last].count++
		return
	}
	r.runs = append(r.runs, deliveryRun{d.sequence, d.number, 1})
}

// An acker sends the acks of one consumer, from one goroutine at a time.
type acker struct {
	conn *nats.Conn
	// each says that an ack covers its own message alone.
	each bool
	// unconfirmed counts the acks since the server last answered one, and latest is the last of them.
	unconfirmed int
	latest      string
}

// maxUnconfirmed keeps a server that deletes more slowly than it delivers from queueing acks without end.
const maxUnconfirmed = 2000

func newAcker(conn *nats.Conn, config jetstream.ConsumerConfig) *acker {
	return &acker{conn: conn, each: config.AckPolicy == jetstream.AckExplicitPolicy}
}

func (a *acker) ack(ctx context.Context, r receipt) error {
	if !a.each {
		return a.send(ctx, r.reply)
	}
	prefix := ackPrefix(r.reply)
	suffix := strings.SplitN(r.reply[len(prefix):], ".", 4)[3] // The server reads no further than the number.
	var subject []byte
	for _, run := range r.runs {
		for i := range run.count {
			subject = append(append(subject[:0], prefix...), "1."...)
			subject = append(strconv.AppendUint(subject, run.sequence+i, 10), '.')
			subject = append(strconv.AppendUint(subject, run.number+i, 10), '.')
			subject = append(subject, suffix...)
			if err := a.send(ctx, string(subject)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *acker) send(ctx context.Context, subject string) error {
	if err := a.conn.Publish(subject, nil); err != nil {
		return fmt.Errorf("ack: %w", err)
	}
	if a.latest, a.unconfirmed = subject, a.unconfirmed+1; a.unconfirmed < maxUnconfirmed {
		return nil
	}
	return a.confirm(ctx)
}

// confirm waits until the server has dealt with the acks sent, by repeating the last with a reply subject.
func (a *acker) confirm(ctx context.Context) error {
	if a.unconfirmed == 0 {
		return nil
	}
	a.unconfirmed = 0
	if _, err := askServer(ctx, a.conn, a.latest, nil); err != nil {
		return fmt.Errorf("ack: %w", err)
	}
	return nil
}
