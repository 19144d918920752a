package main

import (
	"fmt"
	"hash/crc32"
)

// A tally stands for a list of records. sum does not depend on their order, and chain does.
type tally struct {
	count, bytes int
	sum, chain   uint64
}

func tallyOf(all records) (t tally) {
	for record := range all {
		t.add(record)
	}
	return t
}

func (t *tally) add(record []byte) {
	const prime = 1099511628211
	hash := uint64(crc32.ChecksumIEEE(record))
	*t = tally{t.count + 1, t.bytes + len(record), t.sum + hash, t.chain*prime + hash}
}

// check says how an output differs from the one that t stands for.
func (t tally) check(got tally, ordered bool) error {
	switch {
	case got.count != t.count:
		return fmt.Errorf("wrong output: %d records in place of %d", got.count, t.count)
	case got.sum != t.sum || got.bytes != t.bytes:
		return fmt.Errorf("wrong output: the %d records do not have the expected content", got.count)
	case ordered && got.chain != t.chain:
		return fmt.Errorf("wrong output: the %d records are out of order", got.count)
	}
	return nil
}
