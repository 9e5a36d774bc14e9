package spelling

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func FuzzReadings(f *testing.F) {
	for _, seed := range []string{"/a/b", "/%61/../b//c;d/.", `/a\b%2F%252e./`, "//h/a%00#", "/.a/.../b.", "*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		all, ok := Readings(raw)
		if !ok || !message.IsTarget(raw) || raw[0] != '/' || strings.Contains(raw, "?") {
			return
		}
		if Plain(raw) && len(all) != 1 {
			t.Errorf("%q is plain, but reads as %q", raw, all)
		}
		// What net/http's file server makes of it.
		if decoded, err := url.PathUnescape(raw); err == nil && !slices.ContainsFunc(all, func(p string) bool {
			return strings.TrimSuffix(p, "/") == strings.TrimSuffix(path.Clean(decoded), "/")
		}) {
			t.Errorf("%q lacks %q", all, path.Clean(decoded))
		}
	})
}
