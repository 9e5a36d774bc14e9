package everyday

import (
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/secret"
)

var site = &filter.Site{
	Read:    func(secret.Value) (string, error) { return "a:{SHA}" + strings.Repeat("A", 27) + "=", nil },
	Backend: func(filter.Words) (int, error) { return 1, nil },
}

func described(annotation, value string) string {
	rules, faults := FromAnnotations(map[string]string{"zonerouter.io/" + annotation: value})
	filters, more := rules.Build(site)
	var text string
	for _, f := range filters {
		_, text = f.Describe()
	}
	for _, f := range append(faults, more...) {
		text += "fault: " + f.Err.Error()
	}
	return text
}

var samples = []struct {
	annotation, want string
	values           []string
}{
	{"body-limit", "10485760 bytes", []string{"10m", "10M", " 10Mi\n", "10 MB", "10485760"}},
	{"rate-limit", "10 in 1s for each client, and 10 at once", []string{"10/s", "10r/s", "10 / second", "rate: 10/s", `{"rate": "10/s"}`, "# why\r\nrate: 10/s\r\n"}},
	{"cors", "https://a.test, https://b.test", []string{"https://a.test, https://B.test/", "https://a.test:443\nhttps://b.test", "[https://a.test, https://b.test]", "- https://a.test\n- https://b.test"}},
	{"cors", "*", []string{"*"}},
	{"retry", "up to 2 after 502 503", []string{"502,503", "[502, 503]", "statuses: [502, 503]\n"}},
	{"maintenance", "503", []string{"true", "Back at: noon", "Back soon"}},
	{"maintenance", "", []string{"false"}},
	{"redirect", "302 to https://b.test{path}", []string{"https://b.test", "{scheme: HTTPS, host: b.test}"}},
	{"respond", "204", []string{"204", "status: 204"}},
	{"mirror", "10% to next", []string{"{to: next, percent: 10}"}},
	{"canary", `next, if the header x-a is "always"`, []string{"{to: next, header: X-A}"}},
	{"jwt", "from https://a.test, for shop", []string{"{issuer: https://a.test, audience: shop}"}},
	{"forward-auth", "asks http://a.test/auth", []string{"http://a.test/auth?key=hidden"}},
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for _, s := range samples {
		for _, value := range s.values {
			if got := described(s.annotation, value); got != s.want {
				t.Errorf("%s: %q gives %q, want %q", s.annotation, value, got, s.want)
			}
		}
	}
}

// No value may cause a panic, or leave a guard out without a fault.
func FuzzAnnotations(f *testing.F) {
	for _, s := range samples {
		f.Add(s.values[len(s.values)-1])
	}
	f.Add("[]")
	f.Add("# nothing\n")
	f.Fuzz(func(t *testing.T, value string) {
		for _, kind := range Kinds {
			name := strings.TrimPrefix(kind.Annotation, "zonerouter.io/")
			if got := described(name, value); got == "" && kind.Guard && name != "body-limit" {
				t.Errorf("%s: %q leaves the route open", name, value)
			}
		}
	})
}
