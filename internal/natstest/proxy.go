package natstest

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"
)

// A Proxy stands between clients and a server, as a network that can be slow or break.
type Proxy struct {
	listener net.Listener
	delay    time.Duration

	mu  sync.Mutex
	era context.Context // Ends with the connections made in it.
	end context.CancelFunc
}

// Proxy starts a proxy that adds delay to each round trip, without limiting bandwidth.
func (s *Server) Proxy(delay time.Duration) *Proxy {
	p := &Proxy{listener: listen(s.t), delay: delay / 2}
	p.era, p.end = context.WithCancel(s.t.Context())
	s.t.Cleanup(func() { _ = p.listener.Close() })
	go p.serve(s.t.Context(), s.address())
	return p
}

// URL returns the proxy's address.
func (p *Proxy) URL() string { return "nats://" + p.listener.Addr().String() }

// Cut breaks the connections, losing what is on its way. Clients may connect again.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end()
	p.era, p.end = context.WithCancel(context.Background())
}

func (p *Proxy) serve(test context.Context, target string) {
	context.AfterFunc(test, p.Cut)
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", target)
		if err != nil {
			_ = client.Close()
			continue
		}
		p.mu.Lock()
		era := p.era
		p.mu.Unlock()
		context.AfterFunc(era, func() { _, _ = client.Close(), server.Close() })
		go p.relay(client, server)
		go p.relay(server, client)
	}
}

func (p *Proxy) relay(from, to net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 4096)
	go func() {
		defer to.Close()
		for next := range packets {
			time.Sleep(time.Until(next.due))
			_, _ = to.Write(next.data) // The other direction's read reports a broken connection.
		}
	}()
	defer close(packets)
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(p.delay)}
	}
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}
