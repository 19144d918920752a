package file_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/batchd/batchd/internal/testenv"
	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step/file"
)

func readPublic(t *testing.T, r file.Reader) []item.Item {
	t.Helper()
	r.Path = testenv.Shared(t, r.Path)
	batch, err := newReadSite(t, nil).batch(r, 1e6)
	if err != nil || len(batch.Bad) > 0 || !batch.Last {
		t.Fatalf("%s: %v, and bad items %v", r.Path, err, batch.Bad)
	}
	return batch.Items
}

func TestReadCSVSpectrum(t *testing.T) {
	cases, _ := filepath.Glob(testenv.Shared(t, "csv-spectrum/json/*.json"))
	if len(cases) != 11 {
		t.Fatalf("found %d cases", len(cases))
	}
	for _, path := range cases {
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		read, _ := json.Marshal(readPublic(t, file.Reader{Path: "csv-spectrum/csvs/" + name + ".csv"}))
		expected, _ := os.ReadFile(path)
		var got, want []map[string]string
		if json.Unmarshal(read, &got) != nil || json.Unmarshal(expected, &want) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %s, want %s", name, read, expected)
		}
	}
}

func TestReadPublicDataSets(t *testing.T) {
	got := map[string]int64{}
	field := func(value item.Value, path ...string) item.Value {
		for _, name := range path {
			value, _ = value.Field(name)
		}
		return value
	}
	count := func(name string, holds bool) {
		if holds {
			got[name]++
		}
	}
	add := func(name string, number item.Value) {
		n, _, _ := number.Decimal()
		got[name] += n
	}
	types := map[string]string{"speed_ias_in_knots": "int", "Cost Total $": "number", "flight date": "date"}
	for _, it := range readPublic(t, file.Reader{Path: "birdstrikes.csv", Types: types}) {
		count("strikes", field(it.Value(), "Flight Date").IsDate())
		count("no speed", field(it.Value(), "Speed IAS in knots").Kind() == item.KindNull)
		count("no damage", field(it.Value(), "Effect Amount of damage").String() == "None")
		add("cost", field(it.Value(), "Cost Total $"))
	}
	codes := map[string]bool{}
	for _, it := range readPublic(t, file.Reader{Path: "airports.csv"}) {
		codes[field(it.Value(), "iata").String()] = true
		count("city NA", field(it.Value(), "city").String() == "NA")
	}
	got["airports"] = int64(len(codes))
	count("0E0 and 0E8", codes["0E0"] && codes["0E8"])
	for _, it := range readPublic(t, file.Reader{Path: "zipcodes.csv"}) {
		count("zip codes", len(field(it.Value(), "zip_code").String()) == 5)
		count("leading zero", strings.HasPrefix(field(it.Value(), "zip_code").String(), "0"))
	}
	for _, it := range readPublic(t, file.Reader{Path: "earthquakes.ndjson"}) {
		got["earthquakes"]++
		count("not felt", field(it.Value(), "properties", "felt").Kind() == item.KindNull)
		add("sig", field(it.Value(), "properties", "sig"))
		add("time", field(it.Value(), "properties", "time"))
	}
	want := map[string]int64{
		"strikes": 10_000, "no speed": 2836, "no damage": 8939, "cost": 40_545_276,
		"airports": 3376, "city NA": 12, "0E0 and 0E8": 1, "zip codes": 42_049, "leading zero": 3256,
		"earthquakes": 1707, "not felt": 1580, "sig": 104_666, "time": 2_590_660_358_845_828,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}
