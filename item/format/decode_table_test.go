package format_test

import (
	"strings"
	"testing"
)

func TestDecodeTableAsItIsSavedEqualsTheCleanOne(t *testing.T) {
	const clean = "id,name,qty\n00501,Ann Lee,3\n0E0,김철수,12\n"
	const want = `{"id":"00501","name":"Ann Lee","qty":"3"}` + "\n" + `{"id":"0E0","name":"김철수","qty":"12"}`
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	cases := map[string]decodeCase{}
	for name, content := range map[string]string{
		"clean":                 clean,
		"BOM and CRLF":          "\ufeff" + replace("\n", "\r\n"),
		"CR":                    replace("\n", "\r"),
		"no last line end":      strings.TrimSpace(clean),
		"semicolons":            replace(",", ";"),
		"tabs":                  replace(",", "\t"),
		"bars":                  replace(",", "|"),
		"a sep line":            "sep=:\r\n" + replace(",", ":"),
		"a quoted sep line":     "\ufeff\"SEP=;\"\n" + replace(",", ";"),
		"empty rows":            "\n,,\n" + replace("\n", "\n\n  \n,,\n"),
		"spaces":                " " + replace(",", " , ", "\n", " \n"),
		"all quoted":            strings.TrimSuffix(`"`+replace(",", `", "`, "\n", "\"\n\""), `"`),
		"trailing separators":   replace("\n", ",,\n"),
		"trailing in data":      replace("3\n", "3,\n", "12\n", "12,\n"),
		"trailing in header":    replace("qty", "qty,"),
		"a title":               "Orders\n" + clean,
		"a padded title":        "Orders,,\n,,\n" + clean,
		"a title with a comma":  "Orders, March\n\n" + clean,
		"a title with a quote":  "\"Best\" orders\n" + clean,
		"a title, semicolons":   "Orders, by day\n" + replace(",", ";"),
		"details of the export": "Report:,Orders\nMade:,2026-03-04\n" + clean,
		"a comment":             "# orders\n" + clean,
	} {
		cases[name] = decodeCase{content: content, want: want}
	}
	decodeCases(t, "a.csv", cases)
	decodeCases(t, "a.tsv", cases)
}

func TestDecodeFindsTheHeaderOrSaysWhyNot(t *testing.T) {
	qty := decodeOptions{Types: map[string]string{"qty": "int", "Unit_price": "number"}}
	decodeCases(t, "a.csv", map[string]decodeCase{
		"types in any case":  {" QTY ,unit\u00a0 Price\n3,1.10\n", `{"QTY":3,"unit Price":1.10}`, qty},
		"types settle it":    {"Count,Money,\nqty,unit price,x\n3,1,y\n", `{"qty":3,"unit price":1,"x":"y"}`, qty},
		"types of no column": {"qty,unit prize\n3,1\n", `FATAL a.csv…no column "Unit_price" (did you mean "unit prize"?)`, qty},
		"twice":              {content: "a,b, A\n1,2,3\n", want: `FATAL a.csv line 1…"a" and "A" are the same name`},
		"only a header":      {content: "a;b\n", want: ""},
		"one column":         {content: "name\nAnn\nLee, Ann\n\"\"\n", want: `{"name":"Ann"}` + "\nline 3…needs quotes\n" + `{"name":""}`},
		"an unnamed index":   {content: ",a\nx,y\nz,w\n", want: `{"column1":"x","a":"y"}` + "\n" + `{"column1":"z","a":"w"}`},
		"a gap":              {content: "a,,c\n1,2,3\n", want: `{"a":"1","column2":"2","c":"3"}`},
		"title or header":    {content: "name\nLee,Ann\nKim,Bo\n", want: "FATAL…set first_line"},
		"groups of columns":  {content: "Who,,What\nid,name,qty\n1,Ann,2\n", want: "FATAL…set first_line to the line of the header, 1 or 2"},
		"first_line":         {"name\nLee,Ann\nKim,Bo\n", `{"Lee":"Kim","Ann":"Bo"}`, decodeOptions{FirstLine: 2}},
		"rows too wide":      {content: "a,b\n1,2,3\n4,5,6\n", want: "line 2…3 cells for 2\nline 3…3 cells for 2"},
		"lists in cells":     {content: "id,tags\nx,a;b;c\ny,d;e;f\n", want: `{"id":"x","tags":"a;b;c"}` + "\n" + `{"id":"y","tags":"d;e;f"}`},
		"decimal commas":     {content: "a;b\n1,5;2,5\n", want: `{"a":"1,5","b":"2,5"}`},
		"two separators":     {content: "a,b;c\n1,2;3\n", want: "FATAL…set separator"},
		"a long separator":   {"a||b\n1|2||\"3\"\n", `{"a":"1|2","b":"3"}`, decodeOptions{Separator: "||"}},
		"no header":          {"1;2\n", `{"column1":"1","column2":"2"}`, decodeOptions{NoHeader: true}},
		"named columns":      {"1,2\n3\n", `{"a":"1","b":"2"}` + "\nline 2…only 1 of 2", decodeOptions{NoHeader: true, Columns: []string{"a", "b"}}},
		"chosen columns":     {"C,B,A\n3,2,1\n", `{"a":"1","b":"2"}`, decodeOptions{Columns: []string{"a", "b"}}},
		"a header check":     {"1,2\n", "FATAL…header: false", decodeOptions{Columns: []string{"a", "b"}}},
		"too many columns":   {content: strings.Repeat("a,", 20000), want: "FATAL…limit of 16384"},
	})
	if notes := decodeFile("a.csv", "Orders\n\na,b\n", decodeOptions{}).notes; len(notes) != 1 || !strings.Contains(notes[0], "header is on line 3") {
		t.Errorf("notes: %q", notes)
	}
}

func TestDecodeCells(t *testing.T) {
	const good = `{"a":"5","b":"6"}`
	decodeCases(t, "a.csv", map[string]decodeCase{
		"quotes":             {content: "a,b\n\" x,\"\"y\"\"\r\nz \",5\" disk\n1\n", want: `{"a":" x,\"y\"\r\nz ","b":"5\" disk"}` + "\nline 4…only 1"},
		"never closed":       {content: "a,b\n1,\"x\n5,6\n", want: "line 2…never closed\n" + good},
		"closed by another":  {content: "a,b\n1,\"x\n5,6\n\"5\",6\n", want: "line 2…never closed\n" + good + "\n" + good},
		"text after a quote": {content: "a,b\n\"Al\" Bo,1\n5,6\n", want: "line 2…after its closing quote\n" + good},
		"quotes are text":    {"a,b\n\"Al\" Bo,\"\n", `{"a":"\"Al\" Bo","b":"\""}`, decodeOptions{Quotes: new(false)}},
		"spaces are text":    {"a, b\n 1 , \n", `{"a":" 1 ","b":" "}`, decodeOptions{Trim: new(false)}},
		"a shifted cell":     {content: "a,b\n5,6\nLee, Ann,\n5,6\n", want: good + "\nline 3…needs quotes\n" + good},
		"under no name":      {content: "a,b,\n5,6,\n1,2,3\n", want: good + "\nline 3…3 cells for 2"},
		"empty and null":     {"a,b,c\n,,NA\n", `{"a":"","b":null,"c":null}`, decodeOptions{Types: map[string]string{"b": "int"}, Nulls: []string{"NA"}}},
		"totals":             {content: "a,b,c\nTotal,,1\nTOTAL,,1\n,,\n", want: `{"a":"Total","b":"","c":"1"}` + "\nline 3…totals: skip"},
		"totals skipped":     {"a,b\n5,6\nTotal,\n", good, decodeOptions{Totals: "skip"}},
		"totals kept":        {"a,b\nTotal,\n", `{"a":"Total","b":""}`, decodeOptions{Totals: "keep"}},
		"units":              {content: "a,b\n,kg\n5,6\n", want: "line 2…units: skip\n" + good},
		"units skipped":      {"a,b\n(m),$\n5,6\n", good, decodeOptions{Units: "skip"}},
		"not units":          {content: "a,b\nNA,NA\n5,6\n", want: `{"a":"NA","b":"NA"}` + "\n" + good},
	})
}

func TestDecodeTellsOfStrayQuotesThatPairUp(t *testing.T) {
	got := decodeFile("a.csv", "a,b,c\np,\"x,s\nq,y,t\nr,z\",u\n", decodeOptions{})
	if len(got.notes) != 1 || !strings.Contains(got.notes[0], "lines 2 to 4") {
		t.Errorf("notes: %q", got.notes)
	}
}

func TestDecodeTellsAFewSwallowedRowsFromProseByTheirNumbers(t *testing.T) {
	const two = "id,size,price\n1,\"large,2.50\n2,12\",3.00\n"
	decodeCases(t, "a.csv", map[string]decodeCase{
		"two rows":       {content: two, want: "line 2…up to line 3\n" + `{"id":"2","size":"12\"","price":"3.00"}`},
		"meant":          {two, `{"id":"1","size":"large,2.50\n2,12","price":"3.00"}`, decodeOptions{Quotes: new(true)}},
		"an address":     {content: "id,to,price\n1,\"Elm St,5\nSalem,OR\",3\n", want: `{"id":"1","to":"Elm St,5\nSalem,OR","price":"3"}`},
		"house numbers":  {content: "id,to,price\n1,\"Flat, 5\n12, Elm St\",3\n", want: `{"id":"1","to":"Flat, 5\n12, Elm St","price":"3"}`},
		"a last comment": {content: "id,note\n1,\"Hello\nyes, you\"\n", want: `{"id":"1","note":"Hello\nyes, you"}`},
	})
}

func TestDecodeLetsNoPairOfStrayQuotesSwallowManyRows(t *testing.T) {
	const row, rowItem = "1,y,2\n", `{"a":"1","b":"y","c":"2"}` + "\n"
	many := "a,b,c\n1,\"x,2\n" + strings.Repeat(row, 20) + "1,5\",2\n"
	decodeCases(t, "a.csv", map[string]decodeCase{
		"in one column": {content: many, want: "line 2…up to line 23\n" + strings.Repeat(rowItem, 20) + `{"a":"1","b":"5\"","c":"2"}`},
		"in two":        {content: "a,b,c\n1,\"x,2\n" + row + "1,y,5\"\n", want: "line 2…up to line 4\n" + rowItem + `{"a":"1","b":"y","c":"5\""}`},
		"meant":         {many, `{"a":"1","b":"x,2\n…1,5","c":"2"}`, decodeOptions{Quotes: new(true)}},
	})
}

func TestDecodeGivesEachLineOfStrayQuotesItsOwnError(t *testing.T) {
	const lines = 100_000 // Too many for a scan from each line to the end.
	got := decodeFile("a.csv", "a,b\n"+strings.Repeat("x\",\"y\n", lines), decodeOptions{})
	if got.err != nil || len(got.records) != lines || strings.Contains(got.String(), "{") {
		t.Errorf("got %d records and %v", len(got.records), got.err)
	}
}

func TestDecodeNeverTakesATableForATitle(t *testing.T) {
	const refused, orders = "FATAL…set first_line", "id,name\n1,Ann\n2,Bo\n"
	const details = "Account,12345\nPeriod,March\n\nday,what,sum\n2026-03-01,rent,9\n"
	decodeCases(t, "a.csv", map[string]decodeCase{
		"a wider footer":      {content: orders + "\nExported by,Ann,today\n", want: refused},
		"a wider table below": {content: orders + "\nid,name,qty\n3,Cy,4\n", want: refused},
		"a list with a comma": {content: "name\nAnn\nBo\n\nLee, Cy\n", want: refused},
		"double spacing":      {content: "name\r\r\nLee, Ann\r\r\nKim, Bo\r\r\n", want: refused},
		"bare details":        {content: details, want: refused},
		"types settle it":     {details, `{"day":"2026-03-01","what":"rent","sum":9}`, decodeOptions{Types: map[string]string{"sum": "int"}}},
		"first_line settles it": {orders + "\nExported by,Ann,today\n", `{"id":"1","name":"Ann"}` + "\n" + `{"id":"2","name":"Bo"}` + "\nline 5…3 cells for 2",
			decodeOptions{FirstLine: 1}},
	})
}

func TestDecodeTellsOnceOfDroppedSpaces(t *testing.T) {
	const content = "a , b\n1,\" 2\"\n , \n3 ,4\n5, 6\n"
	if notes := decodeFile("a.csv", content, decodeOptions{}).notes; len(notes) != 1 || !strings.Contains(notes[0], "line 4") {
		t.Errorf("notes: %q", notes)
	}
	if notes := decodeFile("a.csv", content, decodeOptions{Trim: new(true)}).notes; len(notes) > 0 {
		t.Errorf("notes though trim is set: %q", notes)
	}
}
