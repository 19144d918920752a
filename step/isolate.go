package step

// isolate does all of 0..count with try, an operation that is all or nothing, except for the items that
// make it fail with an error that blamesItem. Those go to reject, in order. It halves a range that fails
// unless the error names its item, and no range that succeeded is tried again.
func isolate(count int, blamesItem func(error) bool, try func(from, to int) error, reject func(i int, err error) error) error {
	rejected := 0
	var cover func(from, end int) error
	cover = func(from, end int) error {
		// Ranges shrink to the distance between bad items, so that many of them cost linear time.
		for window := end - from; from < end; {
			to := min(from+window, end)
			err := try(from, to)
			if err == nil {
				from, window = to, window*2
				continue
			}
			if !blamesItem(err) {
				return err
			}
			at := markOf(err).index
			if to-from == 1 {
				at = from
			} else if at < from || at >= to {
				mid := from + (to-from)/2
				if err := cover(from, mid); err != nil {
					return err
				}
				from, window = mid, to-mid
				continue
			}
			before := rejected
			if err := cover(from, at); err != nil {
				return err
			}
			window = max(4*(at-from), 8)
			// An item may have failed only because of an earlier one that is now rejected.
			if from = at; rejected == before {
				if err := reject(at, err); err != nil {
					return err
				}
				from, rejected = at+1, rejected+1
			}
		}
		return nil
	}
	return cover(0, count)
}
