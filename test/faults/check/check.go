// Package check says what the fault tests feed a job and what must come out. It imports nothing of
// batchd, and reads files with other code than wrote them: the standard library, and DuckDB for Parquet.
package check

import (
	"fmt"
	"slices"
)

// A Row is one item, as it goes in and as it must come out.
type Row struct {
	ID   int    `json:"id"`
	Part int    `json:"part"`
	Text string `json:"text"`
}

// Parts is the number of values of Row.Part.
const Parts = 3

// The input has the ids from 1. Multiples of these do not reach the output; a bad one is not filtered.
const (
	Filtered   = 7
	Invalid    = 47  // Bad for a processor.
	Unreadable = 211 // Bad for the reader, where it can be.
	Unwritable = 389 // Bad for the writer, where it can be.
)

// Item returns the row with an id. Its text needs escapes in JSON and quotes in CSV.
func Item(id int) Row { return Row{ID: id, Part: id % Parts, Text: fmt.Sprintf(`주문 "%d", ok`, id)} }

// All returns the first n items.
func All(n int) []Row {
	rows := make([]Row, n)
	for i := range rows {
		rows[i] = Item(i + 1)
	}
	return rows
}

// Sort returns the first n items by what must become of them.
func Sort(n int) (written, filtered, bad []Row) {
	for _, row := range All(n) {
		switch {
		case row.ID%Invalid == 0 || row.ID%Unreadable == 0 || row.ID%Unwritable == 0:
			bad = append(bad, row)
		case row.ID%Filtered == 0:
			filtered = append(filtered, row)
		default:
			written = append(written, row)
		}
	}
	return written, filtered, bad
}

// InPart returns the rows of one part.
func InPart(rows []Row, part int) []Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return row.Part != part })
}

// Same returns an error unless got is want: every row once, unchanged and in order.
func Same(got, want []Row) error {
	if slices.Equal(got, want) {
		return nil
	}
	seen := make(map[Row]int, len(got))
	for _, row := range got {
		seen[row]++
	}
	var lost, doubled int
	for _, row := range want {
		if seen[row] == 0 {
			lost++
		}
		doubled += max(seen[row]-1, 0)
		delete(seen, row)
	}
	at := 0
	for at < len(got) && at < len(want) && got[at] == want[at] {
		at++
	}
	return fmt.Errorf("output differs from input: %d lost, %d doubled, %d unknown; row %d is %v, want %v",
		lost, doubled, len(seen), at+1, got[at:min(at+1, len(got))], want[at:min(at+1, len(want))])
}

// Prefix is Same for output that is not complete.
func Prefix(got, want []Row) error { return Same(got, want[:min(len(got), len(want))]) }
