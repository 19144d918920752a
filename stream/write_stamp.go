package stream

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// stampHeader holds the stamp of a message that has no Nats-Msg-Id to hold it.
	stampHeader = "Batchd-Stamp"
	// stampCheckpointHeader is on the last message of a commit, and holds its checkpoint, with no
	// contexts, as base64 JSON.
	stampCheckpointHeader = "Batchd-Checkpoint"

	stampFormat = "1"
)

// A stamp names the output of one item for ever. Its text is KEY.FORMAT.GENERATION.SEQUENCE: a hash of
// the checkpoint's key, and numbers of which the generation is in base 36.
type stamp struct{ generation, sequence uint64 }

func (s stamp) after(o stamp) bool {
	return s.generation > o.generation || s.generation == o.generation && s.sequence > o.sequence
}

// A stampKey is the start of all stamps of one checkpoint.
type stampKey string

func newStampKey(key string) stampKey {
	hash := sha256.Sum256([]byte(key))
	return stampKey(base64.RawURLEncoding.EncodeToString(hash[:9]) + ".")
}

// prefix returns the text of a generation's stamps, up to the sequence.
func (k stampKey) prefix(generation uint64) string {
	return string(k) + stampFormat + "." + strconv.FormatUint(generation, 36) + "."
}

// find returns the stamp of a message, if it has one of this key.
func (k stampKey) find(header nats.Header) (s stamp, found bool, err error) {
	text := header.Get(stampHeader)
	if text == "" {
		text = header.Get(jetstream.MsgIDHeader)
	}
	return k.parse(text)
}

func (k stampKey) parse(text string) (s stamp, found bool, err error) {
	text, found = strings.CutPrefix(text, string(k))
	if !found {
		return s, false, nil
	}
	format, text, _ := strings.Cut(text, ".")
	if format != stampFormat {
		return s, false, fmt.Errorf("this step's messages have stamps of format %s and this batchd reads %s: "+
			"upgrade batchd", format, stampFormat)
	}
	generation, sequence, _ := strings.Cut(text, ".")
	var generationErr, sequenceErr error
	s.generation, generationErr = strconv.ParseUint(generation, 36, 64)
	s.sequence, sequenceErr = strconv.ParseUint(sequence, 10, 64)
	return s, generationErr == nil && sequenceErr == nil, nil
}
