package stream

import (
	"fmt"
	"strings"
)

// maxPublishSubject keeps a publish within the server's default limit on a protocol line, past which it
// closes the connection.
const maxPublishSubject = 3500

// checkPublishSubject refuses what a message cannot be sent to.
func checkPublishSubject(subject string) error {
	for token := range strings.SplitSeq(subject, ".") {
		if token == "*" || token == ">" {
			return fmt.Errorf("subject %.100q has a wildcard: a message goes to one subject", subject)
		}
	}
	return checkFilter(subject)
}

// checkFilter is checkPublishSubject with wildcards allowed.
func checkFilter(subject string) error {
	var problem string
	switch {
	case subject == "":
		problem = "is empty"
	case len(subject) > maxPublishSubject:
		problem = fmt.Sprintf("is longer than %d bytes", maxPublishSubject)
	case strings.ContainsFunc(subject, func(r rune) bool { return r <= ' ' || r == 0x7f }):
		problem = "has a space or a control character"
	case subject[0] == '.' || subject[len(subject)-1] == '.' || strings.Contains(subject, ".."):
		problem = "has an empty token: each dot must stand between two names"
	case strings.HasPrefix(subject, ">.") || strings.Contains(subject, ".>."):
		problem = "goes on after >, which must be its last token"
	default:
		return nil
	}
	return fmt.Errorf("subject %.100q %s", subject, problem)
}

// checkHeaderName refuses what cannot be the name of a header.
func checkHeaderName(name string) error {
	illegal := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }
	if name == "" || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf("header name %q is not valid: use letters, digits and -", name)
	}
	return nil
}

// steersPublishing reports whether a header speaks to the server or to a writer's recovery, and not to
// the message's readers.
func steersPublishing(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, "nats-") ||
		strings.EqualFold(name, stampHeader) || strings.EqualFold(name, stampCheckpointHeader)
}
