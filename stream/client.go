// Package stream connects steps to NATS JetStream: a reader, a writer, and tasklets that publish,
// request, purge and wait. All of them reach the server through a [Client].
package stream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/jserr"
	"github.com/batchd/batchd/step"
)

// A Client is a NATS connection that is made on first use, and made again if that failed or the
// connection has closed. It is safe for concurrent use, and its errors are already classified.
type Client struct {
	dial   func(context.Context) (*nats.Conn, error)
	domain string

	dialing chan struct{} // Holds a token while one caller dials, so that the others can give up waiting.

	mu     sync.Mutex
	js     jetstream.JetStream
	closed bool
}

// A ClientOption configures a [Client].
type ClientOption func(*Client)

// WithDomain addresses the JetStream of one domain, such as a hub's from a leaf node.
func WithDomain(domain string) ClientOption { return func(c *Client) { c.domain = domain } }

// NewClient returns a client that owns the connections that dial makes. They should have [ConnOptions].
func NewClient(dial func(context.Context) (*nats.Conn, error), opts ...ClientOption) *Client {
	c := &Client{dial: dial, dialing: make(chan struct{}, 1)}
	for _, opt := range opts {
		opt(c)
	}
	return c
}

// ConnOptions returns what batchd needs of every connection. There is no reconnect buffer, because it
// would send stale acks and publishes after a step has recovered.
func ConnOptions() []nats.Option {
	return []nats.Option{
		nats.Name("batchd"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectBufSize(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(5 * time.Second),
		nats.MaxPingsOutstanding(3),
		nats.FlusherTimeout(10 * time.Second),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // The default writes to standard error.
	}
}

// Dial returns a dial function for a comma-separated list of server URLs. opts follow [ConnOptions].
// Its errors name the servers without their credentials.
func Dial(urls string, opts ...nats.Option) func(context.Context) (*nats.Conn, error) {
	return func(context.Context) (*nats.Conn, error) {
		hosts, err := hostsOf(urls)
		if err != nil {
			return nil, err
		}
		conn, err := nats.Connect(urls, append(ConnOptions(), opts...)...)
		if err != nil {
			return nil, fmt.Errorf("connect to NATS at %s: %w", hosts, err)
		}
		return conn, nil
	}
}

// hostsOf vets urls before nats.go does, whose errors would quote a password.
func hostsOf(urls string) (string, error) {
	var hosts []string
	for address := range strings.SplitSeq(urls, ",") {
		if address = strings.TrimSpace(address); address == "" {
			continue
		}
		if !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		u, err := url.Parse(address)
		// An unescaped password can leave its first half where the host belongs, and its @ further on.
		if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") ||
			u.User == nil && strings.Contains(urls, "@") && len(hosts) == 0 {
			hosts = nil
			break
		}
		hosts = append(hosts, u.Host)
	}
	if len(hosts) == 0 {
		return "", step.Fatal(errors.New("the NATS URL is not valid: write nats://host:4222 or " +
			"nats://user:password@host:4222, with the password's special characters percent-encoded"))
	}
	return strings.Join(hosts, ", "), nil
}

// Conn returns the connection.
func (c *Client) Conn(ctx context.Context) (*nats.Conn, error) {
	js, err := c.JetStream(ctx)
	if err != nil {
		return nil, err
	}
	return js.Conn(), nil
}

// JetStream returns the JetStream API of the connection, in the client's domain.
func (c *Client) JetStream(ctx context.Context) (jetstream.JetStream, error) {
	if c == nil {
		return nil, step.Fatal(errors.New("no NATS client: set the NATS field to the result of stream.NewClient"))
	}
	if js, err := c.current(); js != nil || err != nil {
		return js, err
	}
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if js, err := c.current(); js != nil || err != nil {
		return js, err
	}
	return c.connect(ctx)
}

// current returns nil and no error when there is a connection to make.
func (c *Client) current() (jetstream.JetStream, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return nil, errClientClosed
	case c.js == nil || c.js.Conn().IsClosed():
		return nil, nil
	}
	return c.js, nil
}

var errClientClosed = step.Fatal(errors.New("the NATS client is closed"))

func (c *Client) connect(ctx context.Context) (jetstream.JetStream, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		if err = Classify(err); step.ClassOf(err) == step.ClassOutage {
			err = step.Unreachable(err)
		}
		return nil, err
	}
	js, err := jetstream.NewWithAPIPrefix(conn, c.apiPrefix())
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		err = errClientClosed
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	c.js = js
	return js, nil
}

// apiPrefix starts the subjects of the JetStream API, and ends with a dot.
func (c *Client) apiPrefix() string {
	if c.domain == "" {
		return jetstream.DefaultAPIPrefix
	}
	return "$JS." + c.domain + ".API."
}

// Close sends what is buffered and closes the connection. The client cannot be used again.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.js != nil {
		c.js.Conn().Close()
	}
	return nil
}

// Classify marks an error of NATS as an outage where waiting can help, and adds what to do where that
// is known. It leaves alone nil, a cancellation and an error that is already marked.
func Classify(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || step.ClassOf(err) != step.Unclassified {
		return err
	}
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	hint := func(text string) error { return fmt.Errorf("%w (%s)", err, text) }
	text := strings.ToLower(err.Error()) // A server's refusal of a connection arrives as text alone.
	switch {
	case is(nats.ErrAuthorization, nats.ErrAuthExpired, nats.ErrAuthRevoked, nats.ErrAccountAuthExpired),
		strings.Contains(text, "authorization violation"):
		return hint("check the NATS credentials")
	case is(nats.ErrPermissionViolation):
		return hint("give the NATS user that permission")
	case is(nats.ErrSecureConnRequired, nats.ErrSecureConnWanted), step.As[*tls.CertificateVerificationError]()(err):
		return hint("check the TLS settings against the server's")
	case is(jetstream.ErrJetStreamNotEnabled, jetstream.ErrJetStreamNotEnabledForAccount):
		return hint("enable JetStream on the server and for the account")
	case is(nats.ErrMaxPayload):
		return hint("raise the server's max_payload")
	case is(nats.ErrNoServers):
		return step.Unreachable(hint("check that the server is running, and its address"))
	case is(nats.ErrNoResponders, jetstream.ErrNoStreamResponse):
		return step.Outage(hint("check that JetStream is enabled and running, and its domain"))
	case is(context.DeadlineExceeded, nats.ErrTimeout):
		return step.Outage(hint("NATS did not answer in time: check the server and the NATS user's permissions"))
	case is(nats.ErrReconnectBufExceeded):
		return step.Outage(nats.ErrDisconnected)
	case is(nats.ErrConnectionClosed, nats.ErrConnectionDraining, nats.ErrConnectionReconnecting, nats.ErrDisconnected,
		nats.ErrStaleConnection, nats.ErrSlowConsumer, nats.ErrBadSubscription, nats.ErrMaxConnectionsExceeded,
		io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe), step.As[net.Error]()(err):
		return step.Outage(err)
	}
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && jserr.Passes(api) {
		return step.Outage(err)
	}
	return err
}
