package nginx

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

func parseOne(name, value string) *Options {
	if !strings.Contains(name, "/") {
		name = Prefix + name
	}
	return Parse("default", map[string]string{name: value})
}

// An annotation that is listed, but that no reader takes, would get a warning here.
func TestEveryHonouredAnnotationIsRead(t *testing.T) {
	values := map[string]string{
		"auth-type": "basic", "auth-secret-type": "auth-map", "auth-method": "GET", "auth-snippet": "proxy_set_header a b;", "satisfy": "all",
		"auth-tls-verify-client": "on", "backend-protocol": "https", "proxy-ssl-verify": "on", "proxy-ssl-server-name": "on",
		"load-balance": "round_robin", "affinity": "cookie", "session-cookie-samesite": "lax", "proxy-cookie-domain": "a b", "proxy-cookie-path": "a b",
		"configuration-snippet": "deny all;", "server-snippet": "deny all;", "app-root": "/a", "session-cookie-path": "/a",
		"auth-url": "http://a.test/", "auth-signin": "/a", "cors-allow-origin": "*", "permanent-redirect-code": "308", "temporal-redirect-code": "307",
		"limit-allowlist": "::1", "limit-whitelist": "::1", "allowlist-source-range": "::1", "whitelist-source-range": "::1", "denylist-source-range": "::1",
	}
	all := map[string]string{}
	for _, name := range Honoured {
		all[name] = "1"
	}
	maps.Copy(all, values)
	given := map[string]string{}
	for name, value := range all {
		given[Prefix+name] = value
	}
	o := Parse("default", given)
	for _, w := range o.Warnings {
		if w.Kind != verdict.Quirk && w.Kind != verdict.Differs {
			t.Error(w)
		}
	}
	if o.Closed.Reason != "" || len(all) != len(Honoured) || len(slices.Compact(slices.Sorted(slices.Values(Known)))) != len(Known) {
		t.Errorf("%s; or a name is not listed just once", o.Closed.Message)
	}
}

func TestWhatAnAnnotationLeadsTo(t *testing.T) {
	for line, want := range map[string]string{
		"proxy-buffer-size=128k":                         "",
		"enable-modsecurity=false":                       "",
		"enable-global-auth=false":                       "",
		"configuration-snippet= \n":                      "",
		"cert-manager.io/issuer=a":                       "",
		"enable-global-auth=true":                        "UnsupportedAnnotation",
		"backend-protocol=FCGI":                          "UnsupportedAnnotation",
		"rewrite-target=/$unknown":                       "UnsupportedAnnotation",
		"whitelist-source-ranges=::1":                    "UnsupportedAnnotation",
		"nginx.ingres.kubernetes.io/auth-url=http://a/":  "UnsupportedAnnotation",
		"configuration-snippet=deny all":                 "UnsupportedAnnotation",
		"configuration-snippet=more_set_headers -s 404;": "UnsupportedAnnotation",
		"auth-url=ftp://a/":                              "BrokenGuard",
		"auth-secret=users":                              "BrokenGuard",
		"auth-tls-verify-client=on":                      "BrokenGuard",
		"denylist-source-range=,":                        "BrokenGuard",
		"proxy-read-timeout=60s":                         "BadValue",
		"ssl-redirect=nope":                              "BadValue",
		"proxy-bodysize=1m":                              "UnknownAnnotation",
		"cors-max-age=1":                                 "NoEffect",
		"custom-http-errors=404":                         "Differs",
		"ingress.kubernetes.io/rewrite-target=/":         "ForeignAnnotation",
		"rewrite-target=/":                               "Quirk",
	} {
		name, value, _ := strings.Cut(line, "=")
		o := parseOne(name, value)
		got := string(o.Closed.Reason)
		if got == "" && len(o.Warnings) > 0 {
			got = string(o.Warnings[0].Kind)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestPatternsAreBounded(t *testing.T) {
	for _, text := range []string{strings.Repeat("a", maxPattern+1), strings.Repeat("[a-z]{1000}", 3), `(a)\1`} {
		if _, err := Compile(text); err == nil {
			t.Errorf("%.40q is accepted", text)
		}
	}
}

func FuzzSnippet(f *testing.F) {
	for _, seed := range []string{"deny all;", "location ~* \"^/a{2}\" {\r\n\treturn 403 'no'; # why\r\n}", `add_header A "${host}\"" always;`, "a { b { } }", "{", `"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		directives, err := parseSnippet(strings.TrimSpace(text))
		for _, d := range directives {
			if len(d.words) == 0 {
				t.Fatal("a directive has no name")
			}
		}
		for _, name := range []string{"server-snippet", "configuration-snippet"} {
			if parseOne(name, text).Closed.Reason == "" && err != nil {
				t.Errorf("%s is open in spite of: %v", name, err)
			}
		}
	})
}

func TestParseDefaults(t *testing.T) {
	d, err := ParseDefaults("proxy-body-size=0\r\n\r\n  whitelist-source-range=::1, ::2\r\n")
	if want := (Defaults{"proxy-body-size": "0", "whitelist-source-range": "::1, ::2"}); err != nil || !maps.Equal(d, want) {
		t.Errorf("got %v, %v", d, err)
	}
	for text, want := range map[string]string{
		"proxy-body-size": "NAME=VALUE", "proxy-bodysize=0": "did you mean", "proxy-body-size=big": `"big"`, "whitelist-source-range=office": "not an address",
	} {
		if _, err := ParseDefaults(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func FuzzDefaults(f *testing.F) {
	f.Add("proxy-body-size=0 auth-url=http://a.test/?b=c")
	f.Add("configuration-snippet=deny all;\n")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDefaults(text); err == nil && Parse("default", d.Under(nil)).Closed.Reason != "" {
			t.Error("they would close every Ingress")
		}
	})
}

func TestTheManualNamesEveryAnnotation(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", "ingress.md"))
	testkit.Must(t, err)
	for _, name := range Known {
		if !strings.Contains(string(text), "`"+name+"`") {
			t.Errorf("docs/ingress.md lacks %s", name)
		}
	}
	if count := fmt.Sprintf("honours %d ", len(Honoured)); !strings.Contains(string(text), count) {
		t.Errorf("docs/ingress.md does not say %q", count)
	}
}
