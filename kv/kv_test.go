package kv_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/kvtest"
	"github.com/batchd/batchd/kv"
)

func open(t *testing.T, dir string) kv.Store {
	t.Helper()
	store, err := kv.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func TestPebble(t *testing.T) {
	kvtest.Run(t, func(t *testing.T) kv.Store { return open(t, t.TempDir()) })
}

func TestMemory(t *testing.T) {
	kvtest.Run(t, func(*testing.T) kv.Store { return kv.Memory() })
}

func TestSecondOpenOfAFolderSaysWhatToDo(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	if _, err := kv.Open(dir); !errors.Is(err, kv.ErrLocked) || !strings.Contains(err.Error(), "--data") {
		t.Fatalf("got %v, want ErrLocked naming --data", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	open(t, dir)
}

func TestFolderIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	dir := filepath.Join(t.TempDir(), "data")
	open(t, dir)
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("got %v, %v, want mode 0700", info, err)
	}
}

func TestBackupOpensAsAStore(t *testing.T) {
	store, copied := open(t, t.TempDir()), filepath.Join(t.TempDir(), "copy")
	if _, err := store.Put(t.Context(), "a.k", []byte("kept"), kv.Absent); err != nil {
		t.Fatal(err)
	}
	if err := kv.Backup(store, copied); err != nil {
		t.Fatal(err)
	}
	if entry, err := open(t, copied).Get(t.Context(), "a.k"); err != nil || string(entry.Value) != "kept" {
		t.Fatalf("got %q, %v", entry.Value, err)
	}
}

func TestWithin(t *testing.T) {
	kvtest.Run(t, func(*testing.T) kv.Store { return kv.Within(kv.Memory(), "part") })
}

func TestEmptyPrefixListsEveryKey(t *testing.T) {
	store, want := open(t, t.TempDir()), []string{"-.a", "a.b", "z"}
	for _, key := range want {
		if _, err := store.Put(t.Context(), key, nil, kv.Absent); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for entry, err := range store.List(t.Context(), kv.Range{}) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, entry.Key)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
