package config

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/batchd/batchd/internal/conceal"
)

// The limits of a job file. Those on values and text apply after aliases are expanded.
const (
	maxFileBytes = 1 << 20
	maxTextBytes = 4 << 20
	maxValues    = 200_000
	maxDepth     = 64
)

// A source is a job file. Nothing in it changes once the file is loaded.
type source struct {
	path    string
	loader  Loader
	lines   [][]rune
	secrets conceal.Secrets
}

// searched is how much of a line is looked at, so that long lines do not cost quadratic time.
const searched = 500

// from returns up to so many characters of the rest of a line.
func (s *source) from(at position, length int) string {
	if at.line < 1 || at.line > len(s.lines) {
		return ""
	}
	line := s.lines[at.line-1]
	line = line[min(max(at.column-1, 0), len(line)):]
	return string(line[:min(len(line), length)])
}

var lineBreak = regexp.MustCompile(`\r\n|\r|\n`)

// parse returns the one document of the file.
func (d decoder) parse() *node {
	text, err := readText(d.path)
	if err != nil {
		if onPath, ok := errors.AsType[*fs.PathError](err); ok {
			err = onPath.Err
		}
		d.failf(position{}, "%v", err)
		return nil
	}
	for i, line := range lineBreak.Split(string(text), -1) {
		d.lines = append(d.lines, []rune(line))
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			before := line[:strings.IndexAny(line, "\x00\uFFFD")]
			d.failf(position{i + 1, utf8.RuneCountInString(before) + 1}, "the file is not UTF-8 text: save it with the encoding UTF-8")
			return nil
		}
	}

	var root *node
	for documents := yaml.NewDecoder(bytes.NewReader(text)); len(d.faults) == 0; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			if root == nil {
				d.failf(position{1, 1}, "the file is empty: a job needs steps")
			}
			return root
		case err != nil:
			d.syntaxError(err)
		case len(document.Content) == 0 || document.Content[0].Kind == yaml.ScalarNode && document.Content[0].Value == "":
		case root != nil:
			d.failf(position{document.Line, document.Column}, "a second YAML document begins here: put each job in a file of its own")
		default:
			root = (&expander{decoder: d}).expand(document.Content[0], 0)
		}
	}
	return nil
}

func readText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, errors.New("a job file may be up to 1 MiB: keep data in a file of its own")
	}
	return text, err
}
