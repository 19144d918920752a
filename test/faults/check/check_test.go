package check

import (
	"slices"
	"strings"
	"testing"
)

func TestEveryKindOfDifferenceIsFound(t *testing.T) {
	a, b, c := Item(1), Item(2), Item(3)
	for want, got := range map[string][]Row{
		"1 lost, 0 doubled, 0 unknown; row 2": {a, c},
		"1 lost, 0 doubled, 0 unknown; row 3": {a, b},
		"0 lost, 1 doubled, 0 unknown; row 4": {a, b, c, c},
		"1 lost, 1 doubled, 0 unknown; row 2": {a, a, c},
		"0 lost, 0 doubled, 0 unknown; row 1": {b, a, c},
		"1 lost, 0 doubled, 1 unknown; row 2": {a, {ID: 2, Part: 2}, c},
	} {
		if err := Same(got, All(3)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want %s", got, err, want)
		}
		if err := Prefix(got, All(3)); (err == nil) != slices.Equal(got, All(2)) {
			t.Errorf("as a prefix, %v gave %v", got, err)
		}
	}
}

func TestTornLinesAreFound(t *testing.T) {
	for _, text := range []string{`{"id":1}`, `{"id":{"id":1}` + "\n", `{"id":1}` + "\n\n"} {
		if _, err := JSONLines([]byte(text)); err == nil {
			t.Errorf("%q passed", text)
		}
	}
}
