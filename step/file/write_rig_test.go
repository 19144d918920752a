package file_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/batchd/batchd/internal/s3test"
	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/file"
)

// An outputPlace is a folder or a bucket.
type outputPlace struct {
	t      testing.TB
	dir    string
	bucket *s3test.Bucket
}

func localPlace(t testing.TB) outputPlace {
	dir, err := os.MkdirTemp("", "output") // t.TempDir would put a test's ${…} in the path.
	p := outputPlace{t: t, dir: dir}
	p.check(err)
	t.Cleanup(func() { p.check(os.RemoveAll(dir)) })
	return p
}

func bucketPlace(t testing.TB) outputPlace { return outputPlace{t: t, bucket: s3test.NewBucket(t)} }

func inBothPlaces(t *testing.T, test func(*testing.T, outputPlace)) {
	t.Run("local", func(t *testing.T) { test(t, localPlace(t)) })
	t.Run("s3", func(t *testing.T) { test(t, bucketPlace(t)) })
}

func (p outputPlace) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p outputPlace) path(name string) eval.Template {
	if p.bucket != nil {
		return eval.Template(p.bucket.URL(name))
	}
	return eval.Template(p.local(name))
}

func (p outputPlace) local(name string) string { return p.dir + "/" + name }

// put adds to a local file, and replaces an object.
func (p outputPlace) put(name, text string) {
	if p.bucket != nil {
		p.bucket.Put(name, []byte(text))
		return
	}
	p.check(os.MkdirAll(filepath.Dir(p.local(name)), 0o777))
	old, _ := os.ReadFile(p.local(name))
	p.check(os.WriteFile(p.local(name), append(old, text...), 0o666))
}

func (p outputPlace) raw(name string) []byte {
	if p.bucket != nil {
		return p.bucket.Get(name)
	}
	data, err := os.ReadFile(p.local(name))
	p.check(err)
	return data
}

func (p outputPlace) text(name string) string {
	var r io.Reader = bytes.NewReader(p.raw(name))
	var err error
	switch filepath.Ext(name) {
	case ".gz":
		r, err = gzip.NewReader(r)
	case ".zst":
		r, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	}
	p.check(err)
	data, err := io.ReadAll(r)
	p.check(err)
	return string(data)
}

func (p outputPlace) allNames() (names []string) {
	if p.bucket != nil {
		return p.bucket.Keys()
	}
	p.check(fs.WalkDir(os.DirFS(p.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func (p outputPlace) names() []string {
	return slices.DeleteFunc(p.allNames(), func(name string) bool { return strings.Contains(name, ".batchd/") })
}

func (p outputPlace) named(part string) []string {
	return slices.DeleteFunc(p.allNames(), func(name string) bool { return !strings.Contains(name, part) })
}

// query runs SQL in DuckDB over Parquet files, which it knows as the table t.
func (p outputPlace) query(sql string, names ...string) string {
	p.t.Helper()
	dir := p.t.TempDir()
	for i, name := range names {
		p.check(os.WriteFile(fmt.Sprintf("%s/%06d.parquet", dir, i), p.raw(name), 0o666))
	}
	cmd := exec.Command(testenv.Program(p.t, "duckdb"), "-no-init", "-csv", "-noheader", "-c",
		"SET autoinstall_known_extensions = false; SET autoload_known_extensions = false; "+
			"CREATE VIEW t AS FROM read_parquet('*.parquet', union_by_name = true); "+sql)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.t.Fatalf("duckdb: %v: %s", err, out)
	}
	return strings.TrimSpace(string(out))
}

// ids returns the id of each item in the files, in order, read by other code than batchd's.
func (p outputPlace) ids(names ...string) (ids []int) {
	p.t.Helper()
	add := func(text string) {
		id, err := strconv.Atoi(text)
		p.check(err)
		ids = append(ids, id)
	}
	if len(names) > 0 && strings.HasSuffix(names[0], ".parquet") {
		for id := range strings.FieldsSeq(p.query("SELECT #1 FROM t", names...)) {
			add(id)
		}
		return ids
	}
	for _, name := range names {
		text := p.text(name)
		if strings.Contains(name, ".csv") || strings.Contains(name, ".tsv") {
			rows, err := csv.NewReader(strings.NewReader(strings.ReplaceAll(text, "\t", ","))).ReadAll()
			p.check(err)
			for _, row := range rows[min(1, len(rows)):] {
				add(row[0])
			}
			continue
		}
		if strings.Contains(name, ".jsonl") || strings.Contains(name, ".txt") {
			text = "[" + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", ",") + "]"
		}
		var objects []struct{ ID json.Number }
		p.check(json.Unmarshal([]byte(text), &objects))
		for _, object := range objects {
			add(object.ID.String())
		}
	}
	return ids
}

// wantOnce checks that the files hold the ids from 1 to n once, each file in order.
func (p outputPlace) wantOnce(n int) {
	p.t.Helper()
	ids := p.ids(p.names()...)
	if strings.Contains(p.names()[0], "/") {
		slices.Sort(ids)
	}
	for i, id := range ids {
		if id != i+1 {
			p.t.Fatalf("item %d of the output has id %d, in %v", i+1, id, p.names())
		}
	}
	if len(ids) != n {
		p.t.Fatalf("the output has %d items, want %d", len(ids), n)
	}
	if left := p.named("staged-"); len(left) > 0 {
		p.t.Fatalf("staged files are left: %v", left)
	}
}

func (p outputPlace) wantText(name, want string) {
	p.t.Helper()
	if got := p.text(name); got != want {
		p.t.Fatalf("%s holds\n%s\nwant\n%s", name, got, want)
	}
}

func documentItems(documents ...string) []item.Item {
	items := make([]item.Item, len(documents))
	for i, document := range documents {
		it, err := item.FromJSON([]byte(document), nil)
		if err != nil {
			panic(err)
		}
		items[i] = it
	}
	return items
}

func countedItems(first, last int) []item.Item {
	var documents []string
	for id := first; id <= last; id++ {
		documents = append(documents, fmt.Sprintf(`{"id":%d,"group":"g%d","note":"%s"}`, id, id%3, strings.Repeat("n", 150)))
	}
	return documentItems(documents...)
}

// A writerRig runs one step that writes its items, and is that step's state store.
type writerRig struct {
	t       testing.TB
	writer  file.Writer
	items   []item.Item
	options step.Options
	key     string
	// stream makes the position outlive runs, and follow keeps the input from ending. So does stalls, of a
	// step that does not know it.
	stream, follow, stalls bool
	runs                   int
	hook                   func(step.Event)

	mu      sync.Mutex
	stored  []byte
	skipped []step.Skipped
	notes   []string
	dead    bool
}

func newWriterRig(t testing.TB, w file.Writer, items []item.Item) *writerRig {
	retry := step.Retry{Attempts: 3, Backoff: time.Millisecond}
	return &writerRig{t: t, writer: w, items: items, key: "key", options: step.Options{Size: 10, Retry: retry}}
}

func (r *writerRig) Load(context.Context) (cp step.Checkpoint, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stored != nil {
		err = json.Unmarshal(r.stored, &cp)
	}
	return cp, err
}

func (r *writerRig) Save(_ context.Context, cp step.Checkpoint) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dead {
		return io.ErrClosedPipe
	}
	r.stored, err = json.Marshal(cp)
	return err
}

func (r *writerRig) SaveSkipped(_ context.Context, items []step.Skipped) error {
	r.skipped = append(r.skipped, items...)
	return nil
}

type rigSource struct {
	items  []item.Item
	follow bool
	next   int
}

func (s rigSource) Open(_ context.Context, _ *step.Execution, from step.Checkpoint) (step.Reader[item.Item], error) {
	s.next, _ = strconv.Atoi(string(from.Position))
	return &s, nil
}

func (s *rigSource) Read(ctx context.Context, limit step.Limit) (step.Batch[item.Item], error) {
	if s.follow && s.next == len(s.items) {
		<-ctx.Done()
		return step.Batch[item.Item]{}, ctx.Err()
	}
	batch := step.Batch[item.Item]{Items: s.items[s.next:min(s.next+limit.Items, len(s.items))]}
	for range batch.Items {
		s.next++
		batch.Sequences = append(batch.Sequences, uint64(s.next))
	}
	batch.End, batch.Last = []byte(strconv.Itoa(s.next)), s.next == len(s.items) && !s.follow
	return batch, nil
}

func (*rigSource) Close() error { return nil }

type rigStream struct {
	rigSource
	follows bool
}

func (s rigStream) Cursor(*step.Execution) step.Cursor {
	return step.Cursor{Name: "cursor", Follow: s.follows}
}
func (rigStream) Prepare(context.Context, *step.Execution) error { return nil }
func (rigStream) Seek(_ context.Context, _ *step.Execution, to string) (step.Position, error) {
	return []byte(to), nil
}

// attempt goes on with the run.
func (r *writerRig) attempt(ctx context.Context) (step.Checkpoint, error) {
	var source step.Source[item.Item] = rigSource{items: r.items}
	if r.stream {
		source = rigStream{rigSource{items: r.items, follow: r.follow || r.stalls}, r.follow}
	}
	x := &step.Execution{
		JobName: "job", RunID: strconv.Itoa(r.runs),
		Context: step.NewContext(nil), JobContext: step.NewContext(nil), Result: step.NewContext(nil),
	}
	r.dead = false
	return step.Copy("write", source, r.writer, r.options).Run(ctx, x, step.Start{
		Store: r, Key: r.key, Grace: time.Minute,
		Emit: func(e step.Event) {
			if e.Kind == step.Noted {
				r.notes = append(r.notes, e.Note)
			}
			if r.hook != nil {
				r.hook(e)
			}
		},
	})
}

// finish completes the run, so that the next attempt is of a new one.
func (r *writerRig) finish() step.Checkpoint {
	r.t.Helper()
	cp, err := r.attempt(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	r.runs++
	return cp
}

func (r *writerRig) wantRefusal(parts ...string) {
	r.t.Helper()
	_, err := r.attempt(r.t.Context())
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// breakAt ends an attempt at the nth event of a kind, and lets it save nothing more.
func (r *writerRig) breakAt(kind step.EventKind, n int) {
	r.t.Helper()
	r.hook = func(e step.Event) {
		if e.Kind != kind {
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if n--; n <= 0 {
			r.dead = true
			panic("cut off")
		}
	}
	r.wantRefusal("")
	if r.hook = nil; n > 0 {
		r.t.Fatalf("the attempt ended before its %s", kind)
	}
}

// dropJournalLines takes the last lines off the only manifest, as if the process had died before them:
// the first says that the writer was closed, and the second that its last commit was settled.
func (p outputPlace) dropJournalLines(n int) {
	p.t.Helper()
	name := p.named("/manifest")[0]
	lines := slices.Collect(bytes.Lines(p.raw(name)))
	p.check(os.WriteFile(p.local(name), bytes.Join(lines[:len(lines)-n], nil), 0o666))
}

func forEachSorted[V any](t *testing.T, cases map[string]V, test func(*testing.T, string, V)) {
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) { test(t, name, cases[name]) })
	}
}
