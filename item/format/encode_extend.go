package format

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/batchd/batchd/item"
)

// An Ending says how records are added to a file.
type Ending struct {
	// Tail is the end of the file that must be cut off first: the bracket that closes a JSON array.
	Tail []byte

	begun     bool // The file has its head.
	vacant    bool // It is an array with no elements.
	lineBreak bool // Its last line is not ended.
}

// Extend returns the bytes that add records to a file, in place of the Tail of its ending, and the
// ending that it has then. The zero Ending is that of an empty file. The bytes may be those of records.
func (e *Encoder) Extend(at Ending, records []byte) ([]byte, Ending, error) {
	var lead []byte
	if !at.begun {
		lead = e.Head()
	} else if at.lineBreak {
		lead = []byte("\n")
	}
	if !at.begun || at.vacant {
		records = e.First(records)
	}
	tail, err := e.packedTail()
	if err != nil {
		return nil, at, err
	}
	after := Ending{Tail: tail, begun: true}
	if e.style.Compression == Uncompressed && len(lead) == 0 {
		return append(records, tail...), after, nil
	}
	data, err := e.pack(lead, records)
	return append(data, tail...), after, err
}

// packedTail is a frame of its own, so that it can be cut off a compressed file.
func (e *Encoder) packedTail() ([]byte, error) {
	if e.Tail() == nil {
		return nil, nil
	}
	return e.pack(e.Tail(), nil)
}

func (e *Encoder) pack(lead, records []byte) ([]byte, error) {
	var packed bytes.Buffer
	packed.Grow(len(records) / 4)
	err := e.style.Compression.writeFrame(&packed, func(w io.Writer) error {
		if _, err := w.Write(lead); err != nil {
			return err
		}
		_, err := w.Write(records)
		return err
	})
	return packed.Bytes(), err
}

// FindEnding examines a file that is to be extended. A compressed file is read through, which also
// shows that it was not cut short, but for its first known bytes if an Extend left it at that size.
func (e *Encoder) FindEnding(file *io.SectionReader, known int64) (Ending, error) {
	switch size := file.Size(); {
	case size == 0:
		return Ending{}, nil
	case e.style.Compression == Uncompressed || known == 0 || known > size:
	case known == size:
		tail, err := e.packedTail()
		return Ending{Tail: tail, begun: true}, err
	case e.Tail() == nil:
		at, err := e.FindEnding(io.NewSectionReader(file, known, size-known), 0)
		if err == nil { // Otherwise it is another file by now.
			at.begun = true
			return at, nil
		}
	}
	last, err := e.style.lastBytes(file)
	switch {
	case err != nil:
		return Ending{}, err
	case e.style.Format == JSON:
		return e.arrayEnding(file, last)
	case len(bytes.TrimPrefix(last, []byte(utf8Mark))) == 0:
		return Ending{}, nil
	}
	return Ending{begun: true, lineBreak: !bytes.HasSuffix(last, []byte("\n"))}, nil
}

// endingWindow is how much of the end of a file is looked at.
const endingWindow = 4096

func (s Style) lastBytes(file *io.SectionReader) ([]byte, error) {
	var mark [2]byte
	if _, err := file.ReadAt(mark[:], 0); err == nil && hasUTF16Mark(mark[:]) {
		return nil, errors.New("it is UTF-16, and batchd writes UTF-8")
	}
	if s.Compression == Uncompressed {
		return io.ReadAll(io.NewSectionReader(file, max(file.Size()-endingWindow, 0), endingWindow))
	}
	content, err := decompress(io.NewSectionReader(file, 0, file.Size()), s.Compression)
	var last lastWriter
	if err == nil {
		defer content.Close()
		_, err = io.Copy(&last, content)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not a whole %s file: %w", s.Compression, err)
	}
	return last, nil
}

// A lastWriter keeps the end of what is written to it.
type lastWriter []byte

func (l *lastWriter) Write(p []byte) (int, error) {
	kept := append(*l, p[max(len(p)-endingWindow, 0):]...) //nolint:gocritic // Its end is moved back to the start below.
	*l = append(kept[:0], kept[max(len(kept)-endingWindow, 0):]...)
	return len(p), nil
}

func (e *Encoder) arrayEnding(file *io.SectionReader, last []byte) (Ending, error) {
	const space = " \t\r\n"
	elements, closed := bytes.CutSuffix(bytes.TrimRight(last, space), []byte("]"))
	if !closed {
		return Ending{}, errors.New("it does not end as a JSON array does")
	}
	elements = bytes.TrimRight(elements, space)
	at := Ending{Tail: last[len(elements):], begun: true, vacant: bytes.HasSuffix(elements, []byte("["))}
	if e.style.Compression == Uncompressed {
		return at, nil
	}
	var err error
	if at.Tail, err = e.packedTail(); err != nil {
		return Ending{}, err
	}
	end := make([]byte, len(at.Tail))
	if _, err := file.ReadAt(end, file.Size()-int64(len(end))); err != nil || !bytes.Equal(end, at.Tail) {
		return Ending{}, errors.New("it is a compressed JSON array that was written in one piece")
	}
	return at, nil
}

// ReadHeader returns the columns of a file that is to be extended, or nil if it has no header row.
func (s Style) ReadHeader(file io.Reader) ([]string, error) {
	if !s.delimited() || s.NoHeader {
		return nil, nil
	}
	content, err := decompress(file, s.Compression)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	rows := csv.NewReader(transform.NewReader(io.LimitReader(content, item.MaxBytes), unicode.BOMOverride(transform.Nop)))
	rows.Comma, _ = utf8.DecodeRuneInString(s.cellStyle().separator)
	names, err := rows.Read()
	if errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("its header cannot be read: %w", err)
	}
	for i, name := range names {
		if bare, escaped := strings.CutPrefix(name, "'"); escaped && opensAsFormula(bare) {
			names[i] = bare
		}
	}
	if len(s.Columns) > 0 && !slices.Equal(names, s.Columns) {
		return nil, fmt.Errorf("its header is %q, and columns is %q", names, s.Columns)
	}
	return names, nil
}
