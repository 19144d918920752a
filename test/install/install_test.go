// Package install_test gets batchd the ways that users do, from the last commit and outside the checkout.
// It builds the binary many times, so it runs only with -install.
package install_test

import (
	"debug/elf"
	"debug/macho"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/doctest"
)

const module = "github.com/batchd/batchd"

var install = flag.Bool("install", false, "run the installation tests")

type shell struct {
	*testing.T
	dir string
	env []string
}

func newShell(t *testing.T) shell {
	if !*install {
		t.Skip("run with -install")
	}
	return shell{T: t, dir: t.TempDir()}
}

func (s shell) in(dir string) shell {
	s.dir = dir
	return s
}

func (s shell) run(program string, args ...string) string {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), program, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), s.env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s shell) expect(text, program string, args ...string) {
	s.Helper()
	if out := s.run(program, args...); !strings.Contains(out, text) {
		s.Errorf("%s %v printed %q, want %q in it", program, args, out, text)
	}
}

// expectWorking runs the README's job twice in a folder that has the examples.
func (s shell) expectWorking(binary, version string) {
	s.Helper()
	s.expect(version, binary, "version")
	for range 2 {
		s.expect("[total] COMPLETED read=24 filtered=4 written=20", binary, "run", "examples/orders/job.yaml")
	}
}

// fromGit makes the go command fetch the module from the checkout's repository, and returns its commit.
func (s *shell) fromGit() string {
	s.env = append(s.env, "GOPRIVATE="+module, "GOFLAGS=-modcacherw", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+doctest.Root()+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	return s.in(doctest.Root()).run("git", "rev-parse", "HEAD")
}

func TestArchivesHoldStaticBinariesThatWork(t *testing.T) {
	s := newShell(t)
	s.run(filepath.Join(doctest.Root(), "scripts/release"), "v1.2.3", s.dir)
	for _, arch := range []string{"amd64", "arm64"} {
		unpack := func(system string) string {
			name := "batchd_v1.2.3_" + system + "_" + arch
			s.run("tar", "-xzf", name+".tar.gz")
			binary := filepath.Join(s.dir, name, "batchd")
			if system == runtime.GOOS && arch == runtime.GOARCH {
				s.in(filepath.Dir(binary)).expectWorking(binary, "v1.2.3")
			}
			s.expect("CGO_ENABLED=0", "go", "version", "-m", binary)
			return binary
		}
		linux, err := elf.Open(unpack("linux"))
		if err != nil {
			t.Fatal(err)
		}
		defer linux.Close()
		if linux.Section(".interp") != nil {
			t.Errorf("the binary for Linux on %s needs a dynamic loader", arch)
		}
		mac, err := macho.Open(unpack("darwin"))
		if err != nil {
			t.Fatal(err)
		}
		defer mac.Close()
	}
}

func TestCompilesForWindows(t *testing.T) {
	s := newShell(t)
	s.env = []string{"GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0"}
	s.in(doctest.Root()).run("go", "build", "-o", s.dir, "./cmd/batchd")
	s.expect("GOOS=windows", "go", "version", "-m", "batchd.exe")
}

func TestGoInstallFromAGitURL(t *testing.T) {
	s := newShell(t)
	commit := s.fromGit()
	s.env = append(s.env, "GOBIN="+s.dir)
	s.run("go", "install", module+"/cmd/batchd@"+commit)
	s.in(doctest.Root()).run("git", "archive", "--output", filepath.Join(s.dir, "examples.tar"), "HEAD", "examples")
	s.run("tar", "-xf", "examples.tar")
	s.expectWorking(filepath.Join(s.dir, "batchd"), commit[:12])
}

func TestAnotherModuleRunsTheReadmesProgram(t *testing.T) {
	s := newShell(t)
	commit := s.fromGit()
	program := doctest.Find(t, "README.md", "As a Go library", "go")
	if err := os.WriteFile(filepath.Join(s.dir, "main.go"), []byte(program), 0o600); err != nil {
		t.Fatal(err)
	}
	s.run("go", "mod", "init", "squares")
	s.run("go", "get", module+"/job@"+commit)
	s.expect("[square] COMPLETED read=1000 filtered=667 written=333 commits=20 skipped=0", "go", "run", ".")
}
