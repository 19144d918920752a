package service_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/batchd/batchd/internal/doctest"
	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// configured starts a server from the text of a configuration file.
func configured(t *testing.T, config string) *natstest.Server {
	t.Helper()
	path := write(t, t.TempDir(), "nats.conf", config)
	return natstest.Start(t, func(o *server.Options) { check(t, o.ProcessConfigFile(path)) })
}

// Each case returns a server's configuration and the flags that get in.
func TestEveryKindOfCredentialWorksAndNoneDoesNot(t *testing.T) {
	for name, arrange := range map[string]func(t *testing.T, dir string) (string, []string){
		"token": func(*testing.T, string) (string, []string) {
			return `authorization {token: "a-long-token"}`, []string{"--token", "a-long-token"}
		},
		"password": func(*testing.T, string) (string, []string) {
			return `authorization {user: batchd, password: "a password"}`, []string{"--user", "batchd", "--password", "a password"}
		},
		"nkey": func(t *testing.T, dir string) (string, []string) {
			user := must(nkeys.CreateUser())
			return fmt.Sprintf("authorization {users: [{nkey: %s}]}", must(user.PublicKey())),
				[]string{"--nkey", write(t, dir, "user.nk", string(must(user.Seed())))}
		},
		"creds": operatorMode,
		"mutual TLS": func(t *testing.T, dir string) (string, []string) {
			cert, key := selfSigned(t, dir)
			return fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true}", cert, key),
				[]string{"--tlscert", cert, "--tlskey", key, "--tlsca", cert}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			batchd := proctest.New(t)
			copyExample(t, batchd.Dir)
			config, flags := arrange(t, batchd.Dir)
			batchd = batchd.With("NATS_URL=" + configured(t, config).URL())

			batchd.Run(t, "run", "examples/orders/job.yaml", "--data", "refused").Expect(1, "check the")
			serve(t, batchd, append(flags, "examples/orders")...)
			batchd.Run(t, append(flags, "start", "orders", "--wait", "--data", "elsewhere")...).Expect(0, "written=20")
		})
	}
}

func operatorMode(t *testing.T, dir string) (config string, flags []string) {
	operator := must(nkeys.CreateOperator())
	account := func(limits jwt.JetStreamLimits) (nkeys.KeyPair, string) {
		key := must(nkeys.CreateAccount())
		claims := jwt.NewAccountClaims(must(key.PublicKey()))
		claims.Limits.JetStreamLimits = limits
		return key, fmt.Sprintf("%s: %q", claims.Subject, must(claims.Encode(operator)))
	}
	system, systemEntry := account(jwt.JetStreamLimits{})
	shop, shopEntry := account(jwt.JetStreamLimits{DiskStorage: -1, Streams: -1, Consumer: -1})
	user := must(nkeys.CreateUser())
	creds := must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(shop)), must(user.Seed())))
	return fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%s, %s}",
			must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)), must(system.PublicKey()), systemEntry, shopEntry),
		[]string{"--creds", write(t, dir, "user.creds", string(creds))}
}

// selfSigned returns the files of a certificate that serves as authority, server and client.
func selfSigned(t *testing.T, dir string) (cert, key string) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	save := func(name, kind string, der []byte) string {
		return write(t, dir, name, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return save("cert.pem", "CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private))),
		save("key.pem", "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}

func TestJetStreamDomainIsReachedFromALeaf(t *testing.T) {
	t.Parallel()
	port := testenv.FreePort(t)
	hub := configured(t, fmt.Sprintf("server_name: hub\njetstream {domain: hub}\nleafnodes {listen: \"127.0.0.1:%d\"}", port))
	leaf := configured(t, fmt.Sprintf("server_name: leaf\njetstream {domain: leaf}\nleafnodes {remotes: [{url: \"nats://127.0.0.1:%d\"}]}", port))
	for _, state := range []string{"local", "nats"} {
		batchd := proctest.New(t, "NATS_URL="+leaf.URL(), "BATCHD_JS_DOMAIN=hub", "BATCHD_STATE="+state, "BATCHD_NAMESPACE="+state)
		copyExample(t, batchd.Dir)
		serve(t, batchd, "examples/orders")
		batchd.Run(t, "start", "orders", "--wait").Expect(0, "[publish] COMPLETED read=24", "[total] COMPLETED")
	}
	if orders := must(hub.JetStream().Stream(t.Context(), "ORDERS")); orders.CachedInfo().State.Msgs != 48 {
		t.Errorf("the hub has %d orders, want 48", orders.CachedInfo().State.Msgs)
	}
	if account := must(leaf.JetStream().AccountInfo(t.Context())); account.Streams != 0 {
		t.Errorf("the leaf has %d streams, want none", account.Streams)
	}
}

const drain = `
steps:
  - name: load
    read:
      stream: {subject: "orders.>"}
    write:
      file: {path: orders.jsonl}
`

// restricted starts a server on which the user batchd has the manual's permissions and more, and stores one order.
func restricted(t *testing.T, more ...string) (proctest.Command, *nats.Conn) {
	t.Helper()
	permissions := doctest.Find(t, "docs/operating.md", "NATS permissions", "conf")
	for _, subject := range more {
		permissions = strings.Replace(permissions, "publish: [", fmt.Sprintf("publish: [\n%q", subject), 1)
	}
	s := configured(t, "no_auth_user: admin\nauthorization {users: [{user: admin}, {user: batchd, password: its-secret, permissions: {\n"+permissions+"}}]}")
	s.CreateStream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	s.Publish("orders.new", `{"id":1}`)
	return proctest.New(t, "NATS_URL="+s.URL(), "NATS_USER=batchd", "NATS_PASSWORD=its-secret", "BATCHD_INBOX_PREFIX=_batchd"), s.Conn()
}

func expectCompletes(t *testing.T, admin *nats.Conn, job string) {
	t.Helper()
	events := must(admin.SubscribeSync("batchd.events." + job + ".run_ended"))
	reply := must(admin.Request("batchd.start."+job, []byte(`{"wait":true}`), time.Minute))
	if !strings.Contains(string(reply.Data), `"status":"COMPLETED","outcome":"COMPLETED","attempts":1`) {
		t.Fatalf("got %s", reply.Data)
	}
	must(events.NextMsg(time.Minute))
	must(admin.Request("$SRV.PING", nil, time.Minute))
}

func TestLeastPermissionsOfTheManualAreEnough(t *testing.T) {
	t.Parallel()
	batchd, admin := restricted(t)
	write(t, batchd.Dir, "jobs/drain.yaml", drain)
	service := serve(t, batchd, "jobs")
	expectCompletes(t, admin, "drain")
	if out := read(filepath.Join(batchd.Dir, "jobs/orders.jsonl")); out != "{\"id\":1}\n" || strings.Contains(service.Stderr(), `"level":"warn"`) {
		t.Errorf("wrote %q, and logged:\n%s", out, service.Stderr())
	}
	batchd.Run(t, "publish", "orders.new", write(t, batchd.Dir, "one", "{}")).Expect(1, "permission")
}

func TestFurtherPermissionsOfTheManualAreEnough(t *testing.T) {
	t.Parallel()
	more := []string{"$JS.API.STREAM.CREATE.CLEAN", "clean.>", "$JS.API.STREAM.PURGE.ORDERS", "$KV.batchd-state.>", "$JS.API.STREAM.*.KV_batchd-state"}
	for _, name := range []string{"CLEAN", "KV_batchd-state"} {
		more = append(more, "$JS.API.STREAM.INFO."+name, "$JS.API.STREAM.MSG.GET."+name,
			"$JS.API.CONSUMER.*."+name+".>", "$JS.API.CONSUMER.MSG.NEXT."+name+".*")
	}
	batchd, admin := restricted(t, more...)
	write(t, batchd.Dir, "jobs/move.yaml", `
streams:
  CLEAN: {subjects: ["clean.>"]}
steps:
  - name: copy
    read:
      stream: {subject: "orders.>"}
    write:
      stream: {subject: clean.orders}
  - name: tidy
    tasklet:
      purge: {stream: ORDERS, through: "${steps.copy.last_sequence}"}
`)
	serve(t, batchd, "jobs", "--state", "nats")
	expectCompletes(t, admin, "move")
}
