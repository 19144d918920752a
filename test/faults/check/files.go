package check

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Folder returns the rows of all files in a folder but the hidden ones, in the order of their names.
func Folder(dir string) ([]Row, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "[^.]*"))
	if err != nil {
		return nil, err
	}
	if len(paths) > 0 && strings.HasSuffix(paths[0], ".parquet") {
		return parquet(paths)
	}
	var all []Row
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		decode := JSONLines
		switch filepath.Ext(path) {
		case ".gz":
			decode = compressedCSV
		case ".json":
			decode = jsonArray
		}
		rows, err := decode(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, rows...)
	}
	return all, nil
}

// JSONLines returns the rows of whole lines of JSON.
func JSONLines(data []byte) ([]Row, error) {
	var rows []Row
	for line := range bytes.Lines(data) {
		var row Row
		if err := json.Unmarshal(line, &row); err != nil || !bytes.HasSuffix(line, []byte("\n")) {
			return nil, fmt.Errorf("line %d is damaged: %q", len(rows)+1, line)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func jsonArray(data []byte) (rows []Row, err error) {
	err = json.Unmarshal(data, &rows)
	return rows, err
}

// Cells returns the rows of records of id, part and text.
func Cells(records [][]string) ([]Row, error) {
	rows := make([]Row, len(records))
	for i, cells := range records {
		id, idErr := strconv.Atoi(cells[0])
		part, partErr := strconv.Atoi(cells[1])
		if err := errors.Join(idErr, partErr); err != nil {
			return nil, fmt.Errorf("row %d: %w", i+1, err)
		}
		rows[i] = Row{ID: id, Part: part, Text: cells[2]}
	}
	return rows, nil
}

func compressedCSV(data []byte) ([]Row, error) {
	plain, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	records, err := csv.NewReader(plain).ReadAll()
	if err != nil {
		return nil, err
	}
	if len(records) == 0 || !slices.Equal(records[0], []string{"id", "part", "text"}) {
		return nil, errors.New("the header is missing")
	}
	return Cells(records[1:])
}

func parquet(paths []string) ([]Row, error) {
	var complaint strings.Builder
	cmd := exec.Command("duckdb", "-bail", "-jsonlines")
	cmd.Stdin = strings.NewReader(fmt.Sprintf("select id, part, text from read_parquet(['%s'], filename = true, "+
		"file_row_number = true) order by filename, file_row_number;", strings.Join(paths, "', '")))
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("duckdb: %w: %s", err, &complaint)
	}
	return JSONLines(out)
}
