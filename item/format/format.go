// Package format turns the bytes of files into items, and items into bytes. It opens no files.
package format

import (
	"fmt"
	"path"
	"strings"
)

// A Format is a way of laying items out in a file.
type Format string

// The formats. Parquet is only written.
const (
	CSV     Format = "csv"
	TSV     Format = "tsv"
	JSONL   Format = "jsonl"
	JSON    Format = "json"
	Text    Format = "text"
	Parquet Format = "parquet"
)

// A Compression is applied to the whole of a file.
type Compression string

// The compressions.
const (
	Uncompressed Compression = ""
	Gzip         Compression = "gzip"
	Zstd         Compression = "zstd"
)

// Validate refuses a name that is no format. The empty name is valid, and leaves the choice to [Choose].
func (f Format) Validate() error {
	switch f {
	case "", CSV, TSV, JSONL, JSON, Text, Parquet:
		return nil
	}
	return fmt.Errorf("format %q is not one of csv, tsv, jsonl, json, text and parquet", string(f))
}

// Choose returns the format and the compression that the extensions of a file's name stand for, in any
// letter case. A format that is named is used whatever the extension.
func Choose(name string, named Format) (Format, Compression, error) {
	rest, compression := SplitCompression(name)
	if named != "" {
		return named, compression, named.Validate()
	}
	switch strings.ToLower(path.Ext(rest)) {
	case ".csv":
		return CSV, compression, nil
	case ".tsv", ".tab":
		return TSV, compression, nil
	case ".jsonl", ".ndjson":
		return JSONL, compression, nil
	case ".json":
		return JSON, compression, nil
	case ".txt", ".text", ".log":
		return Text, compression, nil
	case ".parquet":
		return Parquet, compression, nil
	}
	return "", compression, fmt.Errorf("the extension of %s does not tell its format: "+
		"set format to csv, tsv, jsonl, json or text", name)
}

// SplitCompression returns name without the extension of its compression, and that compression.
func SplitCompression(name string) (string, Compression) {
	extension := path.Ext(name)
	switch strings.ToLower(extension) {
	case ".gz", ".gzip":
		return strings.TrimSuffix(name, extension), Gzip
	case ".zst", ".zstd":
		return strings.TrimSuffix(name, extension), Zstd
	}
	return name, Uncompressed
}

// spelledSeparator reads the names of a tab, which is hard to type in a job file.
func spelledSeparator(setting string) string {
	if setting == "tab" || setting == `\t` {
		return "\t"
	}
	return setting
}
