package config

import (
	"cmp"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/batchd/batchd/item/eval"
)

const hiddenPassword = "***"

// secrets maps each value that must not be shown to the text that stands for it.
type secrets map[string]string

// Passwords are found by pattern, because those in a URL that does not parse are the likeliest to be quoted.
var (
	passwordInURL     = regexp.MustCompile(`://[^\s:/]*:(\S+)@`)
	passwordInAddress = regexp.MustCompile(`://[^\s:/]*:([^\s@]+)@`)
	passwordInSetting = regexp.MustCompile(`(?i)password\s*=\s*(?:'((?:[^'\\]|\\.)*)'|([^\s&"']+))`)
	passwordInOptions = regexp.MustCompile(`(?i)(?:^|\s)password\s*=\s*([^\s']\S*)`)
	backslashEscape   = regexp.MustCompile(`\\(.)`)
)

func (s secrets) addVariable(name, value string) {
	if value != "" {
		s[value] = "${env." + name + "}"
		s.addPasswords(value)
	}
}

var holeWithEnv = regexp.MustCompile(`\$\{[^{}]*\benv\b[^{}]*\}`)

// addDerived adds what a template makes of variables, such as upper(env.TOKEN).
func (s secrets) addDerived(template string, use eval.Use) {
	for _, hole := range holeWithEnv.FindAllString(template, -1) {
		text, err := eval.Template(hole).Render(nil, use)
		for _, variable := range eval.Template(hole).Env() {
			if err == nil && os.Getenv(variable.Name) != "" {
				s.addVariable(variable.Name, text)
			}
		}
	}
}

// addPasswords adds the passwords of the URLs and connection strings in text, as written and unescaped.
func (s secrets) addPasswords(text string) {
	for _, pattern := range []*regexp.Regexp{passwordInURL, passwordInAddress, passwordInSetting, passwordInOptions} {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			password := cmp.Or(match[1:]...)
			unescaped, _ := url.PathUnescape(password)
			for _, form := range []string{password, unescaped, backslashEscape.ReplaceAllString(password, "$1")} {
				if form != "" && !strings.Contains(form, "${") {
					s[form] = cmp.Or(s[form], hiddenPassword)
				}
			}
		}
	}
}

// conceal takes the secrets out of text. One of under four bytes counts only where it is quoted, or placed
// as a password.
func (s secrets) conceal(text string) string {
	if len(s) == 0 {
		return text
	}
	var pairs []string
	// Longest first, because one secret may hold another.
	for _, secret := range slices.SortedFunc(maps.Keys(s), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }) {
		escaped := strconv.Quote(secret)
		pairs = append(pairs, escaped, `"`+s[secret]+`"`, ":"+secret+"@", ":"+s[secret]+"@", "="+secret, "="+s[secret])
		if len(secret) >= 4 {
			pairs = append(pairs, secret, s[secret], escaped[1:len(escaped)-1], s[secret])
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
