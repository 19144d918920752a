package faults

import (
	"bytes"
	"context"
	"io"
	"math"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"
)

// A proxy stands between batchd and one of the test's servers, and breaks a connection at a chosen request.
type proxy struct {
	// URL is the server's, with the proxy's address.
	URL string
	// marker is what a request that commits holds. With none, an answer is cut.
	marker []byte
	armed  atomic.Pointer[cut]
	// ration is the number of bytes that the server may send on each new connection.
	ration atomic.Int64
}

// A cut says how much of a request reaches the server. The client never gets an answer.
type cut struct{ share float64 }

func startProxy(t *testing.T, serverURL, marker string) *proxy {
	t.Helper()
	address, err := url.Parse(serverURL)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	target := address.Host
	address.Host = listener.Addr().String()
	p := &proxy{URL: address.String(), marker: []byte(marker)}
	p.ration.Store(math.MaxInt64)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(t.Context(), client, target)
		}
	}()
	return p
}

func (p *proxy) relay(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	// Small buffers keep a query's whole answer from being on its way before a fault comes.
	_, _ = client.(*net.TCPConn).SetWriteBuffer(128<<10), server.(*net.TCPConn).SetReadBuffer(128<<10)
	go func() {
		answers := &io.LimitedReader{R: server, N: p.ration.Load()}
		if p.pass(answers, client, server, len(p.marker) == 0); answers.N > 0 {
			_ = client.Close()
		}
	}()
	p.pass(client, server, client, len(p.marker) > 0)
}

// pass copies one direction until it ends. If it may cut, it does so by closing the sender first.
func (p *proxy) pass(from io.Reader, to io.Writer, sender io.Closer, mayCut bool) {
	buffer := make([]byte, 256<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if c := p.armed.Load(); mayCut && c != nil && bytes.Contains(buffer[:n], p.marker) && p.armed.CompareAndSwap(c, nil) {
			_ = sender.Close()
			_, _ = to.Write(buffer[:int(c.share*float64(n))]) // The connection is lost either way.
			time.Sleep(20 * time.Millisecond)                 // A server goes on with what it got, as batchd reconnects.
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
