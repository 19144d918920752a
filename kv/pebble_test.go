package kv

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func openOn(t *testing.T, fs vfs.FS) *pebbleStore {
	t.Helper()
	store, err := openPebble("state", fs)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func TestWritesThatReturnedSurvivePowerLoss(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	disk := vfs.NewCrashableMem()
	want := map[string]string{}
	for crash := range 20 {
		store := openOn(t, disk)
		got := map[string]string{}
		for entry, err := range store.List(t.Context(), Range{Prefix: "k"}) {
			if err != nil {
				t.Fatal(err)
			}
			if got[entry.Key] = string(entry.Value); got[entry.Key] != want[entry.Key] {
				t.Fatalf("after crash %d, %s holds %q, want %q", crash, entry.Key, entry.Value, want[entry.Key])
			}
		}
		if len(got) != len(want) {
			t.Fatalf("after crash %d there are %d keys, want %d", crash, len(got), len(want))
		}
		for range 1 + random.IntN(40) {
			key, value := Key("k", strconv.Itoa(random.IntN(30))), strconv.Itoa(random.Int())
			var err error
			if random.IntN(4) == 0 {
				delete(want, key)
				err = store.Delete(t.Context(), key, Any)
			} else {
				want[key] = value
				_, err = store.Put(t.Context(), key, []byte(value), Any)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		disk = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * (crash % 2), RNG: random})
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	disk := vfs.NewMem()
	store := openOn(t, disk)
	if err := store.db.Set([]byte(formatKey), []byte("2"), pebble.Sync); err != nil {
		t.Fatal(err)
	}
	if err := store.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := openPebble("state", disk); err == nil || !strings.Contains(err.Error(), "upgrade batchd") {
		t.Fatalf("got %v, want a refusal", err)
	}
}
