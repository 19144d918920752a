package format_test

import (
	"strings"
	"testing"
	_ "time/tzdata"
)

// decodeValues reads each text as a type. It wants the JSON of the value, or a part of the error after "…".
func decodeValues(t *testing.T, kind string, options decodeOptions, wants map[string]string) {
	t.Helper()
	options.Types = map[string]string{"v": kind}
	for text, want := range wants {
		got := decodeFile("a.csv", "v\n\""+strings.ReplaceAll(text, `"`, `""`)+"\"\n", options).String()
		if !strings.HasPrefix(want, "…") {
			want = `{"v":` + want + "}"
		}
		if !decodeMatches(got, want) {
			t.Errorf("%s %q: got %s, want %s", kind, text, got, want)
		}
	}
}

func TestDecodeNumbers(t *testing.T) {
	const no = "…is not a number"
	decodeValues(t, "number", decodeOptions{}, map[string]string{
		"1.10": "1.10", "9007199254740993": "9007199254740993", " 7 ": "7", "": "null", "007": "7", "+5": "5", ".5": "0.5",
		"5.": "5", "1.5E+3": "1.5E+3", "1,5e3": "1.5e3", "1.234": "1.234", "1,234.5": "1234.5", "1.234,5": "1234.5",
		"1,234,567": "1234567", "1.234.567": "1234567", "12,34,567.8": "1234567.8", "1\u00a0234,5": "1234.5", "1’234.5": "1234.5",
		"1 234,567": "1234.567", "12,5": "12.5", "0,125": "0.125", "1234,567": "1234.567", "(12.50)": "-12.50", "12-": "-12", "−3": "-3",
		"１２．５": "12.5", "$1,200.00": "1200.00", "-$5": "-5", "$-5": "-5", "5 €": "5", "₩1,000,000": "1000000",
		"1,234": "…set decimal", "-$1,234": "…set decimal",
		"1,2,3": no, "1.2.3": no, "12 34": no, "1,23.4": no, "--5": no, "+-5": no, "(-5)": no, "-5-": no, "-": no, "$": no, ".": no,
		"NaN": no, "inf": no, "0x10": no, "1e": no, "e5": no, "5%": no, "1_000": no, "2026-03-04": no, "5²": no,
	})
	decodeValues(t, "number", decodeOptions{Decimal: ","}, map[string]string{"1,234": "1.234", "1.234": "1234", "19.99": no})
	decodeValues(t, "number", decodeOptions{Decimal: "."}, map[string]string{"1,234": "1234", "1.234": "1.234", "19,99": no})
}

func TestDecodeDoubtsAPointWhereCommasMayBeDecimal(t *testing.T) {
	options := decodeOptions{Types: map[string]string{"b": "number"}}
	decodeCases(t, "a.csv", map[string]decodeCase{
		"semicolons":  {"a;b\nx;1.234\n", "line 2…set decimal", options},
		"with points": {"a;b\nx;1.234\nx;1.5\n", `{"a":"x","b":1.234}` + "\n" + `{"a":"x","b":1.5}`, options},
		"with commas": {"a\tb\nx\t1.234\nx\t1,5\n", "line 2…set decimal\n" + `{"a":"x","b":1.5}`, options},
	})
}

func TestDecodeWholeNumbers(t *testing.T) {
	decodeValues(t, "int", decodeOptions{}, map[string]string{
		"12": "12", "-12.0": "-12", "012": "12", "1.2E+3": "1200", "120e-1": "12", "0.0": "0", "1,000,000": "1000000",
		"123456789012345678901234": "123456789012345678901234",
		"1.5":                      "…not a whole number", "5e-9": "…not a whole number", "1e99999999999": "…not a whole number",
		"1.000": "…set decimal", "1.23457E+15": "…lost digits",
	})
}

func TestDecodeBooleansAndJSON(t *testing.T) {
	decodeValues(t, "bool", decodeOptions{}, map[string]string{
		"TRUE": "true", "False": "false", "t": "true", "0": "false", "Yes": "true", "n": "false", "2": "…not a boolean",
	})
	decodeValues(t, "json", decodeOptions{}, map[string]string{`{"a":[1.10]}`: `{"a":[1.10]}`, "{": "…not JSON"})
}

func TestDecodeDates(t *testing.T) {
	const no = "…is not a date"
	wants := map[string]string{
		"03/04/2026": "…set date_order", "25/03/26": "…set date_order", "04/04/2026": `"2026-04-04"`, "2024-02-29": `"2024-02-29"`,
		"46106": "…serial numbers", "2026-03-25 10:00": "…use the type time",
		"2026-02-29": no, "2026-13-01": no, "13/13/2026": no, "0000-00-00": no, "2026-03": no, "2026-25-Mar": no, "soon": no,
		"2026-03-25-1": no, "Mar Apr 2026": no,
	}
	for _, text := range []string{
		"2026-03-25", "2026/3/25", "2026.03.25", "20260325", "2026. 3. 25.", "2026년 3월 25일", "2026年3月25日", "25/03/2026", "3/25/2026",
		"25.03.2026", "25 Mar 2026", "25-MAR-2026", "25MAR2026", "March 25th, 2026", "Wed, 25 March 2026", "2026-03-25T00:00:00Z", "3/25/2026 0:00",
	} {
		wants[text] = `"2026-03-25"`
	}
	decodeValues(t, "date", decodeOptions{}, wants)
	decodeValues(t, "date", decodeOptions{DateOrder: "dmy"}, map[string]string{
		"03/04/2026": `"2026-04-03"`, "3.4.68": `"2068-04-03"`, "3.4.69": `"1969-04-03"`, "2026-03-04": `"2026-03-04"`, "3/25/2026": "…date_order dmy",
	})
	decodeValues(t, "date", decodeOptions{DateOrder: "mdy"}, map[string]string{"03/04/2026": `"2026-03-04"`, "4-Mar-26": `"2026-03-04"`})
	decodeValues(t, "date", decodeOptions{DateOrder: "ymd"}, map[string]string{"26.03.04": `"2026-03-04"`, "03/04/2026": no})
}

func TestDecodeTimes(t *testing.T) {
	const no, utc = "…is not a time", `"2026-03-25T14:30:00Z"`
	decodeValues(t, "time", decodeOptions{}, map[string]string{
		"2026-03-25T14:30:00Z": utc, "2026-03-25 14:30": utc, "2026-03-25 14:30:00+00": utc, "3/25/2026 2:30 PM": utc, "20260325T143000Z": utc,
		"Wed, 25 Mar 2026 14:30:00 GMT": utc, "2026-03-25 오후 2:30:00": utc, "2026-03-25": `"2026-03-25T00:00:00Z"`,
		"2026-03-25 12:05am":               `"2026-03-25T00:05:00Z"`,
		"2026-03-25T14:30:00.123456+05:30": `"2026-03-25T14:30:00.123456+05:30"`,
		"2026-03-25 14:30:00,5 -0330":      `"2026-03-25T14:30:00.5-03:30"`,
		"2026-03-25 24:00":                 no, "2026-03-25 13:00 PM": no, "2026-03-25 14:30 CST": no, "14:30": no, "2026-03-25 14:30+25": no,
		"1774449000": "…fromUnixMilli",
	})
	decodeValues(t, "time", decodeOptions{Zone: "America/New_York"}, map[string]string{
		"2026-03-25 14:30": `"2026-03-25T14:30:00-04:00"`, "2026-03-25T14:30:00Z": utc, "2026-03-08 03:00": `"2026-03-08T03:00:00-04:00"`,
		"2026-03-08 02:30": "…clocks change", "2026-11-01 01:30": "…clocks change",
	})
}
