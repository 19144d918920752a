package eval_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/batchd/batchd/item/eval"
)

// randomNumber favours the lengths at which int64 overflows.
func randomNumber(r *rand.Rand) string {
	digits := func(n int) string {
		var b strings.Builder
		for range n {
			b.WriteByte("01234567890599"[r.IntN(14)])
		}
		return b.String()
	}
	lengths := []int{1, 1, 2, 3, 9, 10, 17, 18, 19, 40}
	whole, _ := new(big.Int).SetString(digits(lengths[r.IntN(len(lengths))]), 10)
	number := []string{"", "-"}[r.IntN(2)] + whole.String()
	switch r.IntN(8) {
	case 0:
		return []string{"9223372036854775807", "-9223372036854775808", "-1", "0"}[r.IntN(4)]
	case 1:
		return fmt.Sprintf("%se%d", number, r.IntN(60)-30)
	case 2, 3, 4:
		return number + "." + digits(lengths[r.IntN(len(lengths))])
	}
	return number
}

func rational(t *testing.T, digits string) *big.Rat {
	n, ok := new(big.Rat).SetString(digits)
	if !ok {
		t.Fatalf("%q is not a number", digits)
	}
	return n
}

func TestArithmeticAgreesWithMathBig(t *testing.T) {
	program, err := eval.Expr(`let a = item[0]; let b = item[1];
		[a + b, a - b, a * b, a < b ? -1 : (a == b ? 0 : 1), floor(a), -ceil(-a), round(a, 2), a % nullIf(b, 0), a / nullIf(b, 0)]`).Compile(nil)
	if err != nil {
		t.Fatal(err)
	}
	r := rand.New(rand.NewPCG(5, 6))
	for range 10_000 {
		x, y := randomNumber(r), randomNumber(r)
		results, err := program.Eval(message(t, "["+x+","+y+"]"))
		if err != nil {
			t.Fatalf("%s, %s: %v", x, y, err)
		}
		var got []*big.Rat
		for v := range results.Elements() {
			if v.String() != "" {
				got = append(got, rational(t, v.String()))
			}
		}
		a, b := rational(t, x), rational(t, y)
		floor := new(big.Rat).SetInt(new(big.Int).Div(a.Num(), a.Denom()))
		want := []*big.Rat{
			new(big.Rat).Add(a, b), new(big.Rat).Sub(a, b), new(big.Rat).Mul(a, b), big.NewRat(int64(a.Cmp(b)), 1),
			floor, floor, rational(t, a.FloatString(2)),
		}
		if b.Sign() != 0 {
			quotient := new(big.Rat).Quo(a, b)
			times := new(big.Rat).SetInt(new(big.Int).Quo(quotient.Num(), quotient.Denom()))
			want = append(want, times.Sub(a, times.Mul(times, b)))
			off, allowed := new(big.Rat).Sub(got[len(want)], quotient), new(big.Rat).Mul(quotient, rational(t, "1e-33"))
			if off.Abs(off).Cmp(allowed.Abs(allowed)) > 0 {
				t.Fatalf("%s / %s: got %s", x, y, results)
			}
		}
		for i := range want {
			if got[i].Cmp(want[i]) != 0 {
				t.Fatalf("%s, %s: result %d of %s should be %s", x, y, i, results, want[i].FloatString(40))
			}
		}
	}
}
