package eval

import (
	"strings"

	"github.com/batchd/batchd/item"
	"github.com/batchd/batchd/step"
)

// A Template is text in which each ${EXPR} stands for a value, and $${ for a literal ${.
type Template string

// Check returns an [*Error] for the first mistake that can be found without a run.
func (t Template) Check(names Names, use Use) error {
	_, err := t.renderer(newChecker(names), use)
	return err
}

// Env lists the environment variables that a valid template uses.
func (t Template) Env() []EnvVar {
	c := newLister()
	_, _ = t.renderer(c, AsText) // Check reports the mistakes.
	return c.env
}

// Compile prepares the template for items, as [Expr.Compile] does an expression.
func (t Template) Compile(x *step.Execution, use Use) (*Renderer, error) {
	return t.prepare(newCompiler(x, true), use)
}

// Render fills in a template that uses no item.
func (t Template) Render(x *step.Execution, use Use) (string, error) {
	r, err := t.prepare(newCompiler(x, false), use)
	if err != nil {
		return "", err
	}
	return r.Render(item.Item{})
}

// Value is Render as text, except that a template which is one ${EXPR} gives that value, of any kind.
func (t Template) Value(x *step.Execution) (item.Value, error) {
	r, err := t.renderer(newCompiler(x, false), AsText)
	if err != nil {
		return item.Value{}, err
	}
	if len(r.holes) == 1 && r.holes[0].before == "" && r.tail == "" {
		return (&Program{r.holes[0].expression, r.frames}).Eval(item.Item{})
	}
	text, err := r.Render(item.Item{})
	return item.Text(text), err
}

// A Renderer is a compiled template.
type Renderer struct {
	holes  []hole
	tail   string
	use    Use
	frames *frames

	constant bool
	text     string
}

// A hole is a ${EXPR}, with the literal text before it.
type hole struct {
	before string
	*expression
	// settled says that no item changes the hole, and that text is what fills it.
	settled bool
	text    string
}

func (h *hole) fill(dst []byte, f *frame, use Use) ([]byte, error) {
	if h.settled {
		return append(dst, h.text...), nil
	}
	v, err := h.value(f)
	if err != nil {
		return nil, err
	}
	if dst, err = use.appendValue(dst, v, h.origin); err != nil {
		return nil, h.blame(err)
	}
	return dst, nil
}

func (t Template) renderer(c *compiler, use Use) (*Renderer, error) {
	r, source := &Renderer{use: use, frames: c.frames}, string(t)
	for at := 0; ; {
		literal, _, found := strings.Cut(source[at:], "${")
		r.tail += literal
		if !found {
			return r, nil
		}
		if at += len(literal) + len("${"); strings.HasSuffix(literal, "$") {
			r.tail += "{"
			continue
		}
		length := expressionLength(source[at:])
		if length < 0 {
			return nil, &Error{at - len("${"), "this ${ has no closing } (for a literal ${, write $${)"}
		}
		e, err := c.compile(source[at:at+length], at)
		if err != nil {
			return nil, err
		}
		if e.label = "${" + e.label + "}"; use == AsSQL && e.origin&untrusted != 0 {
			return nil, &Error{at - len("${"), e.label + " would put data into SQL: write $1 in its place, and pass the value in args"}
		}
		r.holes, r.tail = append(r.holes, hole{before: r.tail, expression: e}), ""
		at += length + len("}")
	}
}

// expressionLength finds the } that ends an expression, past its own braces and strings, or returns -1.
func expressionLength(s string) int {
	depth, quote := 0, byte(0)
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			if c == '\\' && quote != '`' {
				i++
			}
		case c == '"' || c == '\'' || c == '`':
			quote = c
		case c == '{':
			depth++
		case c == '}':
			if depth--; depth < 0 {
				return i
			}
		}
	}
	return -1
}

// prepare also settles what no item can change, so that its faults are not blamed on items.
func (t Template) prepare(c *compiler, use Use) (*Renderer, error) {
	r, err := t.renderer(c, use)
	if err != nil {
		return nil, err
	}
	f, constant := r.frames.load(item.Item{}), true
	defer r.frames.release(f)
	for i := range r.holes {
		h := &r.holes[i]
		if h.varies {
			constant = false
			continue
		}
		h.perItem = false
		text, err := h.fill(nil, f, use)
		if err != nil {
			return nil, err
		}
		h.settled, h.text = true, string(text)
	}
	if constant {
		if r.text, err = r.Render(item.Item{}); err != nil {
			return nil, err
		}
	}
	r.constant = constant
	return r, nil
}

// Mask returns the rendering with mask in the place of each ${EXPR} that uses item, meta or now().
func (r *Renderer) Mask(mask string) string {
	var b strings.Builder
	for _, h := range r.holes {
		b.WriteString(h.before)
		if h.settled {
			b.WriteString(h.text)
		} else {
			b.WriteString(mask)
		}
	}
	return b.String() + r.tail
}

// Prefix returns the rendering up to the first ${EXPR} that [Renderer.Mask] would replace.
func (r *Renderer) Prefix() string {
	prefix := ""
	for _, h := range r.holes {
		if prefix += h.before + h.text; !h.settled {
			return prefix
		}
	}
	return prefix + r.tail
}

// Constant returns the text of a template that is the same for every item.
func (r *Renderer) Constant() (string, bool) { return r.text, r.constant }

// Render fills in the template for an item.
func (r *Renderer) Render(it item.Item) (string, error) {
	if r.constant {
		return r.text, nil
	}
	f := r.frames.load(it)
	defer r.frames.release(f)
	text, spans := f.text[:0], make([][2]int, 0, 8)
	for i := range r.holes {
		h := &r.holes[i]
		start := len(text) + len(h.before)
		var err error
		if text, err = h.fill(append(text, h.before...), f, r.use); err != nil {
			return "", err
		}
		spans = append(spans, [2]int{start, len(text)})
	}
	text = append(text, r.tail...)
	f.text = text
	rendered := string(text)
	for i, h := range r.holes {
		if err := r.use.checkPlace(rendered, spans[i][0], spans[i][1], h.origin); err != nil {
			return "", h.blame(err)
		}
	}
	return rendered, nil
}
