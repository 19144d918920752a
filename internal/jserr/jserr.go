// Package jserr tells the refusals of JetStream that pass with time from those that do not.
package jserr

import "github.com/nats-io/nats.go/jetstream"

// A cluster gives these the status 500, although they last only until a server is back or a leader is chosen.
const (
	notLeader       jetstream.ErrorCode = 10009
	streamOffline   jetstream.ErrorCode = 10118
	consumerOffline jetstream.ErrorCode = 10119
)

// Passes reports whether the same request may succeed later.
func Passes(api *jetstream.APIError) bool {
	switch api.ErrorCode {
	case notLeader, streamOffline, consumerOffline:
		return true
	}
	return api.Code == 503 || api.Code == 429
}
