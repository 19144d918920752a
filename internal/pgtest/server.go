// Package pgtest runs a real PostgreSQL, from its installed binaries, for tests and benchmarks.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// patience bounds a start and a stop. It is long because a loaded machine is not a failure.
const patience = 2 * time.Minute

// ErrNotInstalled is returned by Start when it finds no PostgreSQL.
var ErrNotInstalled = errors.New("PostgreSQL's initdb is not installed")

// A Server is a PostgreSQL cluster in a temporary folder, on a loopback port, that trusts every role.
// It goes away with the process that started it, however that ends.
type Server struct {
	bin, dir string
	port     int
	settings []string
	account  *syscall.Credential

	postmaster *os.Process
	exited     chan struct{}
	janitor    *exec.Cmd
	lifeline   io.Closer
	databases  atomic.Int64
}

// Start makes a cluster and starts it. Each setting is name=value; with none, PostgreSQL's defaults apply.
func Start(settings ...string) (*Server, error) {
	s := &Server{settings: settings}
	var err error
	if s.bin, err = findBinaries(); err != nil {
		return nil, err
	}
	if s.account, err = serverAccount(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return nil, err
	}
	for _, stage := range []func() error{s.startJanitor, s.initdb, s.startOnFreePort} {
		if err := stage(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// installDirs lists where packages put the server's programs off the PATH, newest version first.
func installDirs() []string {
	var dirs []string
	for _, pattern := range []string{
		"/usr/local/opt/postgresql*/bin", "/opt/homebrew/opt/postgresql*/bin", "/usr/pgsql-*/bin", "/usr/lib/postgresql/*/bin",
	} {
		matches, _ := filepath.Glob(pattern) // The patterns are well formed.
		dirs = append(dirs, matches...)
	}
	slices.Reverse(dirs)
	return dirs
}

func findBinaries() (string, error) {
	for _, dir := range append([]string{""}, installDirs()...) {
		if path, err := exec.LookPath(filepath.Join(dir, "initdb")); err == nil {
			path, err = filepath.EvalSymlinks(path)
			return filepath.Dir(path), err
		}
	}
	return "", ErrNotInstalled
}

// serverAccount returns the account to run as, or nil for this process's: PostgreSQL refuses root.
func serverAccount() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL cannot run as root: %w", err)
	}
	uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// command returns a program that runs as the server's account, out of reach of the terminal's signals.
func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.account, Setsid: true}
	return cmd
}

// startJanitor starts a shell that removes the cluster once its input ends, which is at Close or when
// this process dies.
func (s *Server) startJanitor() (err error) {
	if s.account != nil {
		if err := os.Chown(s.dir, int(s.account.Uid), int(s.account.Gid)); err != nil {
			return err
		}
	}
	const script = `read -r _; "$1" stop -m immediate -D "$2/data"; rm -rf "$2"`
	janitor := s.command("/bin/sh", "-c", script, "pgtest", s.Program("pg_ctl"), s.dir)
	if s.lifeline, err = janitor.StdinPipe(); err != nil {
		return err
	}
	if err := janitor.Start(); err != nil {
		return err
	}
	s.janitor = janitor
	return nil
}

func (s *Server) initdb() error {
	out, err := s.command(s.Program("initdb"), "-D", "data", "-U", "postgres", "-A", "trust",
		"-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return nil
}

// startOnFreePort tries a few ports, since another process may take one before the server binds it.
func (s *Server) startOnFreePort() (err error) {
	for range 3 {
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return err
		}
		s.port = listener.Addr().(*net.TCPAddr).Port
		if err = errors.Join(listener.Close(), s.Restart()); err == nil {
			break
		}
	}
	return err
}

// Restart stops the server if it is running, starts it on the same port, and waits until it answers.
func (s *Server) Restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	args := []string{"-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-k", ""}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	cmd := s.command(s.Program("postgres"), args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.postmaster, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // The log says why.
		close(exited)
	}()
	if err := s.awaitReady(); err != nil {
		out, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func (s *Server) awaitReady() error {
	deadline := time.After(patience)
	for {
		err := s.exec("select")
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return errors.New("PostgreSQL exited as it started")
		case <-deadline:
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Stop shuts the server down cleanly, ending its sessions.
func (s *Server) Stop() error { return s.signal(syscall.SIGINT) }

// Kill ends the server as a crash would: nothing is flushed, and the next start recovers from the log.
func (s *Server) Kill() error { return s.signal(syscall.SIGQUIT) }

func (s *Server) signal(signal syscall.Signal) error {
	if s.postmaster == nil {
		return nil
	}
	if err := s.postmaster.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-s.exited:
		return nil
	case <-time.After(patience):
		return errors.New("PostgreSQL did not stop")
	}
}

// Close ends the server and removes its files.
func (s *Server) Close() error {
	if s.janitor == nil {
		return os.RemoveAll(s.dir)
	}
	janitor := s.janitor
	s.janitor = nil
	return errors.Join(s.Kill(), s.lifeline.Close(), janitor.Wait())
}

// Program returns the path of one of this PostgreSQL's programs, such as psql.
func (s *Server) Program(name string) string { return filepath.Join(s.bin, name) }

// URL returns the superuser's address of a database.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/%s?sslmode=disable", s.port, database)
}

// NewDatabase makes an empty database and returns its URL.
func (s *Server) NewDatabase() (string, error) {
	name := fmt.Sprintf("db%d", s.databases.Add(1))
	return s.URL(name), s.exec("create database " + name)
}

func (s *Server) exec(sql string) error {
	_, err := Query(s.URL("postgres"), sql)
	return err
}

// Query runs statements on a connection of their own, and returns the rows of the last as text. A null
// is returned as NULL.
func Query(url, sql string) ([][]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	var rows [][]string
	for _, cells := range results[len(results)-1].Rows {
		row := make([]string, len(cells))
		for i, cell := range cells {
			if row[i] = string(cell); cell == nil {
				row[i] = "NULL"
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}
