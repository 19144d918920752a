// Package capture keeps a tasklet's output of any length as a result that fits in a checkpoint.
package capture

import (
	"strings"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

const (
	// MaxBytes is the most output that is kept whole.
	MaxBytes = 192 << 10
	// excerptBytes fits in a context even if JSON spells each byte with six.
	excerptBytes = 32 << 10
)

// A Head is a writer that keeps one byte more than [MaxBytes], and drops the rest.
type Head []byte

func (h *Head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), MaxBytes+1-len(*h))]...)
	return len(p), nil
}

// Store sets a result to the value of the output or, if that is too long, to its beginning as text.
func (h Head) Store(x *step.Execution, key step.Key[item.Value], value func([]byte) item.Value) error {
	if len(h) <= MaxBytes && key.Set(x.Result, value(h)) == nil {
		return nil
	}
	x.Notef("the result %s is too long, so only its first %d KiB are kept, as text", key, excerptBytes>>10)
	return key.Set(x.Result, Text(h[:min(len(h), excerptBytes)]))
}

// Text returns output as text, with U+FFFD for what is not UTF-8.
func Text(output []byte) item.Value { return item.Text(strings.ToValidUTF8(string(output), "\uFFFD")) }
