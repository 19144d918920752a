package format

import (
	"regexp"
	"slices"
	"strings"
)

// Spreadsheets put two kinds of rows in a table that are about its data: units below the header, and
// totals at the end. Either could be data after all, so neither is dropped unless the job says so.

// legendOf returns "units" or "totals" if the row that was just split looks like that.
func (d *Decoder) legendOf(r *Record) (string, error) {
	if r.Line == d.unitsLine {
		return "units", nil
	}
	if !isTotalsRow(d.table.cells) {
		return "", nil
	}
	err := d.in.hold(sampleBytes)
	if d.in.ended && strings.TrimLeft(d.in.rest, d.layout.Separator+" \t\r\n") == "" {
		return "totals", err
	}
	return "", err
}

func (d *Decoder) legendRule() string {
	if d.layout.Legend == "units" {
		return d.options.Units
	}
	return d.options.Totals
}

// isTotalsRow recognises a label followed by numbers and gaps.
func isTotalsRow(cells []string) bool {
	label := strings.TrimSuffix(cells[0], ":")
	if len(label) > len("grand total") || label <= ":" {
		return false
	}
	for _, total := range [...]string{"total", "totals", "grand total", "sum", "summe", "gesamt", "합계", "合計", "合计"} {
		if len(total) == len(label) && strings.EqualFold(total, label) {
			return slices.Contains(cells, "") &&
				!slices.ContainsFunc(cells[1:], func(cell string) bool { return cell != "" && !looksNumeric(cell) })
		}
	}
	return false
}

var unit = regexp.MustCompile(`^(\(\D+\)|\[\D+\]|\p{Sc}|%|°[CF]?|[kcm]?[gm]|m?[sl]|h|min|t|lbs?|pcs|USD|EUR|GBP|JPY|KRW)$`)

// isUnitsRow reports whether the first of the rows has a unit over numbers, and else only gaps and other
// words over numbers.
func isUnitsRow(rows []sampleRow) (found bool) {
	if len(rows) < 2 {
		return false
	}
	for i, cell := range rows[0].cells {
		if cell == "" || cell == "-" {
			continue
		}
		overNumbers := 2*countFunc(rows[1:], func(r sampleRow) bool { return i < len(r.cells) && looksNumeric(r.cells[i]) }) >= len(rows)
		if !overNumbers || strings.ContainsAny(cell, "0123456789") {
			return false
		}
		found = found || unit.MatchString(cell)
	}
	return found
}
