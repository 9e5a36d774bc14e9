package step

import (
	"regexp"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Whatever a client sends, the pod gets a valid target.
func FuzzRewrite(f *testing.F) {
	f.Add("/$2", "/app/a%20b%0d%0a?q")
	f.Add("/v1/$1?x=${2}&h=$host?", "/a../%2e%2e/b")
	f.Add("$scheme://a.test/$uri$is_args$args", "//%ff")
	f.Add("#", "/")
	pattern := regexp.MustCompile(`^/([^/]*)/?(?s:(.*))`)
	f.Fuzz(func(t *testing.T, text, target string) {
		parsed, err := ParseTarget(text)
		if err != nil || !strings.HasPrefix(target, "/") || !message.IsTarget(target) {
			return
		}
		flow := &filter.Flow{MaxHead: 32 << 10}
		flow.Conn = &record.Connection{}
		flow.Request, flow.Target = &message.Request{Method: "GET", Host: "a.test", Target: target}, target
		if (&Rewrite{pattern, parsed}).Request(flow).Ends() {
			return
		}
		if got := flow.Request.Target; !message.IsTarget(got) || got[0] != '/' || strings.Contains(flow.Request.Path()+"/", "/../") {
			t.Errorf("got %q", got)
		}
	})
}
