package file

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/s3test"
	"github.com/batchd/batchd/step"
)

func TestStoragesListAndOpenAlike(t *testing.T) {
	for _, where := range []string{"local", "s3"} {
		t.Run(where, func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			x, root := &step.Execution{Dir: filepath.Join(t.TempDir(), "job [1]")}, ""
			put := func(name string, data []byte) {
				must(makeDurableFolder(filepath.Dir(x.Path(name))))
				must(os.WriteFile(x.Path(name), data, 0o666))
			}
			if where == "s3" {
				bucket := s3test.NewBucket(t)
				root, put = bucket.URL(""), bucket.Put
			}
			for _, name := range []string{"b.csv", "a.csv", ".a.csv", "x[1].txt", "in/c.csv", "in/deep/d.csv", ".batchd/e.csv"} {
				put(name, []byte(name))
			}
			for glob, want := range map[string][]string{
				"*.csv": {"a.csv", "b.csv"}, "**/*.csv": {"a.csv", "b.csv", "in/c.csv", "in/deep/d.csv"}, "*/*": {"in/c.csv"},
				".*.csv": {".a.csv"}, "x[1].txt": {"x[1].txt"}, "none.csv": nil, "none/*": nil,
			} {
				store, path, err := storageFor(x, root+glob)
				must(err)
				files, err := store.list(t.Context(), path)
				must(err)
				var got []string
				for _, file := range files {
					for _, offset := range []int64{0, 2, file.Size} {
						r, err := store.open(t.Context(), file, offset)
						must(err)
						data, err := io.ReadAll(r)
						must(err)
						must(r.Close())
						if int64(len(data)) != file.Size-offset || !strings.HasSuffix(file.Path, string(data)) {
							t.Errorf("%s from %d holds %q", file.Path, offset, data)
						}
						if offset == 0 {
							got = append(got, string(data))
						}
					}
				}
				if !slices.Equal(got, want) {
					t.Errorf("%s matches %q, want %q", glob, got, want)
				}
			}
		})
	}
}
