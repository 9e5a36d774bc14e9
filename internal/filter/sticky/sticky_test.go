package sticky

import (
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func TestCacheable(t *testing.T) {
	for _, c := range []struct {
		method string
		status int
		fields string
		want   bool
	}{
		{"GET", 200, "", false},
		{"GET", 404, `etag: "a"`, true},
		{"GET", 500, `etag: "a"`, false},
		{"POST", 200, "expires: soon", false},
		{"POST", 500, "cache-control: Public, max-age=5", true},
		{"GET", 200, "cache-control: public", false},
		{"GET", 200, "cache-control: max-age=0", false},
		{"GET", 200, "cache-control: max-age=0|cache-control: s-maxage=5", true},
		{"GET", 200, "cache-control: max-age=5, s-maxage=0", false},
		{"GET", 200, "cache-control: max-age=5, private", false},
		{"GET", 200, "last-modified: then|pragma: no-cache", false},
	} {
		resp := &message.Response{Status: c.status}
		for line := range strings.SplitSeq(c.fields, "|") {
			name, value, _ := strings.Cut(line, ": ")
			resp.Fields.Add(name, value)
		}
		if cacheable(c.method, resp) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
