package grammar

import (
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter/allowlist"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func TestTime(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"500": 500 * time.Millisecond, "1us": time.Millisecond, "2001us": 3 * time.Millisecond, "5ms": 5 * time.Millisecond,
		"90s": 90 * time.Second, "2m": 2 * time.Minute, "1h": time.Hour, "24d": 24 * 24 * time.Hour,
		"25d": MaxTime, "2147483648": MaxTime, "99999999999999999999999d": MaxTime,
		"": 0, "0": 0, "01s": 0, "1.5s": 0, "1m30s": 0, "1 s": 0, "1s\n": 0, "-1s": 0, "+1s": 0, "s": 0, "1S": 0,
	} {
		if got, err := Time(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("Time(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestNamesMatchTheTable(t *testing.T) {
	for want := table.Random; want <= table.Source; want++ {
		if got, err := Algorithm(want.String()); got != want || err != nil {
			t.Errorf("Algorithm(%q) = %v, %v", want, got, err)
		}
	}
	for want := table.ZoneBalanced; want <= table.ZoneOff; want++ {
		if got, err := ZonePolicy(want.String()); got != want || err != nil {
			t.Errorf("ZonePolicy(%q) = %v, %v", want, got, err)
		}
	}
	for name, want := range map[string]forwarded.Mode{
		"append": forwarded.Append, "replace": forwarded.Replace, "if-none": forwarded.IfNone, "never": forwarded.Never,
	} {
		if got, err := Forwarded(name); got != want || err != nil {
			t.Errorf("Forwarded(%q) = %v, %v", name, got, err)
		}
	}
}

func TestCheckedText(t *testing.T) {
	for _, c := range []struct {
		check     func(string) (string, error)
		good, bad []string
	}{
		{HSTS,
			[]string{"max-age=0", `preload; Max-Age = "5"`, "max-age=1;includeSubDomains\t;\tPRELOAD"},
			[]string{"", "preload", "max-age=1;", " max-age=1", "max-age=1\n", `max-age="1`, "max-age=1;other", "max-age=1;max-age=2"}},
		{CookieName, []string{"my_Session-1"}, []string{"", "a.b", "a b", "a\n", "a=b"}},
		{SameSite, []string{"Lax", "Strict", "None"}, []string{"", "strict", "Lax; Domain=x"}},
		{ProbePath,
			[]string{"/", "/healthz?deep=1"},
			[]string{"", "healthz", "http://other.test/", "/a b", "/a\r\nX: y", "/a#b", "/" + strings.Repeat("a", 1024)}},
	} {
		for _, text := range c.good {
			if got, err := c.check(text); got != text || err != nil {
				t.Errorf("%q gives %q, %v", text, got, err)
			}
		}
		for _, text := range c.bad {
			if _, err := c.check(text); err == nil {
				t.Errorf("%q passes", text)
			}
		}
	}
}

func TestAllowlist(t *testing.T) {
	describe := func(list *allowlist.List, _ []string) string {
		if list == nil {
			return "everyone"
		}
		return fmt.Sprint(list.Prefixes)
	}
	for _, c := range []struct{ text, ours, stock string }{
		{"", "everyone", "everyone"},
		{" \n", "everyone", "everyone"},
		{"10.1.2.3/8  2001:db8::1", "[10.0.0.0/8 2001:db8::1/128]", "[10.0.0.0/8 2001:db8::1/128]"},
		{"junk 192.0.2.1 10.0.0.0/33 010.0.0.1 fe80::1%eth0", "[192.0.2.1/32]", "[192.0.2.1/32]"},
		{"::ffff:192.0.2.1 ::ffff:10.0.0.0/104 ::ffff:0:0/8", "[192.0.2.1/32 10.0.0.0/8 ::/8]", "[192.0.2.1/32 10.0.0.0/8 ::/8]"},
		{"192.0.2.1,192.0.2.2", "[192.0.2.1/32 192.0.2.2/32]", "everyone"},
		{"192.0.2.1, 192.0.2.2", "[192.0.2.1/32 192.0.2.2/32]", "[192.0.2.2/32]"},
		{"192.0.2.1\r\n192.0.2.2", "[192.0.2.1/32 192.0.2.2/32]", "everyone"},
		{" 192.0.2.1", "[192.0.2.1/32]", "everyone"},
		{"junk", "[]", "everyone"},
		{",", "[]", "everyone"},
	} {
		if ours, stock := describe(Allowlist(c.text)), describe(StockAllowlist(c.text)); ours != c.ours || stock != c.stock {
			t.Errorf("%q admits %s, and as stock %s; want %s and %s", c.text, ours, stock, c.ours, c.stock)
		}
	}
}

func TestRewrite(t *testing.T) {
	for _, c := range []struct{ path, target, request, want string }{
		{"/foo", "/", "/foo", "/"},
		{"/foo", "/", "/foo/", "/"},
		{"/foo", "/", "/foo/x", "/x"},
		{"/foo", "/bar", "/foo/", "/bar/"},
		{"/foo", "/bar/", "/foo/x", "/bar//x"},
		{"/foo/", "/bar", "/foo/x", "/barx"},
		{"", "/bar", "/x", "/bar/x"},
		{"/a", "/b#c", "/a/x", "/b"},
		{"/a", `/b\#c`, "/a/x", "/b#c/x"},
		{"/a", `/"b'\"\'`, "/a/x", `/b"'/x`},
		{"/a", "/%20%%20%%%20%%%%", "/a", "/%20%20%%%20%%"},
		{"/a", `/b\c\`, "/a/x", "/bc/x"},
		{"/a", `/b\\1/c#`, "/a/x", "/b/x/c"},
		{"/a", `/b\\0\\2#`, "/a/x", "/b/a/x"},
		{"/a", `/\\x41\\xZ\\\\`, "/a", `/AxZ\`},
		{"/a", "/b c\r\\\\x0a", "/a", "/b%20c%0D%0A"},
	} {
		rewrite, err := Rewrite(c.target, c.path)
		if err != nil {
			t.Errorf("%q: %v", c.target, err)
			continue
		}
		rest := strings.TrimPrefix(c.request, c.path)
		if rewrite.TrimSlash {
			rest = strings.TrimPrefix(rest, "/")
		}
		if got := strings.Join(rewrite.Parts, rest); got != c.want {
			t.Errorf("path %q, target %q: %q becomes %q, want %q", c.path, c.target, c.request, got, c.want)
		}
	}
	for _, target := range []string{"", "bar", "/a\n", "/" + strings.Repeat(`\\1`, maxRewriteCopies)} {
		if _, err := Rewrite(target, "/"); err == nil {
			t.Errorf("%q passes", target)
		}
	}
}

func TestSetHeader(t *testing.T) {
	got, err := SetHeader("X-Copy", `100%%%{+Q,E}[req.hdr(X-From),lower,base64]%{+E,-E}[ssl_c_der] [%%]`, Request)
	want := headers.Action{Name: "x-copy", Value: []headers.ValuePart{
		{Text: "100%"},
		{Fetch: headers.FetchHeader, Text: "x-from", Converters: []headers.Converter{headers.ConvertLower, headers.ConvertBase64}, Escape: true},
		{Fetch: headers.FetchClientCertificate},
		{Text: " [%]"},
	}}
	if !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}

	for _, value := range []string{
		"", "100%", "%[src]", "%[res.hdr(a)]", "%[req.hdr()]", "%[req.hdr(a),upper]", "%{+Z}[ssl_c_der]", "%{}[ssl_c_der]", "a\r\nb: c",
		strings.Repeat("a", maxHeaderValue+1), "%[ssl_c_der" + strings.Repeat(",base64", maxConverters+1) + "]",
	} {
		if _, err := SetHeader("a", value, Request); err == nil {
			t.Errorf("the value %.40q passes", value)
		}
	}
	for _, name := range []string{"", "a b", "a:", "Cookie", "set-cookie", "Proxy", "Strict-Transport-Security", "Content-Length", "Transfer-Encoding"} {
		if _, err := DeleteHeader(name); err == nil {
			t.Errorf("the name %q passes", name)
		}
	}
}

func TestRouterActions(t *testing.T) {
	got, err := RouterActions("X-A:a%2Cb%3A+c:Set,X-B:Delete,X-C:%25%5Bres.hdr%28x%29%5D:Set", Response)
	want := []headers.Action{
		{Name: "x-a", Value: []headers.ValuePart{{Text: "a,b: c"}}},
		{Name: "x-b", Delete: true},
		{Name: "x-c", Value: []headers.ValuePart{{Fetch: headers.FetchHeader, Text: "x"}}},
	}
	if !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, list := range []string{"a", "a:secret", "a:secret:set", "a:secret:Delete", "a:Delete,", "Host:secret:Set", "a:secret%zz:Set", "a:secret%0A:Set"} {
		if _, err := RouterActions(list, Request); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %v", list, err)
		}
	}
}

func FuzzTime(f *testing.F) {
	f.Add("90s")
	f.Add("9223372036854775807us")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := Time(text); err == nil && (d < time.Millisecond || d > MaxTime) {
			t.Errorf("got %v", d)
		}
	})
}

func FuzzAllowlist(f *testing.F) {
	f.Add("10.0.0.0/8, ::ffff:1.2.3.4/120\n::1")
	f.Fuzz(func(t *testing.T, text string) {
		list, _ := Allowlist(text)
		if list == nil {
			if strings.TrimSpace(text) != "" {
				t.Error("a list that is not blank admits everyone")
			}
			return
		}
		for _, p := range list.Prefixes {
			if !p.IsValid() || p != p.Masked() || p.Addr().Is4In6() {
				t.Errorf("got %v", p)
			}
		}
	})
}

func FuzzRewrite(f *testing.F) {
	f.Add(`/a%%\\1\#"\\x20\\0#b`, "/a b")
	f.Fuzz(func(t *testing.T, target, path string) {
		rewrite, err := Rewrite(target, path)
		if err != nil {
			return
		}
		// A target may ask for a #, which harms no one but its own pod.
		if result := strings.Join(rewrite.Parts, "/rest"); result[0] != '/' || !message.IsTarget(strings.ReplaceAll(result, "#", "")) {
			t.Errorf("got %q", result)
		}
	})
}

func FuzzHeaderActions(f *testing.F) {
	f.Add("X-A", "a%%%{+Q}[req.hdr(b),lower]")
	f.Fuzz(func(t *testing.T, name, value string) {
		actions, err := RouterActions(url.QueryEscape(name)+":"+url.QueryEscape(value)+":Set", Request)
		raw, _ := RouterActions(value, Request)
		if err == nil && len(actions) != 1 {
			t.Fatalf("got %d actions", len(actions))
		}
		for _, action := range append(actions, raw...) {
			if !message.IsToken(action.Name) || action.Name != strings.ToLower(action.Name) || action.Delete != (action.Value == nil) {
				t.Errorf("got %+v", action)
			}
			for _, part := range action.Value {
				if !message.IsFieldValue(part.Text) {
					t.Errorf("got the text %q", part.Text)
				}
			}
		}
	})
}
