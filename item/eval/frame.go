package eval

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/batchd/batchd/item"
)

// A frame is the state of one evaluation.
type frame struct {
	item   item.Item
	fields item.Selection
	locals []item.Value // The values of let and #.
	stack  []item.Value // The arguments of the calls in progress.
	text   []byte       // A template's output.
	// unseen holds the used fields that this frame has yet to find, and so is soon empty.
	unseen []*usedField
	layout *layout // Of the last item that set extended.
	names  []string
}

// A usedField is a path into the item that an expression names.
type usedField struct {
	name string
	slot int
	seen atomic.Bool
}

// frames makes and reuses the frames of the expressions that one compiler made, which all see the
// same item.
type frames struct {
	selector item.Selector
	used     []*usedField
	locals   int
	started  atomic.Bool
	pool     sync.Pool
}

func (fs *frames) load(it item.Item) *frame {
	f, ok := fs.pool.Get().(*frame)
	if !ok {
		f = &frame{fields: fs.selector.NewSelection(), locals: make([]item.Value, fs.locals), unseen: slices.Clone(fs.used)}
		fs.started.Store(true)
	}
	f.item, f.stack = it, f.stack[:0]
	f.fields.Read(it)
	if len(f.unseen) > 0 {
		f.unseen = slices.DeleteFunc(f.unseen, f.sees)
	}
	return f
}

func (f *frame) sees(field *usedField) bool {
	found := f.fields.Found[field.slot]
	if found {
		field.seen.Store(true)
	}
	return found
}

func (fs *frames) release(f *frame) { fs.pool.Put(f) }

// unseen names the used fields that no item had. Until an item has come, nothing is known.
func (fs *frames) unseen() (names []string) {
	for _, field := range fs.used {
		if fs.started.Load() && !field.seen.Load() {
			names = append(names, field.name)
		}
	}
	return names
}
