package file

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/batchd/batchd/step"
)

// Arrived is the result of an [Await].
const Arrived = step.Key[Arrival]("message")

// An Arrival is the first of the files that an [Await] found.
type Arrival struct {
	// File is the path as the job would write it, and Name is its last part.
	File     string    `json:"file"`
	Name     string    `json:"name"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	// Count is the number of files that matched.
	Count int `json:"count"`
}

// Await is a tasklet that waits for a file. The step's timeout bounds the wait.
type Await struct {
	File   string        `yaml:"file" as:"path" required:"true" doc:"The file or glob to wait for, local or s3://bucket/key."`
	Settle time.Duration `yaml:"settle" default:"1s" doc:"How long local files must have stayed the same, so that one still being copied is not taken for whole."`
}

// Validate checks the settings.
func (a Await) Validate() error {
	switch {
	case a.File == "":
		return errors.New("file is empty: name a file or a glob")
	case a.Settle < 0:
		return errors.New("settle is below zero")
	}
	return nil
}

// Call returns when a file is there and has settled.
func (a Await) Call(ctx context.Context, x *step.Execution) (step.Repeat, error) {
	if err := a.Validate(); err != nil {
		return step.Finished, err
	}
	store, _, err := storageFor(x, a.File) // One for all looks, which then share a connection and credentials.
	if err != nil {
		return step.Finished, err
	}
	settle, pause := cmp.Or(a.Settle, time.Second), 20*time.Millisecond
	var seen []inputFile
	var since time.Time
	for noted := false; ; noted = true {
		files, err := matches(ctx, x, store, a.File)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // A file can go while its folder is listed.
			return step.Finished, err
		}
		if !slices.EqualFunc(files, seen, func(a, b inputFile) bool { return a.name == b.name && a.Version == b.Version }) {
			seen, since = files, time.Now()
		}
		// An object appears whole. A time of last change is no guide: copying may keep the original's.
		if len(files) > 0 && (isS3(a.File) || time.Since(since) >= settle) {
			first := files[0]
			return step.Finished, Arrived.Set(x.Result, Arrival{
				File: first.name, Name: filepath.Base(first.name), Size: first.Size, Modified: first.Modified, Count: len(files),
			})
		}
		wait := pause
		if pause = min(2*pause, time.Second); len(files) > 0 {
			wait = min(wait, settle-time.Since(since))
		} else if !noted {
			x.Notef("waiting for %s", a.File)
		}
		select {
		case <-ctx.Done():
			return step.Finished, ctx.Err()
		case <-time.After(wait):
		}
	}
}
