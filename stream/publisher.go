package stream

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// publishTimeout is the longest wait for an ack. A stream that changes its leader drops messages unanswered.
const publishTimeout = 10 * time.Second

// An outgoing message has an id that is the same on every attempt to send it.
type outgoing struct {
	id      string
	subject string
	headers []outgoingHeader
	data    []byte
}

type outgoingHeader struct{ name, value string }

func (m *outgoing) size() int {
	size := len(m.data)
	for _, h := range m.headers {
		size += len(h.name) + len(": ") + len(h.value) + len("\r\n")
	}
	return size
}

// A publisher sends messages in rounds, such that whatever fails, the stream holds a prefix of them.
// A round is one of two kinds:
//
//   - A chain: each message names the one before it as the stream's last, so the server refuses all that
//     follow a lost or refused one. Expected sequences would cost the server less, but another
//     publisher's message can fill the place of a refused one and hide the gap. In a cluster a chain is
//     only ever one message long: see [publishPace].
//   - An atomic batch, which the server stores whole and syncs once.
//
// The first message of either kind has its id as Nats-Msg-Id, so a round that another process has
// already begun is refused.
type publisher struct {
	to         *destination
	conn       *nats.Conn
	reconnects uint64
	oldError   error // The connection's last, when the publisher was made.
	inbox      string
	token      string // Tells this publisher's batches from all others.
	sub        *nats.Subscription
	replies    chan *nats.Msg
	rtt        time.Duration
	rounds     int
	pace       publishPace
	// ackEach has the server answer every message of a chain, and not only the first and the last. That
	// is a sixth slower, and tells exactly where a chain broke.
	ackEach bool

	msg    nats.Msg // Reused, as are its headers' values.
	values [3]string
}

// A published round says what became of the messages, from the first on.
type published struct {
	stored int
	// last is the stream sequence of the last one stored.
	last uint64
	// doubtful counts those after it of which only the stream's tail can tell.
	doubtful int
	// duplicate says that the server knew the id of the next one, and moved that the stream did not end
	// where it was expected to.
	duplicate, moved bool
}

// openPublisher returns a publisher to the stream of one subject.
func openPublisher(ctx context.Context, client *Client, subject string) (*publisher, error) {
	if err := checkPublishSubject(subject); err != nil {
		return nil, err
	}
	to, err := findDestination(ctx, client, "", subject)
	if err != nil {
		return nil, err
	}
	return newPublisher(to)
}

func newPublisher(to *destination) (*publisher, error) {
	if to.Config.NoAck {
		return nil, fmt.Errorf("stream %s does not acknowledge messages, so none could be known to be stored: "+
			"turn off its no_ack", to.Config.Name)
	}
	conn := to.js.Conn()
	p := &publisher{
		to: to, conn: conn, reconnects: conn.Stats().Reconnects, oldError: conn.LastError(), inbox: conn.NewInbox(),
		replies: make(chan *nats.Msg, 2*maxPublishRound), // A round's, and what is left of the one before.
		pace:    publishPace{window: minPublishRound, unchained: to.clustered()},
		ackEach: !to.keepsHistory(),
		msg:     nats.Msg{Header: nats.Header{}},
	}
	_, p.token, _ = strings.CutLast(p.inbox, ".")
	if to.Config.AllowAtomicPublish {
		p.pace.batch = maxPublishBatch
	}
	var err error
	if p.rtt, err = conn.RTT(); err != nil {
		return nil, Classify(err)
	}
	p.sub, err = conn.ChanSubscribe(p.inbox+".*.*", p.replies)
	return p, Classify(err)
}

func (p *publisher) close() {
	_ = p.sub.Unsubscribe() // It fails only if the connection has closed, which ends the subscription too.
}

// round sends some of msgs, from the first on. If end is set, they are stored only if the stream's last
// sequence is that. It may store none without failing: the next round is then of another kind.
func (p *publisher) round(ctx context.Context, msgs []outgoing, end *uint64) (published, error) {
	n, atomic := p.pace.next(len(msgs))
	for i, bytes := 0, 0; i < n; i++ {
		if bytes += msgs[i].size(); bytes > maxPublishBytes {
			n = max(i, 1)
		}
	}
	p.rounds++
	send := p.chain
	if atomic {
		send = p.batch
	}
	result, err := send(ctx, msgs[:n], end)
	if err != nil {
		err = fmt.Errorf("publish to stream %s: %w", p.to.Config.Name, classifyPublish(err))
	}
	return result, err
}

func (p *publisher) chain(ctx context.Context, msgs []outgoing, end *uint64) (published, error) {
	began := time.Now()
	for i := range msgs {
		p.compose(&msgs[i], i, p.ackEach || i == 0 || i == len(msgs)-1)
		if i == 0 {
			p.expect(end)
		} else {
			p.set(0, jetstream.ExpectedLastMsgIDHeader, msgs[i-1].id)
		}
		p.set(1, jetstream.MsgIDHeader, msgs[i].id)
		if err := p.conn.PublishMsg(&p.msg); err != nil {
			return published{}, err
		}
	}
	result, err := p.settle(ctx, msgs)
	if result.stored == len(msgs) {
		p.pace.chained(len(msgs), time.Since(began)-p.rtt)
	}
	return result, err
}

// settle reads the answers to a chain, up to the first that was not stored.
func (p *publisher) settle(ctx context.Context, msgs []outgoing) (result published, err error) {
	n, answers := len(msgs), p.answers(msgs)
	defer answers.stop()
	for result.stored < n {
		i := result.stored
		if i > 0 && !p.ackEach {
			i = n - 1
		}
		ack, err := answers.wait(ctx, i)
		switch {
		case err != nil:
			return result, err
		case ack.Error != nil || ack.Duplicate && p.to.keepsHistory():
			return p.refused(result, i, ack)
		}
		result.stored, result.last = i+1, ack.Sequence
	}
	return result, nil
}

// refused completes the result of a chain whose message i was answered with ack.
func (p *publisher) refused(result published, i int, ack publishAck) (published, error) {
	const wrongLastID, wrongLastSequence, wrongLastSequenceInFlight = 10070, 10071, 10164
	switch {
	case i > result.stored: // The cause was in one of the answers not asked for.
		result.doubtful, p.ackEach = i+1-result.stored, true
	case ack.Duplicate:
		result.duplicate = true
	case ack.Error.ErrorCode == wrongLastSequence || ack.Error.ErrorCode == wrongLastSequenceInFlight:
		result.moved = true
	case ack.Error.ErrorCode == wrongLastID:
		p.pace.broken(result.stored)
	default:
		return result, ack.Error
	}
	return result, nil
}

func (p *publisher) batch(ctx context.Context, msgs []outgoing, end *uint64) (published, error) {
	id := []string{p.token + strconv.FormatInt(int64(p.rounds), 36)}
	last := len(msgs) - 1
	for i := range msgs {
		p.compose(&msgs[i], i, i == last)
		p.msg.Header["Nats-Batch-Id"] = id
		p.set(2, "Nats-Batch-Sequence", strconv.Itoa(i+1))
		// The server keeps each Nats-Msg-Id in memory for minutes, so a batch spends no more than it needs.
		if i == 0 || !p.to.keepsHistory() {
			p.set(1, jetstream.MsgIDHeader, msgs[i].id)
		} else {
			p.set(1, stampHeader, msgs[i].id)
		}
		if i == 0 {
			p.expect(end)
		}
		if i == last {
			p.msg.Header.Set("Nats-Batch-Commit", "1")
		}
		if err := p.conn.PublishMsg(&p.msg); err != nil {
			return published{}, err
		}
	}
	answers := p.answers(msgs)
	defer answers.stop()
	ack, err := answers.wait(ctx, last)
	const accountFull, batchTooLarge = 10002, 10199
	switch {
	case err != nil:
		return published{}, err
	case ack.Error == nil:
		return published{stored: len(msgs), last: ack.Sequence}, nil
	case ack.Error.ErrorCode == accountFull: // Server 2.15.3 may have stored a part.
		return published{}, ack.Error
	case ack.Error.ErrorCode == batchTooLarge:
		p.pace.batch = len(msgs) / 2
	}
	p.pace.batchRefused()
	return published{}, nil
}

// compose starts p.msg as message i of the round.
func (p *publisher) compose(m *outgoing, i int, answered bool) {
	clear(p.msg.Header)
	for _, h := range m.headers {
		p.msg.Header.Add(h.name, h.value)
	}
	p.msg.Subject, p.msg.Data, p.msg.Reply = m.subject, m.data, ""
	if answered {
		p.msg.Reply = p.inbox + "." + strconv.Itoa(p.rounds) + "." + strconv.Itoa(i)
	}
}

// set sets a header of p.msg without allocating. Each header of one message needs a slot of its own.
func (p *publisher) set(slot int, name, value string) {
	p.values[slot] = value
	p.msg.Header[name] = p.values[slot : slot+1]
}

func (p *publisher) expect(end *uint64) {
	if end != nil {
		p.set(0, jetstream.ExpectedLastSeqHeader, strconv.FormatUint(*end, 10))
	}
}
