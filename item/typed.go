package item

import (
	"encoding/json"

	"github.com/batchd/batchd/step"
)

// From reads the items of source as values of T, by the rules of [encoding/json]. An item that does not
// fit T is unreadable: it is skipped within the step's limit, and keeps its bytes for a replay.
func From[T any](source step.Source[Item]) step.Source[T] {
	return step.ConvertSource(source, func(it Item) (value T, _ error) {
		data, unchanged := it.Original()
		if !unchanged {
			data = it.AppendJSON(nil)
		}
		err := json.Unmarshal(data, &value)
		return value, err
	})
}

// To writes values of T to sink as their JSON. A value that has none is a bad item.
func To[T any](sink step.Sink[Item]) step.Sink[T] {
	return step.ConvertSink(sink, func(value T) (Item, error) {
		data, err := json.Marshal(value)
		if err != nil {
			return Item{}, err
		}
		return FromJSON(data, nil)
	})
}
