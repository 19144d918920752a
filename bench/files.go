package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
)

// The files here are written and read without batchd's codecs, which are what is being checked.

func decode[T any](data []byte, into *T) { must(json.Unmarshal(data, into)) }

// formatOf returns the extension of a path's format, without that of its compression.
func formatOf(path string) string {
	return filepath.Ext(strings.TrimSuffix(strings.TrimSuffix(path, ".gz"), ".zst"))
}

// orderRecords returns n orders as the records of a file with this name.
func orderRecords(name string, n int) records {
	switch formatOf(name) {
	case ".csv":
		return numbered(n, orderRow)
	case ".tsv":
		return numbered(n, func(dst []byte, id int) []byte { return tabbed(orderRow(dst, id)) })
	}
	return numbered(n, orderObject)
}

func tabbed(row []byte) []byte { return bytes.ReplaceAll(row, []byte(","), []byte("\t")) }

// headerOf returns the first line of a table of orders, or nil for the other formats.
func headerOf(name string) []byte {
	return map[string][]byte{".csv": []byte(orderHeader), ".tsv": tabbed([]byte(orderHeader))}[formatOf(name)]
}

// orderFile writes n orders in the format that name asks for, and returns the path.
func (l *lab) orderFile(name string, n int) string {
	file := get(os.Create(filepath.Join(l.folder(), name)))
	defer file.Close()
	var packed io.WriteCloser = file
	switch filepath.Ext(name) {
	case ".gz":
		packed = gzip.NewWriter(file)
	case ".zst":
		packed = get(zstd.NewWriter(file))
	}
	before, between, after := "", "\n", "\n"
	if header := headerOf(name); header != nil {
		before = string(header) + "\n"
	} else if formatOf(name) == ".json" {
		before, between, after = "[", ",\n", "]\n"
	}
	w := bufio.NewWriter(packed)
	for record := range orderRecords(name, n) {
		get(w.WriteString(before))
		get(w.Write(record))
		before = between
	}
	get(w.WriteString(after))
	must(w.Flush())
	must(packed.Close())
	return file.Name()
}

// fileRecords reads a file in the format that its name gives. One with no extension is lines.
func fileRecords(path string) records {
	return func(yield func([]byte) bool) {
		file := get(os.Open(path))
		defer file.Close()
		var r io.Reader = file
		switch filepath.Ext(path) {
		case ".parquet":
			parquetRecords(file)(yield)
			return
		case ".gz":
			r = get(gzip.NewReader(file))
		case ".zst":
			unpacked := get(zstd.NewReader(file))
			defer unpacked.Close()
			r = unpacked
		}
		if formatOf(path) == ".json" {
			elements(get(io.ReadAll(r)))(yield)
			return
		}
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, 1<<20), 16<<20)
		if header := headerOf(path); header != nil {
			require(lines.Scan() && bytes.Equal(lines.Bytes(), header), "wrong output: the header is %q", lines.Bytes())
		}
		for lines.Scan() {
			if !yield(lines.Bytes()) {
				return
			}
		}
		must(lines.Err())
	}
}

// elements returns those of JSON arrays.
func elements(arrays ...[]byte) records {
	return func(yield func([]byte) bool) {
		for _, array := range arrays {
			var all []json.RawMessage
			decode(array, &all)
			for _, element := range all {
				if !yield(element) {
					return
				}
			}
		}
	}
}

// parquetRecords returns the rows of a file of orders as orderObject gives them.
func parquetRecords(file *os.File) records {
	type row struct {
		ID       int64  `parquet:"id,optional"`
		Customer int64  `parquet:"customer_id,optional"`
		SKU      string `parquet:"sku,optional"`
		Quantity int64  `parquet:"quantity,optional"`
		Cents    int64  `parquet:"price,optional,decimal(2:18)"`
		PlacedAt string `parquet:"placed_at,optional"`
	}
	rows := get(parquet.Read[row](file, get(file.Stat()).Size()))
	return numbered(len(rows), func(dst []byte, i int) []byte {
		r := rows[i-1]
		return fmt.Appendf(dst, `{"id":%d,"customer_id":%d,"sku":"%s","quantity":%d,"price":%d.%02d,"placed_at":"%s"}`,
			r.ID, r.Customer, r.SKU, r.Quantity, r.Cents/100, r.Cents%100, r.PlacedAt)
	})
}
