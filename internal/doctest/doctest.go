// Package doctest finds the code that the manual shows, so that tests run it as it is written.
package doctest

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Root returns the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// A Block is a fenced block of a page.
type Block struct {
	// Heading is the nearest one above the block.
	Heading, Language, Text string
}

// Blocks returns the blocks of a page, whose path starts at the top of the checkout.
func Blocks(t testing.TB, page string) (blocks []Block) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(Root(), page))
	if err != nil {
		t.Fatal(err)
	}
	var heading string
	inside := false
	for line := range strings.Lines(string(content)) {
		language, fence := strings.CutPrefix(line, "```")
		switch {
		case fence && !inside:
			blocks = append(blocks, Block{Heading: heading, Language: strings.TrimSpace(language)})
		case !fence && inside:
			blocks[len(blocks)-1].Text += line
		case strings.HasPrefix(line, "#"):
			heading = strings.TrimSpace(strings.TrimLeft(line, "#"))
		}
		inside = inside != fence
	}
	return blocks
}

// Find returns the text of the first block in a language under a heading.
func Find(t testing.TB, page, heading, language string) string {
	t.Helper()
	for _, block := range Blocks(t, page) {
		if block.Heading == heading && block.Language == language {
			return block.Text
		}
	}
	t.Fatalf("%s has no %s block under %q", page, language, heading)
	return ""
}
