package conceal

import "testing"

func TestShortSecretsAreConcealedOnlyWhereTheyAreKnownForOne(t *testing.T) {
	secrets := Secrets{"1": "${env.N}", `to"ken`: "${env.T}", "": "${env.EMPTY}"}
	secrets.AddPasswords("postgres://app:pw@db")
	for text, want := range map[string]string{
		`read=100 of 1, upwards ""`:      `read=100 of 1, upwards ""`,
		`"1" is not a size`:              `"${env.N}" is not a size`,
		"cannot reach nats://u:pw@h":     "cannot reach nats://u:***@h",
		"host=db password=pw user=app":   "host=db password=*** user=app",
		"password='pw'":                  "password='***'",
		`Bearer to"ken, or "to\"ken", x`: `Bearer ${env.T}, or "${env.T}", x`,
	} {
		if got := secrets.Replacer().Replace(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
