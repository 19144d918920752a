package config

import (
	"os"
	"regexp"

	"github.com/batchd/batchd/item/eval"
)

func (s *source) addVariable(name, value string) {
	if value != "" {
		s.secrets[value] = "${env." + name + "}"
		s.secrets.AddPasswords(value)
	}
}

var holeWithEnv = regexp.MustCompile(`\$\{[^{}]*\benv\b[^{}]*\}`)

// addDerived adds to the secrets what a template makes of variables, such as upper(env.TOKEN).
func (s *source) addDerived(template string, use eval.Use) {
	for _, hole := range holeWithEnv.FindAllString(template, -1) {
		text, err := eval.Template(hole).Render(nil, use)
		for _, variable := range eval.Template(hole).Env() {
			if err == nil && os.Getenv(variable.Name) != "" {
				s.addVariable(variable.Name, text)
			}
		}
	}
}

func (s *source) conceal(text string) string { return s.secrets.Replacer().Replace(text) }
