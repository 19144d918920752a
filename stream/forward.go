package stream

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/batchd/batchd/step"
)

// maxForwardedText bounds each header that Forward adds, since an error can quote its item.
const maxForwardedText = 2 << 10

// layoutHeader holds what a file's header said, without which a row of it cannot be read.
const layoutHeader = "Batchd-Layout"

// Forward returns a function for [step.Skip.Forward] that publishes each skipped item to a stream: its
// original bytes and headers, and Batchd- headers that say what went wrong and where. It returns once the
// stream has stored them all, so a stream that is full or missing holds the chunk back.
//
// A chunk that is retried sends its items again with the same Nats-Msg-Id, which the stream drops within its
// duplicate window.
func Forward(client *Client, subject string) func(context.Context, *step.Execution, step.Checkpoint, []step.Skipped) error {
	return func(ctx context.Context, x *step.Execution, cp step.Checkpoint, items []step.Skipped) error {
		if err := forward(ctx, client, subject, x, cp, items); err != nil {
			return fmt.Errorf("skip.subject: %w", err)
		}
		return nil
	}
}

func forward(ctx context.Context, client *Client, subject string, x *step.Execution, cp step.Checkpoint, items []step.Skipped) error {
	p, err := openPublisher(ctx, client, subject)
	if err != nil {
		return err
	}
	defer p.close()
	for _, skipped := range items {
		m := forwarded(subject, x, cp, skipped)
		if p.to.checkSize(&m) != nil {
			// It may have been skipped for its size. Failing here would leave no way past it.
			m.headers = append(forwardHeaders(x, skipped), outgoingHeader{"Batchd-Omitted", strconv.Itoa(len(m.data))})
			m.data = nil
			x.Notef("%s is too large for stream %s, so only its error was sent there; `batchd skipped` has the item",
				skipped.Origin.Where, p.to.Config.Name)
		}
		// One at a time, so that each has its plain id and none depends on the one before.
		if _, err := p.round(ctx, []outgoing{m}, nil); err != nil {
			return err
		}
	}
	return nil
}

func forwarded(subject string, x *step.Execution, cp step.Checkpoint, skipped step.Skipped) outgoing {
	origin := skipped.Origin
	m := outgoing{subject: subject, data: origin.Data, headers: forwardHeaders(x, skipped)}
	if len(origin.Layout) > 0 {
		m.headers = append(m.headers, outgoingHeader{layoutHeader, string(origin.Layout)})
	}
	for _, name := range slices.Sorted(maps.Keys(origin.Headers)) {
		// An item that was forwarded before has the Batchd- headers of that time.
		stale := strings.HasPrefix(name, "Batchd-") && name != layoutHeader
		if steersPublishing(name) || stale || checkHeaderName(name) != nil {
			continue
		}
		for _, value := range origin.Headers[name] {
			m.headers = append(m.headers, outgoingHeader{name, value})
		}
	}

	// The item's place names it. Its index among the skipped can differ when chunks are formed again.
	place := origin.Where
	if place == "" {
		place = strconv.FormatInt(skipped.Index, 10)
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %d %q %q %d %d ", cp.Key, cp.Generation, subject, place, origin.Sequence, origin.Line)
	hash.Write(origin.Data)
	m.id = "skipped." + hex.EncodeToString(hash.Sum(nil)[:16])
	return m
}

func forwardHeaders(x *step.Execution, skipped step.Skipped) (headers []outgoingHeader) {
	add := func(name, value string) {
		if value != "" && value != "0" {
			value = strings.ToValidUTF8(value[:min(len(value), maxForwardedText)], "")
			headers = append(headers, outgoingHeader{"Batchd-" + name, strings.Join(strings.Fields(value), " ")})
		}
	}
	if skipped.Err != nil {
		add("Error", skipped.Err.Error())
	}
	add("Phase", string(skipped.Phase))
	add("Job", x.JobName)
	add("Step", x.StepName)
	add("Run", x.RunID)
	add("Origin", skipped.Origin.Where)
	add("Subject", skipped.Origin.Subject)
	add("Sequence", strconv.FormatUint(skipped.Origin.Sequence, 10))
	return headers
}
