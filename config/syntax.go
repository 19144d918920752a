package config

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// syntaxHints explain YAML's errors by what the line looks like. The first that matches is given.
var syntaxHints = []struct {
	line *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`^[ -]*\t`), "this line is indented with a tab: use spaces"},
	{regexp.MustCompile("^ *```"), "this line is a Markdown fence: delete it"},
	{regexp.MustCompile(`[\[{]{65}`), "values nest too deep"},
	{regexp.MustCompile(`[“”„‘’]`), curlyQuotes},
	{regexp.MustCompile(`[{\[,]\s*(?:[\w-]+:\s+)?[^"'{\[,]*\$\{`), `inside { } or [ ], put quotes around a value that has ${…}, as in "${env.NAME}"`},
	{regexp.MustCompile(`"[^"]*\\[^"\\nt][^"]*"`), `in "double quotes" a backslash begins an escape: use 'single quotes'`},
	{regexp.MustCompile(`[:,\[-] *[*>|%@&!` + "`]"), "put quotes around a value that begins with * > | % @ & ! or `"},
	{regexp.MustCompile(`: +("[^"]*"|'[^']*'|\[[^\]]*\]) *[^\s,}\]#]`), "a value that only begins with a quote or [ needs quotes around all of it"},
	{regexp.MustCompile(`[{\[].*\([^)]*,`), quoteInFlow},
	{regexp.MustCompile(`\w: +[^"'{\[\s].*: `), `put quotes around a value that has ": " in it`},
	{regexp.MustCompile(`[{\[].*[\[?]`), quoteInFlow},
	{regexp.MustCompile(`^[ -]*\w+:[^\s/]`), "put a space after the colon"},
}

const (
	curlyQuotes = `curly quotes are not quotes here: type " or '`
	quoteInFlow = "inside { } or [ ], put quotes around a value that has any of , [ ] { } ?"
)

// quotedInSyntaxError finds a name that YAML quotes, which may be a password that begins with * or !.
var quotedInSyntaxError = regexp.MustCompile(` '[^']{2,}'`)

var oddSpaceInSyntax = regexp.MustCompile(`^[ -]*(?:\w+:)?([\x{A0}\x{2007}\x{202F}\x{3000}])`)

// noticedLater finds the errors that are better placed where their token began.
var noticedLater = regexp.MustCompile(`end of stream|expected ':'|alphabetic`)

func (d decoder) syntaxError(err error) {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		d.failf(position{1, 1}, "not valid YAML")
		return
	}
	at := position{max(syntax.Mark.Line, 1), max(syntax.Mark.Column, 1)}
	message, hint := syntax.Message, "check the indentation, and that each quote and bracket is closed"
	if strings.Contains(message, "anchor") {
		message = quotedInSyntaxError.ReplaceAllString(message, "")
	}
	if syntax.ContextMark.Line > 0 && (noticedLater.MatchString(message) || at.line > len(d.lines)) {
		at = position{max(syntax.ContextMark.Line, 1), max(syntax.ContextMark.Column, 1)}
	}
	for _, h := range syntaxHints {
		if h.line.MatchString(d.from(position{at.line, 1}, searched)) {
			hint = h.hint
			break
		}
	}
	// YAML takes such a space for text, and so may stumble only on a later line.
	for line := at.line; line > 0; line-- {
		text := d.from(position{line, 1}, searched)
		if found := oddSpaceInSyntax.FindStringSubmatchIndex(text); found != nil {
			at, hint = position{line, utf8.RuneCountInString(text[:found[2]]) + 1}, "this is a non-breaking space: type a plain one"
			break
		}
	}
	d.failf(at, "not valid YAML: %s (%s)", message, hint)
}
