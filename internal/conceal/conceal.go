// Package conceal finds passwords, and takes secrets out of text that is shown.
package conceal

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const hiddenPassword = "***"

// minBytes keeps values such as 1 or eu from being struck out of every word and number that has them.
const minBytes = 4

// Secrets map each value that must not be shown to the text that stands for it.
type Secrets map[string]string

// Passwords are found by pattern, because those in a URL that does not parse are the likeliest to be quoted.
var (
	passwordInURL     = regexp.MustCompile(`://[^\s:/]*:(\S+)@`)
	passwordInAddress = regexp.MustCompile(`://[^\s:/]*:([^\s@]+)@`)
	passwordInSetting = regexp.MustCompile(`(?i)password\s*=\s*(?:'((?:[^'\\]|\\.)*)'|([^\s&"']+))`)
	passwordInOptions = regexp.MustCompile(`(?i)(?:^|\s)password\s*=\s*([^\s']\S*)`)
	backslashEscape   = regexp.MustCompile(`\\(.)`)
)

// Passwords returns those of the URLs and connection strings in text, as written and unescaped.
func Passwords(text string) (found []string) {
	for _, pattern := range []*regexp.Regexp{passwordInURL, passwordInAddress, passwordInSetting, passwordInOptions} {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			password := cmp.Or(match[1:]...)
			unescaped, _ := url.PathUnescape(password)
			found = append(found, password, unescaped, backslashEscape.ReplaceAllString(password, "$1"))
		}
	}
	return slices.DeleteFunc(found, func(form string) bool { return form == "" || strings.Contains(form, "${") })
}

// AddPasswords adds the [Passwords] in text.
func (s Secrets) AddPasswords(text string) {
	for _, password := range Passwords(text) {
		s[password] = cmp.Or(s[password], hiddenPassword)
	}
}

// Replacer takes the secrets out of text. One of under four bytes counts only where it is in double quotes,
// or in the place of a password.
func (s Secrets) Replacer() *strings.Replacer {
	var pairs []string
	// Longest first, because one secret may hold another.
	for _, secret := range slices.SortedFunc(maps.Keys(s), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }) {
		shown, quoted := s[secret], strconv.Quote(secret) // Errors often print values with %q.
		if len(secret) >= minBytes {
			pairs = append(pairs, secret, shown, quoted[1:len(quoted)-1], shown)
		} else if secret != "" {
			pairs = append(pairs, quoted, `"`+shown+`"`)
			for _, place := range []string{":%@", "password=%", "password='%'"} {
				pairs = append(pairs, strings.Replace(place, "%", secret, 1), strings.Replace(place, "%", shown, 1))
			}
		}
	}
	return strings.NewReplacer(pairs...)
}
