// Package embedded runs a NATS server with JetStream inside the process. It is apart from package
// stream so that programs which use an outside server need not link it.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// ErrLocked is returned by [Start] when another server has the folder.
var ErrLocked = errors.New("another process is using it")

// Options configure a server. Only Dir is required.
type Options struct {
	// Dir holds the streams. It is made if missing, and only its owner may enter it.
	Dir string
	// Listen is a host:port for outside clients; empty means none. An empty host means loopback, and
	// port 0 a free port. Any address but loopback needs credentials.
	Listen string
	// Token, or User with Password, is required of every outside client.
	Token, User, Password string
	// Sync is the longest that an acknowledged write may wait for the disk; 0 syncs each write first.
	Sync time.Duration
	// Log is given the server's warnings and errors.
	Log func(message string)
}

// A Server is a running NATS server.
type Server struct {
	nats    *server.Server
	options Options
	lock    *flock.Flock
	log     *logger
	closing sync.Once
}

// Start locks the folder, recovers its streams, and returns once the server takes connections.
func Start(o Options) (*Server, error) {
	settings, err := o.settings()
	if err != nil {
		return nil, err
	}
	lock, err := lockFolder(o.Dir)
	if err != nil {
		return nil, fmt.Errorf("NATS data folder %s: %w", o.Dir, err)
	}
	s := &Server{options: o, lock: lock, log: &logger{forward: o.Log}}
	if err := s.start(settings); err != nil {
		return nil, errors.Join(fmt.Errorf("start the embedded NATS server: %w", err), s.Close())
	}
	return s, nil
}

func (s *Server) start(settings *server.Options) (err error) {
	if s.nats, err = server.NewServer(settings); err != nil {
		return err
	}
	s.nats.SetLogger(s.log, false, false)
	s.nats.Start() // It returns after recovery, however long that takes, and reports failure to the logger.
	if err := s.log.failure(); err != nil {
		return err
	}
	if !s.nats.ReadyForConnections(time.Minute) {
		return errors.New("it did not become ready")
	}
	return nil
}

func (o Options) settings() (*server.Options, error) {
	switch {
	case o.Dir == "":
		return nil, errors.New("the embedded NATS server needs a data folder")
	case o.Sync < 0:
		return nil, fmt.Errorf("the sync interval %s is negative", o.Sync)
	case (o.User == "") != (o.Password == ""), o.Token != "" && o.User != "":
		return nil, errors.New("give the embedded NATS server either a token, or a user with a password")
	}
	settings := &server.Options{
		ServerName: "batchd", NoSigs: true, DontListen: o.Listen == "",
		JetStream: true, StoreDir: o.Dir, SyncAlways: o.Sync == 0, SyncInterval: o.Sync,
		Authorization: o.Token, Username: o.User, Password: o.Password,
	}
	if o.Listen == "" {
		return settings, nil
	}
	host, portText, err := net.SplitHostPort(o.Listen)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("cannot listen on %q: write host:port, such as 127.0.0.1:4222", o.Listen)
	}
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	if address, _ := netip.ParseAddr(host); !address.IsLoopback() && o.Token == "" && o.User == "" {
		return nil, fmt.Errorf("listening on %s would let anyone who can reach it read streams and start jobs: "+
			"set a token or a user and password, or listen on 127.0.0.1", o.Listen)
	}
	settings.Host, settings.Port = host, cmp.Or(int(port), server.RANDOM_PORT)
	return settings, nil
}

// lockFolder does what the NATS server does not: two servers on one folder corrupt it.
func lockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// A mounted volume may belong to another user. The server makes its own folders inside it private.
	if err := os.Chmod(dir, 0o700); err != nil && !errors.Is(err, os.ErrPermission) {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("%w: stop that process, or choose another folder", ErrLocked)
	}
	return lock, err
}

// Connect returns a connection to the server. It opens no port, but uses a loopback listener if there is
// one: the server delivers about a quarter faster to a socket than to its in-process pipe.
func (s *Server) Connect(opts ...nats.Option) (*nats.Conn, error) {
	own := []nats.Option{nats.Token(s.options.Token), nats.UserInfo(s.options.User, s.options.Password)}
	if address, listens := s.nats.Addr().(*net.TCPAddr); listens && address.IP.IsLoopback() {
		return nats.Connect(s.URL(), append(own, opts...)...)
	}
	return nats.Connect("", slices.Concat(own, opts, []nats.Option{nats.InProcessServer(s.nats)})...)
}

// URL returns the address for outside clients, without credentials. It is empty if there is no listener.
func (s *Server) URL() string {
	address := s.nats.Addr()
	if address == nil {
		return ""
	}
	return "nats://" + address.String()
}

// Health reports whether the server and its JetStream work. A full disk stops JetStream alone.
func (s *Server) Health() error {
	if err := s.log.failure(); err != nil {
		return fmt.Errorf("the embedded NATS server failed: %w", err)
	}
	if !s.nats.Running() {
		return errors.New("the embedded NATS server has stopped")
	}
	if !s.nats.JetStreamEnabled() {
		return fmt.Errorf("the embedded NATS server has stopped JetStream: free space in %s and restart", s.options.Dir)
	}
	if status := s.nats.Healthz(&server.HealthzOptions{}); status.Error != "" {
		return fmt.Errorf("the embedded NATS server is not healthy: %s", status.Error)
	}
	return nil
}

// Close stops the server and unlocks its folder. Close its connections first.
func (s *Server) Close() (err error) {
	s.closing.Do(func() {
		if s.nats != nil {
			s.nats.Shutdown()
			s.nats.WaitForShutdown()
		}
		err = s.lock.Unlock()
	})
	return err
}
