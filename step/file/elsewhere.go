package file

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/batchd/batchd/step"
)

// clockSlack allows for hosts and file servers whose clocks differ.
const clockSlack = time.Minute

// checkWrittenElsewhere refuses to go on without a local file that matches a path, and that an earlier step of
// the run wrote on another host: this host's folder could hold just some of the files, or those of an older
// run. found are the files that match here, and movedOn may excuse one that is missing.
func checkWrittenElsewhere(x *step.Execution, path string, found []inputFile, movedOn func(path string) bool) error {
	if isS3(path) {
		return nil
	}
	fresh := map[string]bool{}
	for _, file := range found {
		fresh[file.Path] = file.Modified.After(x.RunStarted.Add(-clockSlack))
	}
	for _, name := range slices.Sorted(maps.Keys(x.Steps)) {
		for _, writer := range append([]step.Summary{x.Steps[name]}, x.Steps[name].Partitions...) {
			if writer.Site == "" || writer.Site == x.Site {
				continue
			}
			written, _ := WrittenFiles.Get(step.NewContext(writer.Result))
			for _, file := range written {
				if full := x.Path(file); !isS3(file) && wouldList(x, path, full) && !fresh[full] && !movedOn(full) {
					return fmt.Errorf("step %s wrote %s at %s, and here at %s it is missing or older: "+
						"copy it here, or have all replicas share the folder or use s3://", name, file, writer.Site, x.Site)
				}
			}
		}
	}
	return nil
}

func wouldList(x *step.Execution, glob, path string) bool {
	folder, pattern := localStorage{base: x.Dir}.splitGlob(x.Path(glob))
	name, err := filepath.Rel(folder, path)
	if err != nil || !filepath.IsLocal(name) {
		return false
	}
	name = filepath.ToSlash(name)
	return name == pattern || doublestar.MatchUnvalidated(pattern, name) && !hiddenFrom(pattern, name)
}
