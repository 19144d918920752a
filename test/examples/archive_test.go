package examples_test

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/batchd/batchd/internal/natstest"
	"github.com/batchd/batchd/internal/s3test"
	"github.com/batchd/batchd/internal/testenv"
)

// archiveThroughKills archives a file's lines into S3. The job is killed between its upload and its checkpoint
// in the bucket, and again between that and the one in its data folder. It returns the records of each day.
func archiveThroughKills(t *testing.T, events string) (*site, []int) {
	t.Parallel()
	bucket := s3test.ParallelBucket(t)
	s := newSite(t, "archive").withNATS(natstest.Start(t))
	s.batchd = s.batchd.With("ARCHIVE=" + bucket.URL("audit")).With(bucket.Env()...)
	s.ok("publish", "audit.quakes", events, "--job", "job.yaml")
	want := lines(s.read(events))

	s.killAtCheckpoint(bucket.Server(), false)
	if visible := slices.DeleteFunc(bucket.Keys(), isHidden); len(visible) > 0 || len(bucket.Keys()) < 2 {
		t.Fatalf("after the upload the bucket has %v", bucket.Keys())
	}
	s.killAtCheckpoint(bucket.Server(), true)
	s.nats.Publish("audit.quakes", `{"id":"late"}`)
	run := s.record(0, "run", "job.yaml")

	var got, files, listed []string
	days := map[string]int{}
	for _, key := range slices.DeleteFunc(bucket.Keys(), isHidden) {
		if strings.HasSuffix(key, ".gz") {
			records := lines(s.gunzip(bucket.Get(key)))
			got, files = append(got, records...), append(files, bucket.URL(key))
			days[path.Dir(key)] += len(records)
		}
	}
	for _, line := range lines(string(bucket.Get("audit/manifests/" + run.ID + ".jsonl"))) {
		var entry struct{ File string }
		s.must(json.Unmarshal([]byte(line), &entry))
		listed = append(listed, entry.File)
	}
	s.equal("records", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	s.equal("manifest", slices.Sorted(slices.Values(listed)), files)
	left := s.messages("AUDIT")
	s.equal("left in the stream", []any{len(left), string(left[0].Data)}, []any{1, `{"id":"late"}`})

	var counts []int
	for _, day := range slices.Sorted(maps.Keys(days)) {
		counts = append(counts, days[day])
	}
	return s, counts
}

func isHidden(key string) bool { return strings.Contains(key, ".batchd/") }

// killAtCheckpoint kills the job while it waits for the first write of a manifest that follows an upload.
func (s *site) killAtCheckpoint(server *url.URL, delivered bool) {
	s.Helper()
	forward := httputil.NewSingleHostReverseProxy(server)
	var uploaded, held atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		put := r.Method == http.MethodPut
		if put && strings.Contains(r.URL.Path, "/staged-") {
			uploaded.Store(true)
		}
		if !put || !uploaded.Load() || path.Base(r.URL.Path) != "manifest" {
			forward.ServeHTTP(w, r)
			return
		}
		if delivered {
			forward.ServeHTTP(httptest.NewRecorder(), r)
		} else {
			_, _ = io.Copy(io.Discard, r.Body) // Only then is the client's end noticed.
		}
		held.Store(true)
		<-r.Context().Done()
	}))
	s.Cleanup(proxy.Close)
	p := s.batchd.With("AWS_ENDPOINT_URL="+proxy.URL).Start(s.T, "run", "job.yaml")
	p.Until("it wrote its checkpoint", held.Load)
	s.kill(p)
}

func TestArchiveInS3HoldsEachRecordOnceAndPurgesNoOther(t *testing.T) {
	s, days := archiveThroughKills(t, "events.jsonl")
	s.equal("records by day", days, []int{3, 2, 1})
}

func TestArchiveOfPublicEarthquakes(t *testing.T) {
	s, days := archiveThroughKills(t, testenv.Shared(t, "earthquakes.ndjson"))
	s.figure("records by day", days, []int{198, 231, 242, 259, 301, 249, 213, 14})
}

func TestArchiveOnDiskAndThenAnEmptyRun(t *testing.T) {
	t.Parallel()
	s := newSite(t, "archive")
	s.ok("publish", "audit.quakes", "events.jsonl", "--job", "job.yaml")
	s.ok("run", "job.yaml")
	s.equal("outcome with nothing to read", s.record(0, "run", "job.yaml").Step("drain").Outcome, "EMPTY")
	s.equal("files and manifests", []int{len(s.glob("out/day=2026-03-0[123]/*.jsonl.gz")), len(s.glob("out/manifests/*.jsonl"))}, []int{3, 1})

	s.ok("publish", "audit.quakes", "events.jsonl")
	s.equal("read after a purge", s.record(0, "run", "job.yaml").Step("drain").Read, 6)
	listed := ""
	for _, manifest := range s.glob("out/manifests/*.jsonl") {
		listed += s.read(manifest)
	}
	s.equal("files after a second run, and those listed", []int{len(s.glob("out/day=*/*")), len(lines(listed))}, []int{6, 6})
}

func TestArchiveAlertsOfMessagesThatExpiredUnread(t *testing.T) {
	t.Parallel()
	s := newSite(t, "archive").withNATS(natstest.Start(t))
	s.nats.CreateStream(jetstream.StreamConfig{Name: "AUDIT", Subjects: []string{"audit.>"}, MaxMsgs: 6, MaxAge: time.Hour})
	s.nats.CreateStream(jetstream.StreamConfig{Name: "ALERTS", Subjects: []string{"alerts.>"}})
	s.ok("publish", "audit.quakes", "events.jsonl")
	s.ok("run", "job.yaml")
	s.nats.Publish("audit.quakes", slices.Repeat(lines(s.read("events.jsonl")), 2)...)
	run := s.record(1, "run", "job.yaml")
	s.equal("alert", string(s.messages("ALERTS")[0].Data), run.Error)
	s.equal("messages kept", len(s.messages("AUDIT")), 6)
}
