package stream

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"golang.org/x/sync/semaphore"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// PublishLines stores each line of r that is not blank as a message, in order, and returns how many it
// stored. A line is sent as soon as r has no more ready. A byte order mark may announce UTF-16. It fails
// if no stream stores the subject. After an error, the stream holds the lines before the one that the error
// names, and if the server stopped answering perhaps some that follow directly.
func PublishLines(ctx context.Context, client *Client, subject string, r io.Reader) (int, error) {
	p, err := openPublisher(ctx, client, subject)
	if err != nil {
		return 0, err
	}
	defer p.close()
	p.ackEach = true

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := &publishQueue{ready: make(chan outgoing, maxPublishRound), room: semaphore.NewWeighted(2 * maxPublishBytes)}
	go func() {
		defer close(lines.ready)
		lines.err = lines.fill(ctx, r, p.to, subject)
	}()
	var msgs []outgoing
	for stored := 0; ; {
		if msgs, err = lines.take(ctx, msgs); len(msgs) == 0 {
			return stored, err
		}
		result, err := p.round(ctx, msgs, nil)
		stored += result.stored
		if err == nil && result.duplicate {
			err = errors.New("the stream took it for a duplicate")
		}
		if err != nil {
			return stored, fmt.Errorf("line %s: %w", msgs[result.stored].id[publishIDLength:], err)
		}
		msgs = lines.drop(msgs, result.stored)
	}
}

// publishIDLength is the length of the random start of a line's id, which its number follows.
const publishIDLength = 16

// A publishQueue reads lines ahead of a publisher, so that a pipe's small reads add up to full rounds.
type publishQueue struct {
	ready chan outgoing
	room  *semaphore.Weighted // In bytes.
	err   error               // Set before ready is closed.
}

func (q *publishQueue) fill(ctx context.Context, r io.Reader, to *destination, subject string) error {
	text := transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	lines := bufio.NewReaderSize(text, max(to.room, 0)+len("\r\n"))
	id := rand.Text()[:publishIDLength]
	for number := 1; ; number++ {
		line, err := lines.ReadSlice('\n')
		last := errors.Is(err, io.EOF)
		line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		switch {
		case errors.Is(err, bufio.ErrBufferFull) || len(line) > to.room:
			return fmt.Errorf("line %d: %w", number, to.tooLarge())
		case err != nil && !last:
			return fmt.Errorf("line %d: %w", number, err)
		case len(bytes.TrimSpace(line)) > 0:
			if err := q.room.Acquire(ctx, queuedBytes(line)); err != nil {
				return err
			}
			select {
			case q.ready <- outgoing{id: id + strconv.Itoa(number), subject: subject, data: bytes.Clone(line)}:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if last {
			return nil
		}
	}
}

func queuedBytes(line []byte) int64 { return int64(min(len(line), maxPublishBytes)) }

// take adds the lines that have been read to msgs. If there are none it waits, and at the end returns none.
func (q *publishQueue) take(ctx context.Context, msgs []outgoing) ([]outgoing, error) {
	if len(msgs) == 0 {
		select {
		case m, open := <-q.ready:
			if !open {
				return nil, q.err
			}
			msgs = append(msgs, m)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	for len(msgs) < maxPublishRound && len(q.ready) > 0 {
		msgs = append(msgs, <-q.ready)
	}
	return msgs, nil
}

// drop removes the first n of msgs, making room for more.
func (q *publishQueue) drop(msgs []outgoing, n int) []outgoing {
	var size int64
	for _, m := range msgs[:n] {
		size += queuedBytes(m.data)
	}
	q.room.Release(size)
	return slices.Delete(msgs, 0, n)
}
