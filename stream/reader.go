package stream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// A Reader reads the messages of one JetStream stream, in order. Its position outlives runs, unless it
// reads a range.
type Reader struct {
	NATS     *Client  `yaml:"-"`
	Subject  []string `yaml:"subject" as:"subject" doc:"The subject to read, or a list of subjects in one stream. Wildcards are allowed. Without it, the whole stream is read."`
	Stream   string   `yaml:"stream" doc:"The stream. By default it is found from the subject."`
	Consumer string   `yaml:"consumer" default:"<job>-<step>" doc:"The durable pull consumer, which is created if it is missing. No other program may use it."`
	Follow   bool     `yaml:"follow" doc:"Run until stopped. Otherwise the step ends at the last message that the stream held when the step first started."`
	Start    string   `yaml:"start" default:"first" doc:"Where a new consumer begins: first, new, a sequence or a time."`
	From     string   `yaml:"from" doc:"The sequence or time at which a range begins. A range is read without moving the consumer."`
	Until    string   `yaml:"until" doc:"The last sequence of a range, or the time before which it ends."`
	Format   string   `yaml:"format" enum:"json,text,bytes" default:"json" doc:"What each message holds."`
	Missed   string   `yaml:"missed" enum:"fail,ignore" default:"fail" doc:"What to do when the stream's limits have removed messages that the step had not read."`
}

var _ interface {
	step.Source[item.Item]
	step.Streaming
	step.Decoder[item.Item]
} = Reader{}

// Validate checks the settings against each other.
func (r Reader) Validate() error {
	switch {
	case len(r.Subject) == 0 && r.Stream == "":
		return errors.New("set subject or stream")
	case r.Format != "" && r.Format != "json" && r.Format != "text" && r.Format != "bytes":
		return fmt.Errorf("format %q is not json, text or bytes", r.Format)
	case r.Missed != "" && r.Missed != "fail" && r.Missed != "ignore":
		return fmt.Errorf("missed %q is not fail or ignore", r.Missed)
	case r.ranged() && (r.Follow || r.Start != "" || r.Consumer != ""):
		return errors.New("from and until read a fixed range, so they do not go with follow, start or consumer")
	}
	problems := []error{checkAssetName("stream", r.Stream), checkAssetName("consumer", r.Consumer)}
	for _, subject := range r.Subject {
		problems = append(problems, checkFilter(subject))
	}
	_, startErr := parseLandmark("start", cmp.Or(r.Start, "first"))
	from, fromErr := parseLandmark("from", cmp.Or(r.From, "first"))
	until, untilErr := parseLandmark("until", cmp.Or(r.Until, "last"))
	if until.sequence != 0 && until.sequence < from.sequence || !until.time.IsZero() && until.time.Before(from.time) {
		untilErr = fmt.Errorf("until %s is before from %s", r.Until, r.From)
	}
	return cmp.Or(append(problems, startErr, fromErr, untilErr)...)
}

func (r Reader) ranged() bool { return r.From != "" || r.Until != "" }

func checkAssetName(key, name string) error {
	unfit := func(c rune) bool { return strings.ContainsRune(`.*>/\ `, c) || !unicode.IsPrint(c) }
	if strings.ContainsFunc(name, unfit) {
		return fmt.Errorf(`%s %q: NATS allows no spaces and none of . * > / \ in a name`, key, name)
	}
	return nil
}

// Cursor names the consumer. A range has none.
func (r Reader) Cursor(x *step.Execution) step.Cursor {
	if r.ranged() {
		return step.Cursor{}
	}
	// The separators ~ and + are escaped inside the parts, so that no two steps get one name.
	name := r.Consumer
	if name == "" {
		name = escapeName(x.JobName) + "-" + escapeName(x.StepName)
		if x.Namespace != "" && x.Namespace != "batchd" {
			name = escapeName(x.Namespace) + "~" + name
		}
	}
	if x.Partition != nil {
		name += "+" + escapeName(x.Partition.Name)
	}
	return step.Cursor{Name: shortenName(name), Follow: r.Follow}
}

func escapeName(text string) string {
	var name []byte
	for _, c := range []byte(text) {
		if c < utf8.RuneSelf && (unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c))) || c == '-' || c == '_' {
			name = append(name, c)
		} else {
			name = fmt.Appendf(name, "=%02X", c)
		}
	}
	return string(name)
}

// shortenName keeps a name within what a server can use for a folder.
func shortenName(name string) string {
	const longest = 200
	if len(name) <= longest {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s=%x", strings.ToValidUTF8(name[:longest-33], ""), sum[:16])
}

// Prepare creates the consumer if it is missing: an Interest stream drops what no consumer wants, and
// "start: new" counts from here.
func (r Reader) Prepare(ctx context.Context, x *step.Execution) error {
	if r.ranged() {
		return nil
	}
	in, err := r.locate(ctx, x)
	if err != nil {
		return Classify(err)
	}
	consumer, err := in.findDurable(ctx)
	if err != nil || consumer.info != nil {
		return Classify(err)
	}
	start, err := consumer.firstPlace(ctx, false)
	if err == nil {
		_, err = consumer.moveTo(ctx, start.Sequence)
	}
	return Classify(err)
}

// Seek returns the position just before "first", a sequence or a time, or just after "last".
func (r Reader) Seek(ctx context.Context, x *step.Execution, to string) (step.Position, error) {
	if r.ranged() {
		return nil, errors.New("the step reads a range and has no position to move: change from or until")
	}
	mark, err := parseLandmark("seek to", to)
	if err != nil {
		return nil, err
	}
	in, err := r.locate(ctx, x)
	if err != nil {
		return nil, Classify(err)
	}
	if mark.sequence != 0 && mark.sequence <= in.gone() {
		return nil, fmt.Errorf("stream %s holds nothing before sequence %d: seek to first, or to a later sequence",
			in.name, in.gone()+1)
	}
	at, err := in.placeBefore(ctx, mark)
	if err != nil {
		return nil, Classify(err)
	}
	at.Sought = true
	return at.position(), nil
}

// Open puts the consumer at the checkpoint, and refuses a stream that no longer fits it.
func (r Reader) Open(ctx context.Context, x *step.Execution, from step.Checkpoint) (step.Reader[item.Item], error) {
	in, err := r.locate(ctx, x)
	if err != nil {
		return nil, Classify(err)
	}
	reader, err := in.open(ctx, from)
	if err != nil {
		return nil, Classify(err)
	}
	return reader, nil
}

// Decode reads a message that was set aside, in today's format.
func (r Reader) Decode(o step.Origin) (item.Item, error) {
	meta := &item.Meta{Subject: o.Subject, Headers: o.Headers, Sequence: o.Sequence, Time: o.Time}
	return decodeMessage(r.Format, o.Data, meta)
}

func decodeMessage(format string, data []byte, meta *item.Meta) (item.Item, error) {
	switch format {
	case "bytes":
		return item.New(item.Bytes(data), meta), nil
	case "text":
		if !utf8.Valid(data) {
			return item.Item{}, step.Bad(errors.New("the message is not UTF-8 text (format: bytes reads anything)"))
		}
		return item.New(item.Text(string(data)), meta), nil
	}
	it, err := item.FromJSON(data, meta)
	if err != nil {
		return it, step.Bad(err)
	}
	return it, nil
}
