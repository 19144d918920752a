package format

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/batchd/batchd/item"
)

const (
	// Blocks start small and double, so that a chunk of many small files holds little memory.
	firstBlock, fullBlock = 1 << 10, 256 << 10
	// zstdWindow is the most memory that a file may ask for, and the zstd program's own default limit.
	zstdWindow = 128 << 20
	utf8Mark   = "\xef\xbb\xbf"
)

var errTooLarge = fmt.Errorf("an item is over the limit of %d MiB", item.MaxBytes>>20)

// An input is the text of a file, read in blocks. Items point into the blocks, so none is used twice.
type input struct {
	source io.Reader
	// rest is the text that was read and not yet taken. It begins at offset, on line.
	rest         string
	offset, line int64
	// ended says that nothing follows rest.
	ended bool
	block int
}

// more lengthens rest or ends the input. It doubles a rest that fills a block, which keeps it linear to
// scan a long item again after each call.
func (in *input) more() error {
	const most = item.MaxBytes + len("\r\n") + 1
	if len(in.rest) >= most {
		return errTooLarge
	}
	in.block = min(max(2*in.block, firstBlock), fullBlock)
	block := make([]byte, min(max(in.block, 2*len(in.rest)), most))
	n := copy(block, in.rest)
	for n < len(block) && !in.ended {
		read, err := in.source.Read(block[n:])
		n += read
		if in.ended = isEnd(err); err != nil && !in.ended {
			return err
		}
	}
	in.rest = unsafe.String(&block[0], n)
	return nil
}

func isEnd(err error) bool {
	return err == io.EOF //nolint:errorlint // A wrapped EOF is a broken connection, and not the end of the file.
}

// hold reads on until rest has n bytes or the input ends.
func (in *input) hold(n int) error {
	for len(in.rest) < n && !in.ended {
		if err := in.more(); err != nil {
			return err
		}
	}
	return nil
}

func (in *input) take(bytes int, lines int64) {
	in.rest = in.rest[bytes:]
	in.offset += int64(bytes)
	in.line += lines
}

func (in *input) done() bool { return in.ended && in.rest == "" }

// takeLine takes the next line and returns it without its end.
func (in *input) takeLine() (string, error) {
	for {
		size := lineLength(in.rest)
		if next, ok := pastLineEnd(in.rest, size, in.ended); ok {
			line := in.rest[:size]
			in.take(next, 1)
			return line, nil
		}
		if err := in.more(); err != nil {
			return "", err
		}
	}
}

// lineLength looks through a window at a time, or a file with one kind of line end would be searched to
// its end for the other kind on every line.
func lineLength(text string) int {
	const window = 512
	for from := 0; from < len(text); from += window {
		part := text[from:min(from+window, len(text))]
		feed := strings.IndexByte(part, '\n')
		if feed >= 0 {
			part = part[:feed]
		}
		if i := strings.IndexByte(part, '\r'); i >= 0 {
			return from + i
		}
		if feed >= 0 {
			return from + feed
		}
	}
	return len(text)
}

// pastLineEnd steps over the LF, CRLF, CR or end of input at text[i], unless it takes more text to tell.
func pastLineEnd(text string, i int, ended bool) (next int, ok bool) {
	switch {
	case i == len(text):
		return i, ended
	case text[i] == '\n':
		return i + 1, true
	case i+1 == len(text):
		return i + 1, ended
	case text[i+1] == '\n':
		return i + 2, true
	}
	return i + 1, true
}

func countLineEnds(text string) int64 {
	n := strings.Count(text, "\n")
	if returns := strings.Count(text, "\r"); returns > 0 {
		n += returns - strings.Count(text, "\r\n")
	}
	return int64(n)
}

// decompress returns the content of a compressed file. An empty file has none.
func decompress(file io.Reader, compression Compression) (io.ReadCloser, error) {
	switch compression {
	case Gzip:
		content, err := gzip.NewReader(bufio.NewReaderSize(file, 32<<10))
		if isEnd(err) {
			return io.NopCloser(strings.NewReader("")), nil
		}
		return damageReporter{content, compression}, damaged(compression, err)
	case Zstd:
		content, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
		if err != nil {
			return nil, err
		}
		return damageReporter{content.IOReadCloser(), compression}, nil
	}
	return io.NopCloser(file), nil
}

type damageReporter struct {
	io.ReadCloser
	compression Compression
}

func (r damageReporter) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	return n, damaged(r.compression, err)
}

func damaged(compression Compression, err error) error {
	switch {
	case err == nil || isEnd(err):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the %s data is cut short, so get the whole file: %w", compression, err)
	}
	return fmt.Errorf("cannot read the file as %s: %w", compression, err)
}

// openText turns the content of a file into UTF-8. Where that changes no byte, offsets in the text are
// those of the content.
func (d *Decoder) openText(content io.Reader) error {
	buffered := bufio.NewReader(content)
	mark, err := buffered.Peek(len(utf8Mark))
	if err != nil && !isEnd(err) {
		return err
	}
	var declared transform.Transformer = transform.Nop
	if d.encoding != nil {
		declared = d.encoding.NewDecoder()
	}
	d.in = input{source: transform.NewReader(buffered, unicode.BOMOverride(declared)), line: 1}
	if string(mark) == utf8Mark {
		d.in.offset, d.layout.Marked = int64(len(mark)), true
	} else {
		d.layout.Transcoded = d.encoding != nil || hasUTF16Mark(mark)
	}
	return nil
}

func hasUTF16Mark(start []byte) bool {
	return bytes.HasPrefix(start, []byte("\xff\xfe")) || bytes.HasPrefix(start, []byte("\xfe\xff"))
}

// checkText refuses bytes that are not text in the file's encoding. The decoders of other encodings
// than UTF-8 put U+FFFD in their place.
func (l *Layout) checkText(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("the text is not UTF-8: set encoding to that of the file, such as windows-1252 or euc-kr")
	}
	if l.Transcoded && strings.Contains(text, "\ufffd") {
		return errors.New("some bytes are not text in the file's encoding: check encoding")
	}
	return nil
}

// view returns the bytes of s, which must not be changed.
func view(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// A slab hands out parts of larger allocations, and none of them twice.
type slab[T any] struct {
	free []T
	size int
}

func (s *slab[T]) take(n int) []T {
	if len(s.free) < n {
		var one T
		s.size = min(max(2*s.size, 1), 32<<10/int(unsafe.Sizeof(one))-1)
		s.free = make([]T, max(s.size/n, 1)*n)
	}
	part := s.free[:n:n]
	s.free = s.free[n:]
	return part
}
