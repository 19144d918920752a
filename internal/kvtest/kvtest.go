// Package kvtest is the suite that every state store passes.
package kvtest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/batchd/batchd/kv"
)

// Run checks the contract of [kv.Store] on empty stores made by open.
func Run(t *testing.T, open func(t *testing.T) kv.Store) {
	for name, check := range map[string]func(*testing.T, kv.Store){
		"WritesAreConditional":        writesAreConditional,
		"DeletesAreConditional":       deletesAreConditional,
		"ListsInOrder":                listsInOrder,
		"AnyTextIsAKeyPart":           anyTextIsAKeyPart,
		"KeepsEmptyAndLargeValues":    keepsEmptyAndLargeValues,
		"ConcurrentUpdatesAreNotLost": concurrentUpdatesAreNotLost,
	} {
		t.Run(name, func(t *testing.T) {
			store := open(t)
			t.Cleanup(func() { expect(t, store.Close(), nil) })
			check(t, store)
		})
	}
}

func expect(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func put(t *testing.T, store kv.Store, key, value string, expected kv.Revision) kv.Revision {
	t.Helper()
	revision, err := store.Put(t.Context(), key, []byte(value), expected)
	expect(t, err, nil)
	return revision
}

func refuse(t *testing.T, store kv.Store, key string, expected kv.Revision) {
	t.Helper()
	_, err := store.Put(t.Context(), key, []byte("refused"), expected)
	expect(t, err, kv.ErrConflict)
}

func writesAreConditional(t *testing.T, store kv.Store) {
	_, err := store.Get(t.Context(), "a.k")
	expect(t, err, kv.ErrNotFound)
	first := put(t, store, "a.k", "one", kv.Absent)
	refuse(t, store, "a.k", kv.Absent)
	refuse(t, store, "a.other", first)
	second := put(t, store, "a.k", "two", first)
	refuse(t, store, "a.k", first)
	third := put(t, store, "a.k", "three", kv.Any)
	refuse(t, store, "a.k", second)

	entry, err := store.Get(t.Context(), "a.k")
	expect(t, err, nil)
	if string(entry.Value) != "three" || entry.Revision != third || entry.Key != "a.k" {
		t.Errorf("got %+v, want three at revision %d", entry, third)
	}
}

func deletesAreConditional(t *testing.T, store kv.Store) {
	first := put(t, store, "a.k", "one", kv.Absent)
	second := put(t, store, "a.k", "two", first)
	expect(t, store.Delete(t.Context(), "a.k", first), kv.ErrConflict)
	expect(t, store.Delete(t.Context(), "a.k", second), nil)
	expect(t, store.Delete(t.Context(), "a.k", kv.Any), nil)
	_, err := store.Get(t.Context(), "a.k")
	expect(t, err, kv.ErrNotFound)

	refuse(t, store, "a.k", second)
	put(t, store, "a.k", "again", kv.Absent)
	refuse(t, store, "a.k", first)
}

func keys(t *testing.T, store kv.Store, r kv.Range) (keys []string) {
	t.Helper()
	for entry, err := range store.List(t.Context(), r) {
		expect(t, err, nil)
		if string(entry.Value) != entry.Key {
			t.Errorf("%s holds %q", entry.Key, entry.Value)
		}
		keys = append(keys, entry.Key)
	}
	return keys
}

func listsInOrder(t *testing.T, store kv.Store) {
	var want []string
	for i := range 300 {
		want = append(want, fmt.Sprintf("run.a.%03d", i))
	}
	for _, key := range slices.Concat([]string{"run.a", "run.ab.1", "run.a-.1", "run.a.gone"}, want[150:], want[:150]) {
		put(t, store, key, key, kv.Absent)
	}
	expect(t, store.Delete(t.Context(), "run.a.gone", kv.Any), nil)
	backwards := slices.Clone(want)
	slices.Reverse(backwards)

	for r, want := range map[kv.Range][]string{
		{Prefix: "run.a"}:                                 want,
		{Prefix: "run.a", Reverse: true}:                  backwards,
		{Prefix: "run.a", After: want[9]}:                 want[10:],
		{Prefix: "run.a", After: want[10], Reverse: true}: backwards[290:],
		{Prefix: "none"}:                                  nil,
	} {
		if got := keys(t, store, r); !slices.Equal(got, want) {
			t.Errorf("%+v lists %v, want %v", r, got, want)
		}
	}
	for entry, err := range store.List(t.Context(), kv.Range{Prefix: "run.a"}) {
		expect(t, err, nil)
		expect(t, store.Delete(t.Context(), entry.Key, entry.Revision), nil)
	}
	if left := keys(t, store, kv.Range{Prefix: "run.a"}); left != nil {
		t.Errorf("deleting while listing left %v", left)
	}
}

func anyTextIsAKeyPart(t *testing.T, store kv.Store) {
	parts := []string{"", "=", "a.b", "a=2eb", "*", ">", "주문 1", "a/b\n"}
	for _, part := range parts {
		key := kv.Key("part", part, "end")
		put(t, store, key, key, kv.Absent)
	}
	for _, part := range parts {
		if got := keys(t, store, kv.Range{Prefix: kv.Key("part", part)}); len(got) != 1 {
			t.Errorf("part %q lists %v, want its own key", part, got)
		}
	}
}

func keepsEmptyAndLargeValues(t *testing.T, store kv.Store) {
	for _, size := range []int{0, 1 << 20, 5 << 20, 3} {
		value := make([]byte, size)
		for i := range value {
			value[i] = byte(i % 251)
		}
		put(t, store, "a.k", string(value), kv.Any)
		entry, err := store.Get(t.Context(), "a.k")
		expect(t, err, nil)
		if !bytes.Equal(entry.Value, value) {
			t.Errorf("a value of %d bytes came back as %d other ones", size, len(entry.Value))
		}
	}
}

func concurrentUpdatesAreNotLost(t *testing.T, store kv.Store) {
	const writers, each = 4, 20
	put(t, store, "a.count", "0", kv.Absent)
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for done := 0; done < each; {
				entry, err := store.Get(t.Context(), "a.count")
				if err == nil {
					count, _ := strconv.Atoi(string(entry.Value))
					_, err = store.Put(t.Context(), entry.Key, []byte(strconv.Itoa(count+1)), entry.Revision)
				}
				if err == nil {
					done++
				} else if !errors.Is(err, kv.ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	entry, err := store.Get(t.Context(), "a.count")
	expect(t, err, nil)
	if want := strconv.Itoa(writers * each); string(entry.Value) != want {
		t.Errorf("count is %s, want %s", entry.Value, want)
	}
}
