package file_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/batchd/batchd/batchtest"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/file"
)

func TestWriterConforms(t *testing.T) {
	for _, name := range []string{"o.jsonl", "o.csv", "o.tsv.zst", "o.json", "o.txt.gz", "o.parquet"} {
		for where, place := range map[string]func(testing.TB) outputPlace{"local": localPlace, "s3": bucketPlace} {
			t.Run(where+"/"+name, func(t *testing.T) {
				batchtest.TestSink(t, batchtest.SinkCase[item.Item]{
					Item: func(n int) item.Item { return countedItems(n, n)[0] },
					New: func(t *testing.T, _ *batchtest.Kit) (step.Sink[item.Item], func() []int) {
						p := place(t)
						w := file.Writer{Path: p.path(name)}
						if where == "s3" || name == "o.parquet" {
							w.Roll.Bytes = 1000 // Otherwise there is one commit.
						}
						return w, func() []int { return p.ids(p.names()...) }
					},
				})
			})
		}
	}
}

func TestEachModeSurvivesStopsBreaksAndALostStore(t *testing.T) {
	names := []string{"o.jsonl", "o.json.zst", "o.parquet", "${item.group}/o.csv"}
	for _, name := range names {
		for _, mode := range []file.IfExists{file.Append, file.Fail, file.Replace} {
			t.Run(name+"/"+string(mode), func(t *testing.T) {
				inBothPlaces(t, func(t *testing.T, p outputPlace) {
					r := newWriterRig(t, file.Writer{Path: p.path(name), IfExists: mode}, countedItems(1, 95))
					for _, point := range []step.EventKind{step.ChunkWritten, step.StepOpened} {
						r.breakAt(point, 1)
					}
					r.stopAfterChunks(2)
					r.stopAfterChunks(1)
					r.breakAt(step.ChunkWritten, 2)
					r.stored = nil
					r.breakAt(step.SinkCommitted, 1)
					if cp := r.finish(); cp.Counts.Written != 95 {
						t.Errorf("counts are %+v", cp.Counts)
					}
					p.wantOnce(95)
				})
			})
		}
	}
}

// stopAfterChunks stops the step in good order.
func (r *writerRig) stopAfterChunks(n int) {
	r.t.Helper()
	ctx, stop := context.WithCancel(r.t.Context())
	defer stop()
	r.hook = func(e step.Event) {
		if e.Kind == step.ChunkWritten {
			if n--; n == 0 {
				stop()
			}
		}
	}
	if _, err := r.attempt(ctx); !errors.Is(err, context.Canceled) {
		r.t.Fatalf("the stopped step ended with %v", err)
	}
	r.hook = nil
}

func killedRig(t *testing.T, p outputPlace, name string) *writerRig {
	w := file.Writer{Path: p.path(name), IfExists: file.Append}
	switch {
	case strings.Contains(name, "replaced"):
		w.IfExists = file.Replace
	case strings.Contains(name, "rolled"):
		w.Roll.Bytes = 50_000
	}
	r := newWriterRig(t, w, countedItems(1, 12_000))
	r.options.Size = 100
	return r
}

// The child has no state store at all, so the manifest alone must do.
func TestWriterSurvivesKills(t *testing.T) {
	if name := os.Getenv("KILLED_WRITER_NAME"); name != "" {
		r := killedRig(t, outputPlace{t: t, dir: os.Getenv("KILLED_WRITER_DIR")}, name)
		r.stream, r.stalls = true, true
		r.hook = func(e step.Event) {
			if e.Kind == step.StepOpened {
				fmt.Println("opened")
			}
		}
		_, err := r.attempt(t.Context())
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"o.jsonl", "${item.group}/o.json", "${item.group}/replaced.csv.gz", "rolled.csv", "rolled.parquet"} {
		t.Run(name, func(t *testing.T) {
			p := localPlace(t)
			for range 12 {
				child := exec.Command(os.Args[0], "-test.run=^TestWriterSurvivesKills$", "-test.timeout=2m")
				child.Env = append(os.Environ(), "KILLED_WRITER_NAME="+name, "KILLED_WRITER_DIR="+p.dir)
				out, err := child.StdoutPipe()
				p.check(errors.Join(err, child.Start()))
				line, _ := bufio.NewReader(out).ReadString('\n')
				time.Sleep(time.Duration(random.IntN(6000)) * time.Microsecond) // Any moment will do.
				p.check(child.Process.Kill())
				if err := child.Wait(); line != "opened\n" || child.ProcessState.Exited() {
					t.Fatalf("the child said %q and ended with %v", line, err)
				}
			}
			r := killedRig(t, p, name)
			r.stream = true
			r.finish()
			p.wantOnce(12_000)
		})
	}
}

// cutOffCommit leaves two commits in the manifest, of which the second is not settled. It returns the
// size of the file after the first.
func cutOffCommit(p outputPlace, w file.Writer, name string) (*writerRig, int64) {
	r := newWriterRig(p.t, w, countedItems(1, 400))
	r.options.Size, r.stream = 100, true
	r.stopAfterChunks(1)
	size := len(p.raw(name))
	r.breakAt(step.SinkCommitted, 1)
	p.dropJournalLines(2)
	return r, int64(size)
}

func TestWriterRecoversInsideACommit(t *testing.T) {
	const foreign = `{"id":0}` + "\n"
	nextBlock := func(size int64) int64 { return (size/4096 + 2) * 4096 }
	for title, c := range map[string]struct {
		keep    func(before, after int64) int64
		zeros   int
		foreign string
		refused bool
	}{
		"before the data":             {keep: func(before, _ int64) int64 { return before }},
		"amid the data":               {keep: func(before, _ int64) int64 { return nextBlock(before) }},
		"power cut leaves zeros":      {keep: func(before, _ int64) int64 { return nextBlock(before) }, zeros: 5000},
		"after the data":              {keep: func(_, after int64) int64 { return after }},
		"before, and another appends": {keep: func(before, _ int64) int64 { return before }, foreign: foreign},
		"after, and another appends":  {keep: func(_, after int64) int64 { return after }, foreign: foreign},
		"amid, and another appends":   {keep: func(before, _ int64) int64 { return nextBlock(before) }, foreign: foreign, refused: true},
		"inside the first block":      {keep: func(before, _ int64) int64 { return before + 7 }, refused: true},
	} {
		t.Run(title, func(t *testing.T) {
			p := localPlace(t)
			r, before := cutOffCommit(p, file.Writer{Path: p.path("o.jsonl")}, "o.jsonl")
			p.check(os.Truncate(p.local("o.jsonl"), c.keep(before, int64(len(p.raw("o.jsonl"))))))
			p.put("o.jsonl", strings.Repeat("\x00", c.zeros)+c.foreign)
			if c.refused {
				found := p.text("o.jsonl")
				r.wantRefusal(fmt.Sprintf("truncate -s %d", before))
				p.wantText("o.jsonl", found)
				p.check(os.Truncate(p.local("o.jsonl"), before))
			}
			r.finish()
			text := p.text("o.jsonl")
			if !c.refused && !strings.Contains(text, c.foreign) {
				t.Fatal("another program's line was cut")
			}
			p.check(os.WriteFile(p.local("o.jsonl"), []byte(strings.Replace(text, foreign, "", 1)), 0o666))
			p.wantOnce(400)
		})
	}
}

func TestWriterMendsAnArrayThatLostItsBracket(t *testing.T) {
	p := localPlace(t)
	r, before := cutOffCommit(p, file.Writer{Path: p.path("o.json")}, "o.json")
	p.check(os.Truncate(p.local("o.json"), before-int64(len("\n]\n"))))
	r.breakAt(step.StepOpened, 1)
	p.wantOnce(100)
	r.finish()
	p.wantOnce(400)
}

func TestReplayFirstTakesBackHalfACommitOfItsStep(t *testing.T) {
	p := localPlace(t)
	w := file.Writer{Path: p.path("o.jsonl"), IfExists: file.Append}
	r, before := cutOffCommit(p, w, "o.jsonl")
	p.check(os.Truncate(p.local("o.jsonl"), (before/4096+2)*4096))

	replay := newWriterRig(t, w, countedItems(101, 150))
	replay.key = "replay"
	replay.finish()
	p.wantOnce(150)
	r.items = append(countedItems(1, 100), countedItems(151, 300)...)
	r.finish()
	p.wantOnce(300)
}

func TestReplayAddsToOutputThatItsStepReplaces(t *testing.T) {
	p, kit, mended := localPlace(t), batchtest.New(t), false
	export := batchtest.Only(step.Chunk("write", step.Range(1, 5), func(_ context.Context, n int) (item.Item, error) {
		if n == 5 && !mended {
			return item.Item{}, step.Bad(errors.New("not yet"))
		}
		return countedItems(n, n)[0], nil
	}, file.Writer{Path: p.path("o.csv"), IfExists: file.Replace}, step.Options{Skip: step.Skip{Limit: 1}}))
	kit.Run(export)
	p.wantOnce(4)
	mended = true
	runner := kit.Runner(export)
	replay, err := runner.Replay(t.Context(), export.Name, job.Filter{}, "")
	p.check(err)
	_, err = runner.Wait(t.Context(), export.Name, replay.ID)
	p.check(err)
	p.wantOnce(5)
}

func TestSwapIsFinishedAfterACrashInItsMiddle(t *testing.T) {
	p := localPlace(t)
	p.put("g0/o.jsonl", "old\n")
	p.put("g1/o.jsonl/in the way", "")
	r := newWriterRig(t, file.Writer{Path: p.path("${item.group}/o.jsonl"), IfExists: file.Replace}, countedItems(1, 30))
	r.stopAfterChunks(2)
	p.wantText("g0/o.jsonl", "old\n")
	r.wantRefusal("g1/o.jsonl")
	p.check(os.RemoveAll(p.local("g1")))
	r.finish()
	p.wantOnce(30)
}

// Every request of a run fails in turn, once before the server sees it and once after.
func TestS3WriterSurvivesALossOfEachRequest(t *testing.T) {
	for _, mode := range []file.IfExists{file.Append, file.Replace} {
		for lost, reached := int64(2), true; reached; lost++ {
			t.Run(fmt.Sprint(mode, lost), func(t *testing.T) {
				p := bucketPlace(t)
				var requests atomic.Int64
				interceptS3(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
					if r.Method == http.MethodHead || requests.Add(1) != lost/2 {
						forward.ServeHTTP(w, r)
						return
					}
					if lost%2 == 1 {
						forward.ServeHTTP(httptest.NewRecorder(), r)
					}
					w.WriteHeader(http.StatusInsufficientStorage)
				})
				w := file.Writer{Path: p.path("${item.id % 2}/o.jsonl"), IfExists: mode, Roll: file.Roll{Bytes: 1500}}
				reached = false
				newWriterRig(t, w, countedItems(1, 20)).finish()
				p.wantOnce(20)
				reached = requests.Load() >= lost/2
			})
		}
	}
}

func TestQuietStreamIsFlushedAndSurvivesACrashBeforeItsCheckpoint(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, p outputPlace) {
		r := newWriterRig(t, file.Writer{Path: p.path("o.parquet"), Roll: file.Roll{Age: 20 * time.Millisecond}}, countedItems(1, 3))
		r.stream, r.follow, r.options.Size = true, true, 1000
		r.breakAt(step.SinkCommitted, 1)
		p.wantOnce(3)
		r.items = countedItems(1, 5)
		r.breakAt(step.SinkCommitted, 1)
		p.wantOnce(5)
	})
}

func TestSecondWriterIsKeptOutOfLocalFiles(t *testing.T) {
	p := localPlace(t)
	w := file.Writer{Path: p.path("o.jsonl")}
	first := newWriterRig(t, w, countedItems(1, 30))
	first.hook = func(e step.Event) {
		if e.Kind == step.StepOpened {
			newWriterRig(t, w, first.items).wantRefusal("another process is writing")
		}
	}
	first.finish()
	p.wantOnce(30)
}

func TestWriterThatWasTakenOverShowsNothingInS3(t *testing.T) {
	p := bucketPlace(t)
	w := file.Writer{Path: p.path("o.jsonl")}
	first, second := newWriterRig(t, w, countedItems(1, 30)), newWriterRig(t, w, countedItems(1, 20))
	first.stream, second.stream = true, true
	first.hook = func(e step.Event) {
		if e.Kind == step.StepOpened {
			second.finish()
		}
	}
	if _, err := first.attempt(t.Context()); !errors.Is(err, step.ErrFenced) {
		t.Fatalf("the first writer ended with %v", err)
	}
	second.finish()
	p.wantOnce(20)
}

func TestFullDiskIsAnOutageThatLosesNothing(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("this system has no /dev/full")
	}
	p := localPlace(t)
	p.check(os.Symlink("/dev/full", p.local("o.jsonl")))
	r := newWriterRig(t, file.Writer{Path: p.path("o.jsonl"), IfExists: file.Append}, countedItems(1, 30))
	var outage error
	r.hook = func(e step.Event) {
		if e.Kind == step.Retrying {
			outage = e.Err
			p.check(os.Remove(p.local("o.jsonl")))
		}
	}
	r.finish()
	if outage == nil || !strings.Contains(outage.Error(), "free some space") {
		t.Errorf("the outage was %v", outage)
	}
	p.wantOnce(30)
}
