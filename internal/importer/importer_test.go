package importer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

func options() Options {
	return Options{
		Dir: "/etc",
		Root: fstest.MapFS{
			"etc/hosts.map": {Data: []byte("other.test red\n")}, "etc/banned.list": {Data: []byte("192.0.2.9\n")},
			"etc/certs/a.pem": {}, "etc/certs/b.crt": {}, "etc/certs/b.crt.key": {}, "etc/certs.list": {Data: []byte("certs/a.pem [verify required]\n")},
		},
		Env: func(name string) (string, bool) {
			return fmt.Sprintf("192.0.2.1:%d", 1000+int(name[0])), name != "UNSET"
		},
	}
}

// readBack returns what the router makes of an import.
func readBack(t testing.TB, r *Result) routespec.Spec {
	t.Helper()
	docs, err := yamldoc.Split("router.yaml", r.Config)
	testkit.Must(t, err)
	root, err := docs[0].Parse()
	testkit.Must(t, err)
	spec, err := routespec.FromFile(root, "router.yaml")
	if err = errors.Join(err, direct.Check(spec)); err != nil {
		t.Fatalf("%v, in:\n%s", err, r.Config)
	}
	return spec
}

func imported(t *testing.T, text string, hosts ...string) (*Result, routespec.Spec) {
	t.Helper()
	o := options()
	o.Hosts = hosts
	r, err := Import([]byte(text), o)
	testkit.Must(t, err)
	return r, readBack(t, r)
}

// outline gives each route's place, and the host that it leads to or that it is shut.
func outline(spec routespec.Spec) string {
	var all []string
	add := func(place string, b routespec.Backend) {
		switch {
		case b.Allow != nil && len(b.Allow) == 0:
			all = append(all, place+"=shut")
		case b.Allow != nil && len(b.Allow) < 4:
			all = append(all, fmt.Sprint(place, "=", b.Allow))
		case len(b.To) > 0:
			all = append(all, place+"="+strings.Split(b.To[0].Address, ":")[0])
		}
	}
	for _, l := range spec.Listeners {
		add(l.Listen, l.Backend)
	}
	for _, r := range spec.Routes {
		add(strings.Join(r.Host, ",")+r.Path, r.Backend)
	}
	return strings.Join(all, " ")
}

// site has its frontend's own line as line 7.
const site = `defaults
  mode http
backend guarded
  http-request deny unless { src 10.0.0.0/8 }
  server s app:80
frontend web
  %s
  bind :80
  default_backend app
backend app
  server s app:80
backend other
  server s other:80
`

func TestAGuardThatIsLostClosesWhatItCovers(t *testing.T) {
	for text, want := range map[string]string{
		"http-request deny if { hdr(user-agent) -m sub bot }":                                   "*=shut",
		"http-request deny if { hdr(host) a.test } { path_beg /admin } !{ hdr(x-key) k }":       "*=app a.test/admin=shut",
		"http-request deny if { path_reg ^/files/.*\\.php$ }":                                   "*=app */files/=shut",
		"http-request deny if { path_end .env }":                                                "*=shut",
		"http-request deny if !{ src 10.0.0.0/8 } { method POST }":                              "*=[10.0.0.0/8]",
		"http-request deny unless { src -f absent.list }":                                       "*=shut",
		"http-request deny unless { src office.example }":                                       "*=shut",
		"http-request deny if { hdr_end(host) internal.test }":                                  "*=shut **.internal.test,internal.test=shut",
		"http-request deny deny_status 429 if { sc_http_req_rate(0) gt 20 }":                    "*=shut",
		"http-request return status 403 if { url_param(debug) -m found }":                       "*=shut",
		"http-request auth unless { http_auth(absent) }":                                        "*=shut",
		"http-request auth unless { http_auth_group(staff) admins }":                            "*=shut",
		"http-request lua.login if { path_beg /a/ }":                                            "*=app */a/=shut",
		"http-request redirect location /login unless { cook(session) -m found }":               "*=shut",
		"http-request del-header x-auth- -m beg":                                                "*=shut",
		"http-response deny if { res.hdr(x-private) -m found }":                                 "*=shut",
		"tcp-request connection reject if { src_conn_cur gt 10 }":                               "*=shut",
		"use_backend guarded if { path_sub admin }":                                             "*=shut",
		"use_backend other if { src_http_err_rate gt 9 }":                                       "*=shut",
		"use_backend %[req.hdr(host),lower]":                                                    "*=shut",
		"reqideny ^x-bad":                                                                       "*=shut",
		"filter spoe engine waf config waf.conf":                                                "*=shut",
		"htp-request deny":                                                                      "*=shut",
		"bind :443 ssl crt certs/a.pem ca-file ca.pem verify required":                          "*=shut *=app",
		"bind :443 ssl crt-list certs.list":                                                     "*=shut *=app",
		"bind :81 interface eth1":                                                               "*=shut *=app",
		"tcp-request connection reject unless { src 10.0.0.1 }\nbind :81 accept-proxy":          "*=shut *=[10.0.0.1]",
		"http-request deny unless { src 10.0.0.1 }\ntcp-request session set-src hdr(x-real-ip)": "*=shut",
	} {
		r, spec := imported(t, fmt.Sprintf(site, text))
		var lines []int
		for _, n := range r.Notes {
			if n.Guard {
				lines = append(lines, n.Line)
			}
		}
		if got := outline(spec); got != want || fmt.Sprint(lines) != "[7]" || !strings.Contains(string(r.Config), "# CLOSED: line 7") {
			t.Errorf("%s: got %s, want %s; notes: %v", text, got, want, r.Notes)
		}
	}
}

func TestOtherLinesAreListedAndCloseNothing(t *testing.T) {
	for text, why := range map[string]string{
		"use_backend other if { path_end .css }":                    "only a whole path or its start",
		"use_backend other if { hdr(x-canary) 1 }":                  "cannot depend on hdr(x-canary)",
		"use_backend other if { hdr_beg(host) api. }":               "--hosts",
		"http-request set-header X-DN %[ssl_c_s_dn]":                "the header is removed",
		"http-request replace-path (.*)/a /b":                       "only the start of a path",
		"http-response set-header X-A b if { path_beg /a }":         "cannot see path_beg",
		"http-response add-header Set-Cookie a=b":                   "would lose the server's cookies",
		"bind /run/web.sock":                                        "is not opened",
		"use_backend app if { hdr(host) a.test:81 }":                "the port is ignored",
		"compression algo gzip":                                     "see compression",
		"timeout queue 1m":                                          "no such timeout",
		"stats auth admin:hunter2":                                  "stats port",
		"http-request set-header Authorization %[str(hunter2),b64]": "the header is removed",
	} {
		r, spec := imported(t, fmt.Sprintf(site, text))
		notes := fmt.Sprint(r.Notes)
		if r.Closed() || outline(spec) != "*=app" || !regexp.MustCompile(`\{7 [^\n]*`+regexp.QuoteMeta(why)).MatchString(notes) || strings.Contains(notes, "hunter2") {
			t.Errorf("%s: got %s, with %s", text, outline(spec), notes)
		}
	}
}

func TestClientsThatHAProxyTreatsApartAreRefused(t *testing.T) {
	r, spec := imported(t, fmt.Sprintf(site, "use_backend other if { src 128.0.0.0/1 ::/0 }"))
	if got := outline(spec); got != "*=[0.0.0.0/1]" || !r.Closed() {
		t.Errorf("got %s, with %v", got, r.Notes)
	}
}

func TestARefusalInAnyCaseBecomesAGuard(t *testing.T) {
	for _, action := range []string{"use_backend empty", "http-request deny deny_status 404", "http-request return status 410"} {
		_, spec := imported(t, fmt.Sprintf(site, action+" if { path_beg -i /Admin }")+"backend empty")
		if got := outline(spec); got != "*=app */Admin=shut */admin=shut" {
			t.Errorf("%s: %s", action, got)
		}
	}
}

func TestNamedHostsSettlePartialMatches(t *testing.T) {
	_, spec := imported(t, fmt.Sprintf(site, "use_backend other if { hdr_beg(host) api. } || { hdr_reg(host) ^v[0-9] }"), "api.a.test", "www.a.test", "V2.a.test")
	if got := outline(spec); got != "*=app api.a.test,v2.a.test=other" {
		t.Error(got)
	}
}

func TestServersChecksCertificatesAndTimeouts(t *testing.T) {
	r, _ := imported(t, `global
  daemon
  maxconn 900
  ssl-default-bind-options ssl-min-ver TLSv1.3
defaults slow
  timeout server 2h
defaults
  timeout connect 4000
  timeout client 90s
listen api from slow
  bind *:6443
  bind :::6443 v6only
  option httpchk GET /readyz HTTP/1.0
  default-server check check-ssl verify none inter 10s fall 2 rise 3
  server first first.test backup
  server a 192.0.2.1:+1 weight 2
  server b [2001:db8::1]:6443
listen web
  mode http
  bind 192.0.2.9:443 ssl crt certs accept-proxy
  balance source
  cookie WHERE insert indirect
  option forwardfor header X-Client
  server a /run/app.sock maxconn 30
`)
	want, err := os.ReadFile("testdata/servers.yaml")
	testkit.Must(t, err)
	if string(r.Config) != string(want) || len(r.Notes) > 0 || fmt.Sprint(r.Needless) != "[2]" {
		t.Errorf("got %v, %v and:\n%s", r.Notes, r.Needless, r.Config)
	}
}

func samples(t testing.TB) (texts []string) {
	names, err := filepath.Glob("testdata/*.cfg")
	testkit.Must(t, err)
	for _, name := range names {
		text, err := os.ReadFile(name)
		testkit.Must(t, err)
		texts = append(texts, string(text))
	}
	return texts
}

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	for _, text := range samples(t) {
		want, _ := imported(t, text)
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		testkit.Must(t, err)
		for i, saved := range []string{
			"\ufeff" + text, wide, strings.TrimSpace(text), strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"),
			strings.ReplaceAll(text, "    ", "\t"), strings.ReplaceAll(text, "    ", "\u00a0 "), strings.ReplaceAll(text, "\n", " # caf\xe9's\n\n"),
		} {
			if got, _ := imported(t, saved); string(got.Config) != string(want.Config) {
				t.Errorf("form %d gives:\n%s", i, got.Config)
			}
		}
	}
}

func TestWhatCannotBeReadNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "no frontend",
		"server {\n":                     "line 1: expected a section",
		"listen a\n bind :$UNSET":        "line 2: the variable UNSET is not set",
		"listen a\n acl a path \"/a":     "line 2: a quote is not closed",
		"listen a\n acl a path “/a”":     "line 2: “ is a typographic quote",
		"listen a\n.if defined(A)\n":     "line 2: conditional blocks",
		"listen a\n{% for s in all %}\n": "line 2: this is a template",
		"listen a\nbackend a":            "line 2: there is already a backend",
		"listen a from b":                "line 1: there is no defaults section",
	} {
		if _, err := Import([]byte(text), options()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

// Whatever is imported, the router accepts the result, and a closed route is never kept quiet.
func FuzzImport(f *testing.F) {
	for _, text := range append(samples(f), fmt.Sprintf(site, "http-request deny if { path_reg ^/a.b } || !{ hdr_dom(host) a.test }")) {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := Import(text, options())
		if errors.Is(err, errRefused) {
			t.Fatal(err)
		} else if err != nil {
			return
		}
		if readBack(t, r); regexp.MustCompile(`(?m)^ *# CLOSED`).Match(r.Config) && !r.Closed() {
			t.Fatalf("no note names a guard in:\n%s", r.Config)
		}
	})
}
