package install

import (
	"strings"
	"testing"
)

func TestACMEHasItsRightsOnlyWhenItIsOn(t *testing.T) {
	for want, options := range map[bool][]Options{
		true:  {{ACME: true}, {Env: map[string]string{"ZONEROUTER_ACME": "true"}}},
		false: {{}, {Env: map[string]string{"ZONEROUTER_ACME": "false"}}},
	} {
		for _, o := range options {
			text, _, err := Render(o)
			if err != nil || strings.Contains(string(text), "name: zonerouter-acme") != want || want && !strings.Contains(string(text), "name: ZONEROUTER_ACME") {
				t.Errorf("%+v: %v\n%s", o, err, text)
			}
		}
	}
}
