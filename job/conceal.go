package job

import (
	"encoding/json"
	"maps"
	"regexp"
	"strings"

	"github.com/batchd/batchd/internal/conceal"
	"github.com/batchd/batchd/step"
)

// Conceal returns text without the job's secrets.
func (j Job) Conceal(text string) string { return newConcealer(j.Secrets).text(text) }

// secretsWith adds to the job's secrets those in the parameters of a run: passwords, and what was a secret
// to the job that passed it on.
func (j Job) secretsWith(params storedParams) conceal.Secrets {
	all := conceal.Secrets{}
	for _, p := range params {
		if all.AddPasswords(p.Text); p.Mask != "" {
			all[p.Text] = p.Mask
		}
	}
	maps.Copy(all, j.Secrets)
	return all
}

// A concealer takes a job's secrets out of what is shown. The zero value takes nothing out.
type concealer struct{ replacer *strings.Replacer }

func newConcealer(secrets conceal.Secrets) concealer {
	if len(secrets) == 0 {
		return concealer{}
	}
	return concealer{secrets.Replacer()}
}

func (c concealer) text(text string) string {
	if c.replacer == nil {
		return text
	}
	return c.replacer.Replace(text)
}

// maskOf returns what is shown in place of a text that holds a secret, and otherwise "".
func (c concealer) maskOf(text string) string {
	if shown := c.text(text); shown != text {
		return shown
	}
	return ""
}

func (c concealer) message(err error) string {
	if err == nil {
		return ""
	}
	return c.text(err.Error())
}

// error keeps what err wraps, for hooks that look for it.
func (c concealer) error(err error) error {
	if err == nil || c.replacer == nil {
		return err
	}
	return &refusal{kind: err, message: c.message(err)}
}

// origin conceals where an item came from. Its bytes and headers are data, and stay as they are.
func (c concealer) origin(o step.Origin) step.Origin {
	o.Where, o.File, o.Subject = c.text(o.Where), c.text(o.File), c.text(o.Subject)
	return o
}

func (c concealer) skipped(item step.Skipped) step.Skipped {
	item.Origin, item.Err = c.origin(item.Origin), c.error(item.Err)
	return item
}

// A masked holds values as steps need them, and concealed forms of those that hold a secret. It is stored
// so, because history is also read where the job's secrets are not known.
type masked struct {
	Values step.Values `json:"values,omitempty"`
	Masks  step.Values `json:"masks,omitempty"`
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

func (c concealer) mask(values step.Values) masked {
	m := masked{Values: values}
	if c.replacer == nil {
		return m
	}
	for name, value := range values {
		changed := false
		shown := jsonString.ReplaceAllFunc(value, func(quoted []byte) []byte {
			var text string
			if json.Unmarshal(quoted, &text) != nil || c.text(text) == text {
				return quoted
			}
			changed = true
			quoted, _ = json.Marshal(c.text(text))
			return quoted
		})
		if changed {
			m.Masks = m.Masks.With(step.Values{name: shown})
		}
	}
	return m
}

// shown is never nil, so that it is {} in JSON.
func (m masked) shown() step.Values { return step.Values{}.With(m.Values).With(m.Masks) }

func (m masked) with(more masked) masked {
	masks := maps.Clone(m.Masks)
	maps.DeleteFunc(masks, func(name string, _ json.RawMessage) bool { return more.Values[name] != nil })
	return masked{Values: m.Values.With(more.Values), Masks: masks.With(more.Masks)}
}
