package eval

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/cockroachdb/apd/v3"

	"github.com/batchd/batchd/item"
)

// Each operation first tries int64 coefficients, and falls back on apd when they overflow.

const (
	// maxDigits bounds the digits on each side of the decimal point, in operands and in results.
	maxDigits = 1000
	// quotientDigits is the least number of significant digits in a quotient that does not end.
	quotientDigits = 34
)

var (
	errDivisionByZero = errors.New("division by zero")
	errTooManyDigits  = fmt.Errorf("the result has more than %d digits before or after its point", maxDigits)
)

var powersOfTen = [item.MaxScale + 1]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

func product(x, y int64) (int64, bool) {
	high, low := bits.Mul64(magnitude(x), magnitude(y))
	return x * y, high == 0 && low <= math.MaxInt64
}

// aligned returns the coefficients of two numbers at the greater of their scales. Neither is MinInt64.
func aligned(a, b item.Value) (x, y int64, scale int, ok bool) {
	x, xScale, xOK := a.Decimal()
	y, yScale, yOK := b.Decimal()
	if !xOK || !yOK {
		return 0, 0, 0, false
	}
	scale = max(xScale, yScale)
	x, xOK = product(x, powersOfTen[scale-xScale])
	y, yOK = product(y, powersOfTen[scale-yScale])
	return x, y, scale, xOK && yOK
}

func addNumbers(a, b item.Value) (item.Value, error) {
	if x, y, scale, ok := aligned(a, b); ok && (x+y > x) == (y > 0) {
		return item.Decimal(x+y, scale), nil
	}
	return exactly((*apd.Context).Add, a, b)
}

func subtractNumbers(a, b item.Value) (item.Value, error) {
	if x, y, scale, ok := aligned(a, b); ok && (x-y < x) == (y > 0) {
		return item.Decimal(x-y, scale), nil
	}
	return exactly((*apd.Context).Sub, a, b)
}

func multiplyNumbers(a, b item.Value) (item.Value, error) {
	x, xScale, xOK := a.Decimal()
	y, yScale, yOK := b.Decimal()
	if p, ok := product(x, y); ok && xOK && yOK && xScale+yScale <= item.MaxScale {
		return item.Decimal(p, xScale+yScale), nil
	}
	return exactly((*apd.Context).Mul, a, b)
}

func remainderNumbers(a, b item.Value) (item.Value, error) {
	if x, y, scale, ok := aligned(a, b); ok && y != 0 {
		return item.Decimal(x%y, scale), nil
	}
	return exactly(func(c *apd.Context, d, x, y *apd.Decimal) (apd.Condition, error) {
		if y.IsZero() {
			return 0, errDivisionByZero
		}
		return c.Rem(d, x, y)
	}, a, b)
}

// divideNumbers returns a quotient with no trailing zeros.
func divideNumbers(a, b item.Value) (item.Value, error) {
	x, y, _, ok := aligned(a, b)
	for scale := 0; ok && y != 0 && scale <= item.MaxScale; scale++ {
		if x%y == 0 {
			return item.Decimal(x/y, scale), nil
		}
		x, ok = product(x, 10)
	}
	return exactly(func(c *apd.Context, d, x, y *apd.Decimal) (apd.Condition, error) {
		if y.IsZero() {
			return 0, errDivisionByZero
		}
		c = c.WithPrecision(uint32(max(quotientDigits, x.NumDigits()+y.NumDigits())))
		condition, err := c.Quo(d, x, y)
		d.Reduce(d)
		return condition, err
	}, a, b)
}

func power(base, exponent item.Value) (item.Value, error) {
	n, err := asInt(exponent)
	if err != nil {
		return item.Value{}, err
	}
	result := item.Int(1)
	for bit := bits.Len64(magnitude(n)) - 1; bit >= 0 && err == nil; bit-- {
		if result, err = multiplyNumbers(result, result); err == nil && magnitude(n)>>bit&1 == 1 {
			result, err = multiplyNumbers(result, base)
		}
	}
	if err == nil && n < 0 {
		return divideNumbers(item.Int(1), result)
	}
	return result, err
}

func compareNumbers(a, b item.Value) (int, error) {
	if x, y, _, ok := aligned(a, b); ok {
		return cmp.Compare(x, y), nil
	}
	var x, y apd.Decimal
	if err := cmp.Or(widen(&x, a), widen(&y, b)); err != nil {
		return 0, err
	}
	return x.Cmp(&y), nil
}

// rounded returns a number with exactly so many decimal places.
func rounded(v item.Value, places int64, mode apd.Rounder) (item.Value, error) {
	if _, scale, ok := v.Decimal(); ok && int64(scale) == places {
		return v, nil
	}
	if magnitude(places) > maxDigits {
		return item.Value{}, errTooManyDigits
	}
	var d apd.Decimal
	if err := widen(&d, v); err != nil {
		return item.Value{}, err
	}
	// Context.Quantize ignores the mode for a number far below the unit, making ceil(0.001) zero.
	var unit, rest apd.BigInt
	excess := -int64(d.Exponent) - places
	unit.Exp(apd.NewBigInt(10), apd.NewBigInt(max(excess, -excess)), nil)
	if excess <= 0 {
		d.Coeff.Mul(&d.Coeff, &unit)
	} else if d.Coeff.QuoRem(&d.Coeff, &unit, &rest); rest.Sign() != 0 &&
		mode.ShouldAddOne(&d.Coeff, d.Negative, rest.Lsh(&rest, 1).Cmp(&unit)) {
		d.Coeff.Add(&d.Coeff, apd.NewBigInt(1))
	}
	d.Exponent = int32(-places)
	return narrow(&d)
}

// asInt returns a number that is whole, however it is written.
func asInt(v item.Value) (int64, error) {
	if n, scale, ok := v.Decimal(); ok && scale == 0 {
		return n, nil
	}
	var d apd.Decimal
	if v.Kind() == item.KindNumber && widen(&d, v) == nil {
		if n, err := d.Int64(); err == nil {
			return n, nil
		}
	}
	return 0, refuse("expected a whole number of up to 18 digits, not %s", v)
}

type wideOperation func(c *apd.Context, result, x, y *apd.Decimal) (apd.Condition, error)

func exactly(op wideOperation, a, b item.Value) (item.Value, error) {
	var x, y, result apd.Decimal
	if err := cmp.Or(widen(&x, a), widen(&y, b)); err != nil {
		return item.Value{}, err
	}
	c := apd.BaseContext.WithPrecision(4 * maxDigits) // Enough that nothing within the bounds is rounded.
	c.Rounding = apd.RoundHalfEven
	if _, err := op(c, &result, &x, &y); err != nil {
		return item.Value{}, err
	}
	return narrow(&result)
}

func inBounds(d *apd.Decimal) bool {
	return d.Exponent >= -maxDigits && d.NumDigits()+int64(d.Exponent) <= maxDigits
}

func widen(d *apd.Decimal, v item.Value) error {
	if coefficient, scale, ok := v.Decimal(); ok {
		d.SetFinite(coefficient, int32(-scale))
		return nil
	}
	// Parsing takes quadratic time, so the length is checked first.
	if digits := v.String(); len(digits) <= 3*maxDigits {
		if _, _, err := d.SetString(digits); err == nil && inBounds(d) {
			return nil
		}
	}
	return refuse(fmt.Sprintf("%%s has more than %d digits before or after its point: it can only be copied", maxDigits), v)
}

func narrow(d *apd.Decimal) (item.Value, error) {
	if d.IsZero() {
		d.Negative, d.Exponent = false, min(d.Exponent, 0)
	}
	if !inBounds(d) {
		return item.Value{}, errTooManyDigits
	}
	return item.Number(d.Text('f'))
}
