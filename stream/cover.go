package stream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
)

// coverAge is how long a stream of batchd's own keeps a message.
const coverAge = 30 * 24 * time.Hour

// Cover returns the name of the stream that stores a subject, so that a message sent while nothing is
// listening can be read later. Where there is none it creates one, which keeps messages for 30 days,
// on three servers if the cluster has them.
func (c *Client) Cover(ctx context.Context, namespace, subject string) (string, error) {
	name, err := c.cover(ctx, cmp.Or(namespace, "batchd"), subject)
	return name, Classify(err)
}

func (c *Client) cover(ctx context.Context, namespace, subject string) (string, error) {
	if err := checkFilter(subject); err != nil {
		return "", err
	}
	js, err := c.JetStream(ctx)
	if err != nil {
		return "", err
	}
	names, err := streamsMeeting(ctx, js, subject)
	switch {
	case err != nil:
		return "", err
	case len(names) > 0:
		found, err := js.Stream(ctx, names[0])
		if err != nil || anyFilterCovers(found.CachedInfo().Config.Subjects, subject) {
			return names[0], err
		}
		return "", fmt.Errorf("only a part of subject %s is stored, in stream %s: narrow the subject, or have one stream store all of it",
			subject, strings.Join(names, " and "))
	// A stream answers each request that it stores, ahead of the service that it was meant for.
	case filtersMeet(subject, namespace+".start.*") || filtersMeet(subject, namespace+".status.*") || filtersMeet(subject, "_INBOX.>"):
		return "", fmt.Errorf("subject %s overlaps the control subjects or the replies of NATS: narrow it", subject)
	}
	name, spec := coverName(namespace, subject), Spec{Subjects: []string{subject}, MaxAge: coverAge, Replicas: 3}
	if js.Conn().ConnectedClusterName() != "" {
		const noPeers, notClustered = 10005, 10074
		err := Declare(ctx, c, name, spec)
		if code := errorCodeOf(err); code != noPeers && code != notClustered {
			return name, err
		}
	}
	spec.Replicas = 1
	return name, Declare(ctx, c, name, spec)
}

func coverName(namespace, subject string) string {
	sum := sha256.Sum256([]byte(subject))
	return shortenName(fmt.Sprintf("%s_subject_%x", escapeName(cmp.Or(namespace, "batchd")), sum[:8]))
}
