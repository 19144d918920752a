package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/item/eval"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/step/postgres"
)

// oddDefaults makes a database whose own settings would misread or misprint values.
const oddDefaults = `create type mood as enum ('sad', 'glad'); create domain code as varchar(3);
	do $$ declare setting text; begin
		foreach setting in array array['timezone = ''Asia/Seoul''', 'datestyle = ''SQL, DMY''', 'bytea_output = escape',
			'extra_float_digits = -3', 'standard_conforming_strings = off', 'client_encoding = latin1'] loop
			execute format('alter database %I set %s', current_database(), setting);
		end loop; end $$`

const plainOutput = "set timezone = 'UTC'; set datestyle = 'ISO'; set bytea_output = hex; set extra_float_digits = 1; set client_encoding = utf8; "

func TestValuesAreStoredAlikeByEveryWayOfWriting(t *testing.T) {
	db := database(t, oddDefaults)
	jsonValue := func(document string) item.Value { return parse(t, document)[0].Value() }
	type cell string // As a CSV file has it.
	india := time.Date(2024, 3, 31, 2, 30, 0, 123456000, time.FixedZone("", 19800))
	const refused = "refused: "
	const rounded = refused + "more decimal places"
	for _, c := range []struct {
		column string
		value  any
		want   string
	}{
		{"bigint", `9007199254740993`, "9007199254740993"},
		{"bigint", `-9223372036854775808`, "-9223372036854775808"},
		{"smallint", `-3.0`, "-3"},
		{"int", `1e3`, "1000"},
		{"int", cell(" 007 "), "7"},
		{"int", cell(""), "NULL"},
		{"int", `""`, refused + "not an integer"},
		{"int", `3.5`, refused + "not an integer"},
		{"numeric", `1.10`, "1.10"},
		{"numeric", `-0.00001`, "-0.00001"},
		{"numeric", `1.5e3`, "1500"},
		{"numeric(20,4)", `1234567890123456.7891`, "1234567890123456.7891"},
		{"numeric(6,2)", `1.005`, rounded},
		{"numeric(6,2)", `1e-3`, rounded},
		{"numeric(6,2)", `1.234e2`, "123.40"},
		{"numeric(6,2)", cell(" 1.5000 "), "1.50"},
		{"numeric(6,2)", `"NaN"`, "NaN"},
		{"numeric(6,2)[]", `[1,2.001]`, rounded},
		{"numeric(6)", `0.5`, rounded},
		{"numeric(6,-1)", `15`, rounded},
		{"numeric(6,-1)", `-20.0`, "-20"},
		{"float8", `0.1234567890123456`, "0.1234567890123456"},
		{"bool", `true`, "t"},
		{"bool", cell("no"), "f"},
		{"text", `"a\tb\\N\r\n\\. 한"`, "a\tb\\N\r\n\\. 한"},
		{"text", cell(""), ""},
		{"text", `{"a":[1]}`, `{"a":[1]}`},
		{"varchar(2)", `"한글"`, "한글"},
		{"varchar(2)", `"abc"`, refused + "too long"},
		{"char(2)", `"abc"`, refused + "too long"},
		{"bit(2)", `"101"`, refused + "does not match"},
		{"code", `"abcd"`, refused + "too long"},
		{"code[]", `["abcd"]`, refused + "too long"},
		{"mood", `"glad"`, "glad"},
		{"mood", `"mad"`, refused + "invalid input value for enum"},
		{"uuid", `"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"`, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{"uuid", `"a0eebc99"`, refused + "not a uuid"},
		{"jsonb", `{"a":[1.10,"\n"]}`, `{"a": [1.10, "\n"]}`},
		{"jsonb", `"12"`, `"12"`},
		{"jsonb", `"\u0000"`, refused + "Unicode escape"},
		{"json", cell(`{"a": 1}`), `{"a": 1}`},
		{"text[]", `["a,b","\"\\",null,"NULL",""]`, `{"a,b","\"\\",NULL,"NULL",""}`},
		{"int[]", `[[1,2],[3,4]]`, "{{1,2},{3,4}}"},
		{"int[]", `[]`, "{}"},
		{"int[]", cell("[1,2]"), "{1,2}"},
		{"mood[]", `"{sad}"`, "{sad}"},
		{"jsonb[]", `[[1],{"a":1}]`, `{[1],"{\"a\": 1}"}`},
		{"bytea", item.Bytes([]byte{0, 255, '\\'}), `\x00ff5c`},
		{"bytea", `"\\x00ff"`, `\x00ff`},
		{"bytea", `"AP8="`, refused + "fromBase64"},
		{"money", `-1234.500`, "-$1,234.50"},
		{"money", `"$1,234.50"`, "$1,234.50"},
		{"money", cell("1,50"), refused + "drop its commas"},
		{"money", cell("1,234"), refused + "drop its commas"},
		{"money", `1.005`, refused + "round it"},
		{"jsonb", `null`, "NULL"},
		{"jsonb", item.JSONNull(), "null"},
		{"text", item.JSONNull(), "NULL"},
		{"interval", item.Duration(90*time.Minute + time.Microsecond), "01:30:00.000001"},
		{"timestamptz", `"2024-03-31T02:30:00.123456+05:30"`, "2024-03-30 21:00:00.123456+00"},
		{"timestamptz", `"1969-12-31 23:59:59.5"`, "1969-12-31 23:59:59.5+00"},
		{"timestamptz", `"Mon, 02 Jan 2006 15:04:05 -0700"`, "2006-01-02 22:04:05+00"},
		{"timestamptz", item.Time(india), "2024-03-30 21:00:00.123456+00"},
		{"timestamptz", `"03/04/2026 10:00"`, refused + "day, month and year"},
		{"timestamptz", `1790000101`, refused + "fromUnixMilli"},
		{"date", `20260403`, "2026-04-03"},
		{"timestamp", item.Time(india), "2024-03-30 21:00:00.123456"},
		{"timestamp", `"2024-03-31T02:30:00+05:30"`, "2024-03-30 21:00:00"},
		{"timestamp", `"Mon, 02 Jan 2006 15:04:05 -0700"`, refused + "has a zone"},
		{"timestamp", `"Mon Jan 2 15:04:05 2006"`, "2006-01-02 15:04:05"},
		{"date", item.Date(india), "2024-03-31"},
		{"date", `"1999-12-31T00:00:00Z"`, "1999-12-31"},
		{"date", `"3 April 2026"`, "2026-04-03"},
		{"date", `"2026/04/03"`, "2026-04-03"},
		{"date", `"infinity"`, "infinity"},
		{"date", `"2026-02-30"`, refused + "out of range"},
		{"date", `"2026-04-03T23:00:00-05:00"`, refused + "time of day"},
		{"date", `"3 April 2026 10:00"`, refused + "time of day"},
		{"date", cell("03/04/2026"), refused + "day, month and year"},
		{"date", cell("03.04.05"), refused + "day, month and year"},
	} {
		shape := &item.Shape{Names: []string{"id", "v"}}
		value, _ := c.value.(item.Value)
		switch v := c.value.(type) {
		case string:
			value = jsonValue(v)
		case cell:
			value, shape.Untyped = item.Text(string(v)), true
		}
		row := item.Row(shape, []item.Value{item.Int(1), value}, nil)
		db.Exec("drop table if exists t; create table t (id int primary key, v " + c.column + ")")
		for _, sink := range []postgres.Writer{
			{URL: db.URL, Table: "t"},
			{URL: db.URL, Table: "t", Mode: "upsert"},
			{URL: db.URL, SQL: "update t set v = $1", Args: []eval.Expr{"item.v"}},
		} {
			if sink.SQL != "" && c.want == rounded {
				continue // A parameter has no scale.
			}
			r := newRun(t).complete(load(sink, skipAll, row))
			got := db.Text(plainOutput + "select v from t")
			if reason, bad := strings.CutPrefix(c.want, refused); bad && !strings.Contains(r.reasons(), reason) || !bad && got != c.want {
				t.Errorf("%v into %s by %+v: got %q, skipped for %q, want %q", c.value, c.column, sink, got, r.reasons(), c.want)
			}
			db.Exec("insert into t values (1) on conflict (id) do update set v = null")
		}
	}
}

func TestCopyOfATableTellsJSONNullFromNull(t *testing.T) {
	db := database(t, `create table a (id int primary key, j jsonb, list json[]); create table b (like a);
		insert into a values (1, 'null', array['null', null]::json[]), (2, null, null)`)
	newRun(t).complete(step.Copy("copy", postgres.Reader{URL: db.URL, Table: "a"}, postgres.Writer{URL: db.URL, Table: "b"}, step.Options{}))
	equal(t, db.Text("select * from b order by id"), "1|null|{\"null\",NULL}\n2|NULL|NULL")
}

func TestOnlyASettingInTheURLChangesTheZone(t *testing.T) {
	db := database(t, oddDefaults+"; create table t (id serial, at timestamptz)")
	for _, setting := range []string{"application_name=timezones", "timezone=Asia/Kolkata", "options=-c%20timezone%3DAsia/Kolkata"} {
		url := db.URL + "?" + setting
		if strings.Contains(db.URL, "?") {
			url = db.URL + "&" + setting
		}
		write(t, postgres.Writer{URL: url, Table: "t"}, `{"at":"2026-04-03 12:00:00"}`)
	}
	equal(t, db.Text(plainOutput+"select at::time from t order by id"), "12:00:00\n06:30:00\n06:30:00")
}

func TestRulesApplyAndAnUnloggedTableIsNoted(t *testing.T) {
	db := database(t, `create unlogged table t (id int); create table routed (id int);
		create rule route as on insert to t do instead insert into routed values (new.id)`)
	r := write(t, postgres.Writer{URL: db.URL, Table: "t"}, `{"id":1}`)
	equal(t, db.Text("table routed"), "1")
	says(t, strings.Join(r.notes, ""), "unlogged")
}

// These columns all go in COPY's binary format, and the server's own parser is the judge.
func TestPackedValuesEqualTheirText(t *testing.T) {
	db := database(t, "create table t (n numeric, f float8, at timestamptz, day date, number text, moment text)")
	random := rand.New(rand.NewPCG(1, 2))
	digits := func() string {
		return fmt.Sprint(random.Int64() >> random.IntN(64) * int64(1+9*random.IntN(2)) & (1<<63 - 1))
	}
	documents := make([]string, 2000)
	for i := range documents {
		number := []string{"", "-"}[random.IntN(2)] + digits() + []string{"", "." + digits(), ".0000" + digits()}[random.IntN(3)]
		at := time.UnixMicro(random.Int64N(2e17) - 6e16).In(time.FixedZone("", 900*(random.IntN(96)-48)))
		documents[i] = fmt.Sprintf(`{"n":%s,"f":%[1]s,"number":"%[1]s","at":%[2]q,"moment":%[2]q,"day":%[3]q}`,
			number, at.Format(time.RFC3339Nano), at.Format(time.DateOnly))
	}
	newRun(t).complete(load(postgres.Writer{URL: db.URL, Table: "t"}, step.Options{}, parse(t, documents...)...))
	equal(t, db.Text(`select count(*) from t where n::text = number::numeric::text and f = number::float8
		and at = moment::timestamptz and day = left(moment, 10)::date`), "2000")
}

func TestValuesAreReadExactlyAndCopyToAnotherTable(t *testing.T) {
	db := database(t, oddDefaults)
	db.Exec(plainOutput + `create table t as select 9007199254740993 as id, 1.10 as price, 0.1::float8 + 0.2 as f, 'NaN'::numeric as nan,
			true as ok, '00501'::text as zip, ''::text as blank, null::int as nothing, date '2026-04-03' as day, date '0044-03-15 BC' as ides,
			timestamptz '2024-03-31 02:30:00.123456+05:30' as at, timestamp '2024-03-31 02:30' as clock, decode('00ff', 'hex') as data,
			'{"a": [1.10]}'::jsonb as doc, '{{1,2},{3,NULL}}'::int[] as grid, '{sad}'::mood[] as moods, array[date '2026-01-01'] as days,
			chr(54620)::code as code, interval '1 day' as span;
		create table u (like t); create table replayed (like t)`)
	source := postgres.Reader{URL: db.URL, Table: "t", Key: []string{"id"}}
	equal(t, strings.Join(read(t, source), "\n"), `{"id":9007199254740993,"price":1.10,"f":0.30000000000000004,"nan":"NaN",`+
		`"ok":true,"zip":"00501","blank":"","nothing":null,"day":"2026-04-03","ides":"0044-03-15 BC",`+
		`"at":"2024-03-30T21:00:00.123456Z","clock":"2024-03-31T02:30:00Z","data":"AP8=",`+
		`"doc":{"a": [1.10]},"grid":[[1,2],[3,null]],"moods":["sad"],"days":["2026-01-01"],"code":"한","span":"1 day"}`)

	newRun(t).complete(step.Copy("load", source, postgres.Writer{URL: db.URL, Table: "u"}, step.Options{}))
	equal(t, db.Text(plainOutput+"table u"), db.Text(plainOutput+"table t"))

	db.Exec("alter table u add check (false) not valid")
	origin := newRun(t).complete(step.Copy("load", source, postgres.Writer{URL: db.URL, Table: "u"}, skipAll)).skipped[0].Origin
	equal(t, origin.Where, "t at key 9007199254740993")
	again, err := source.Decode(origin)
	must(t, err)
	newRun(t).complete(load(postgres.Writer{URL: db.URL, Table: "replayed"}, step.Options{}, again))
	equal(t, db.Text(plainOutput+"table replayed"), db.Text(plainOutput+"table t"))
}
