package cli_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/batchd/batchd/cli"
	"github.com/batchd/batchd/internal/natstest"
)

func TestTheTLSFlagsReachAServerThatAsksForACertificate(t *testing.T) {
	s := newShell(t)
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	self := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certDER, err := x509.CreateCertificate(rand.Reader, self, self, public, private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	cert := s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})))
	key := s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(s.read("cert.pem")))
	nats := natstest.Start(t, func(o *server.Options) {
		o.TLSTimeout, o.TLSConfig = 30, &tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{certDER}, PrivateKey: private}},
			ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: trusted,
		}
	})

	s = s.with("NATS_URL", nats.URL())
	s.exits(cli.ExitFailed, "jobs").says("TLS settings")
	s.exits(cli.ExitFailed, "jobs", "--tlsca", key).says("--tlsca is not")
	s.exits(cli.ExitFailed, "jobs", "--creds", s.path("missing.creds")).says("--creds is not")
	s.exits(cli.ExitFailed, "jobs", "--tlsca", cert)
	s.ok("run", s.write("jobs/drain.yaml", drainJob), "--tlsca", cert, "--tlscert", cert, "--tlskey", key)
}
