package display

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Text returns text with its control characters written out, but for line ends and tabs.
func Text(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

var oneLine = strings.NewReplacer("\n", `\n`, "\r", `\r`, "\t", `\t`)

// Line returns text as one line, with all its control characters written out.
func Line(text string) string { return escape(oneLine.Replace(text), "") }

// escape uses JSON's notation, so that JSON stays valid. Bytes that are not UTF-8 become U+FFFD.
func escape(text, keep string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Shorten cuts text to at most so many characters.
func Shorten(text string, most int) string {
	if cut := fmt.Sprintf("%.*s", most, text); len(cut) < len(text) {
		return fmt.Sprintf("%.*s…", most-1, text)
	}
	return text
}

// Time writes a moment in the local zone, and nothing for the zero time.
func Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// Duration writes a length of time with no more digits than matter.
func Duration(d time.Duration) string {
	if d < 10*time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
