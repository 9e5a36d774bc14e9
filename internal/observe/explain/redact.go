package explain

import (
	"regexp"
	"strings"
)

const hidden = "<hidden>"

var (
	secretName = regexp.MustCompile(`auth|token|secret|passw|key|credential|signature|session|jwt`)
	// secretValue is a scheme of authentication, or a long word that holds a digit.
	secretValue = regexp.MustCompile(`(?i)^(bearer|basic) |[\w+=-]{15}\d|\d[\w+=-]{15}`)
)

// redact hides a header's value if it looks like a credential. A route may set
// one for its pods, and whoever may ask for an explanation may not know it.
func redact(name, value string) string {
	switch {
	case name == "forwarded" || strings.HasPrefix(name, "x-forwarded-") && !secretName.MatchString(name):
		return value
	case name == "cookie":
		var pairs []string
		for pair := range strings.SplitSeq(value, ";") {
			if cookie, _, named := strings.Cut(pair, "="); named {
				pairs = append(pairs, cookie+"="+hidden)
			}
		}
		return strings.Join(pairs, ";")
	case secretName.MatchString(name) || secretValue.MatchString(value):
		return hidden
	}
	return value
}
