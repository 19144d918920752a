package service_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/batchd/batchd/internal/doctest"
	"github.com/batchd/batchd/internal/pgtest"
	"github.com/batchd/batchd/internal/proctest"
	"github.com/batchd/batchd/internal/testenv"
)

const secret = "a-secret-of-the-test"

// A stage stands in for a container engine: it runs the binary with this machine's paths and addresses in
// place of a container's.
type stage struct {
	*testing.T
	db      pgtest.DB
	page    string
	replace *strings.Replacer
}

func newStage(t *testing.T, db pgtest.DB, natsURL string) stage {
	db.Exec(read(doctest.Root(), "docker/schema.sql"))
	page := fmt.Sprintf("127.0.0.1:%d", testenv.FreePort(t))
	return stage{t, db, page, strings.NewReplacer(
		"postgres://postgres:${SECRET}@postgres/postgres", db.URL, "${SECRET:?set SECRET}", secret, "${SECRET}", secret,
		"nats://nats:4222", natsURL, "0.0.0.0:8420", page,
		"/jobs", filepath.Join(doctest.Root(), "docker/jobs"), "/samples", filepath.Join(doctest.Root(), "examples/orders"),
	)}
}

func (s stage) start(args []string, env map[string]string) *proctest.Process {
	batchd := proctest.New(s.T)
	for name, value := range env {
		batchd = batchd.With(name + "=" + s.replace.Replace(value))
	}
	var local []string
	for _, arg := range args {
		local = append(local, s.replace.Replace(arg))
	}
	return batchd.Start(s.T, local...)
}

func (s stage) status(path string) int {
	reply, err := http.Get("http://" + s.page + path)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

func TestComposeFileLoadsTheSampleOrders(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
		}
	}
	check(t, yaml.Unmarshal([]byte(read(doctest.Root(), "docker/compose.yaml")), &compose))
	s := newStage(t, pgtest.New(t), configured(t, fmt.Sprintf("authorization {token: %q}", secret)).URL())
	start := func(name string) *proctest.Process {
		return s.start(compose.Services[name].Command, compose.Services[name].Environment)
	}
	start("publisher").Expect(1, "stream")
	service := start("batchd")
	service.Await(`"message":"ready"`)
	start("publisher").Expect(0)
	service.Until("the orders were loaded", func() bool { return s.db.Text("select count(*) from orders") == "20" })
	if got := s.status("/api/jobs"); got != http.StatusUnauthorized {
		t.Errorf("without the token the API answers %d", got)
	}
}

func TestSidecarPassesItsProbesThroughADatabaseOutage(t *testing.T) {
	t.Parallel()
	type probe struct {
		HTTPGet struct{ Path string } `yaml:"httpGet"`
	}
	type container struct {
		Args []string
		Env  []struct{ Name, Value string }

		Startup   probe `yaml:"startupProbe"`
		Readiness probe `yaml:"readinessProbe"`
		Liveness  probe `yaml:"livenessProbe"`
	}
	type pod struct {
		Sidecars []container `yaml:"initContainers"`
	}
	var manifest struct {
		Spec struct{ Template struct{ Spec pod } }
	}
	check(t, yaml.Unmarshal([]byte(read(doctest.Root(), "docker/sidecar.yaml")), &manifest))
	sidecar := manifest.Spec.Template.Spec.Sidecars[0]
	postgres := pgtest.Own(t)
	s := newStage(t, postgres.Database(t), "")
	env := map[string]string{}
	for _, v := range sidecar.Env {
		env[v.Name] = v.Value
	}
	env["BATCHD_HTTP_TOKEN"], env["DATABASE_URL"] = secret, s.db.URL

	check(t, postgres.Stop())
	service := s.start(sidecar.Args, env)
	service.Until("it had started", func() bool { return s.status(sidecar.Startup.HTTPGet.Path) == http.StatusOK })
	s.start([]string{"publish", "orders.new", "/samples/orders.jsonl"}, map[string]string{"NATS_URL": "nats://" + service.Listen}).Expect(0)
	service.Await("waiting for an outage to pass")
	for _, p := range []probe{sidecar.Readiness, sidecar.Liveness} {
		if got := s.status(p.HTTPGet.Path); got != http.StatusOK || p.HTTPGet.Path == "" {
			t.Errorf("while the database is down, %q answers %d", p.HTTPGet.Path, got)
		}
	}
	check(t, postgres.Restart())
	service.Until("the orders were loaded", func() bool { return s.db.Text("select count(*) from orders") == "20" })
	service.Signal(syscall.SIGTERM)
	service.Expect(0, "shutting down")
}

// The image is built as the Dockerfile says, but for its first stage, whose script runs on this machine.
func TestImageRunsAJobAsItsOwnUser(t *testing.T) {
	buildah := testenv.Program(t, "buildah")
	if os.Geteuid() != 0 {
		t.Skip("buildah's chroot isolation needs root")
	}
	t.Parallel()
	dir := must(os.MkdirTemp("", "image"))
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o755))
	run := func(program string, args ...string) string {
		t.Helper()
		if program == buildah {
			args = append([]string{"--root", dir + "/store", "--runroot", dir + "/run", "--storage-driver", "vfs"}, args...)
		}
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Env = doctest.Root(), append(os.Environ(), "BUILDAH_ISOLATION=chroot")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	run("docker/rootfs.sh", dir+"/build/rootfs", "v1.2.3")
	_, lastStage, _ := strings.Cut(read(doctest.Root(), "docker/Dockerfile"), "FROM scratch")
	write(t, dir, "build/Dockerfile", "FROM scratch AS build\nCOPY rootfs /rootfs\nFROM scratch"+lastStage)
	run(buildah, "build", "--quiet", "--pull-never", "--tag", "batchd", dir+"/build")
	container := run(buildah, "from", "--pull-never", "batchd")

	check(t, os.Mkdir(dir+"/jobs", 0o755))
	check(t, os.WriteFile(dir+"/jobs/zone.yaml", []byte(`
streams:
  HOURS: {subjects: [hours]}
steps:
  - name: local
    read:
      list: ["2026-01-01T00:00:00Z"]
    process:
      - map: date(item).In("Asia/Seoul").Format("15:04")
    write:
      stream: {subject: hours}
  - name: show
    read:
      stream: {subject: hours, format: text}
    write:
      stdout: {}
`), 0o644))
	if out := run(buildah, "run", "--volume", dir+"/jobs:/jobs:ro", container, "batchd", "run", "/jobs/zone.yaml"); !strings.Contains(out, "09:00") {
		t.Errorf("the job printed %q, want the time in Seoul", out)
	}
	if out := run(buildah, "run", container, "batchd", "version"); !strings.Contains(out, "v1.2.3") {
		t.Errorf("the version is %q", out)
	}
	if user := run(buildah, "inspect", "--format", "{{.OCIv1.Config.User}}", container); user != "65532:65532" {
		t.Errorf("the image runs as %q", user)
	}
	if !strings.Contains(read(run(buildah, "mount", container), "etc/ssl/certs/ca-certificates.crt"), "BEGIN CERTIFICATE") {
		t.Error("the image has no CA certificates")
	}
}
