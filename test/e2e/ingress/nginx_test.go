//go:build e2e

package ingress

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/ingresstest"
)

// place is an Ingress with one path. The test gives it to the router as that, and to
// nginx as the locations that ingress-nginx would make of it.
type place struct {
	kind          networkingv1.PathType
	path, rewrite string
	regular       bool
	// guard is "basic", "url", "signin", "allow" or "deny".
	guard string
}

const exact, prefix, specific = networkingv1.PathTypeExact, networkingv1.PathTypePrefix, networkingv1.PathTypeImplementationSpecific

func (p place) rewrites() bool { return p.rewrite != "" && p.rewrite != p.path }

// pair is the router and nginx, with the same hosts. Place number i of a host leads to pod i.
type pair struct {
	router, nginx string
}

const podCount = 6

func startPair(t *testing.T, hosts [][]place) pair {
	dir, manifests, servers := t.TempDir(), Join(Users), ""
	var pods []string
	for i := range podCount {
		pod := testkit.StartPod(t, Echo(fmt.Sprint(i)))
		pods, manifests = append(pods, pod.Addr.String()), manifests+Join(Service(fmt.Sprint("s", i), pod.Addr))
	}
	auth := "http://" + testkit.StartPod(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-User", fmt.Sprint(r.Method, r.ContentLength, r.Header["X-Original-Url"], r.Header["X-Original-Method"], r.Header["X-Auth-Request-Redirect"]))
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(cmp.Or(map[string]int{"good": 200, "empty": 204, "banned": 403, "moved": 302, "lost": 404, "broken": 503}[r.Header.Get("Token")], 401))
	}).Addr.String() + "/check"
	annotations := map[string][]string{
		"basic":  {"auth-type", "basic", "auth-secret", "users", "auth-realm", "Staff"},
		"url":    {"auth-url", auth, "auth-response-headers", "X-User, X-Group"},
		"signin": {"auth-url", auth, "auth-signin", "https://$host/start?rd=$request_uri"},
		"allow":  {"whitelist-source-range", "127.0.0.0/8"},
		"deny":   {"whitelist-source-range", "192.0.2.0/24"},
	}
	directives := map[string]string{
		"basic": `auth_basic Staff; auth_basic_user_file users; proxy_set_header Authorization "";`,
		"url": `auth_request /_auth; auth_request_set $u $upstream_http_x_user; auth_request_set $g $upstream_http_x_group;
			proxy_set_header X-User $u; proxy_set_header X-Group $g;`,
		"signin": "auth_request /_auth; error_page 401 = @signin;",
		"allow":  "allow 127.0.0.0/8; deny all;",
		"deny":   "allow 192.0.2.0/24; deny all;",
	}
	p := pair{nginx: testkit.FreeAddr(t)}
	for h, places := range hosts {
		for i, at := range places {
			manifests += Join(Ingress(fmt.Sprint("h", h, "-", i)).Path(at.kind, fmt.Sprint("h", h, at.path), fmt.Sprint("s", i)).
				With("use-regex", fmt.Sprint(at.regular), "rewrite-target", at.rewrite).With(annotations[at.guard]...))
		}
		servers += fmt.Sprintf(`server { listen %s; server_name h%d;
			location @signin { return 302 https://$host/start?rd=$request_uri; }
			location = /_auth { internal; proxy_pass %s; proxy_pass_request_body off; proxy_set_header Content-Length "";
				proxy_set_header X-Original-URL $scheme://$http_host$request_uri; proxy_set_header X-Original-Method $request_method;
				proxy_set_header X-Auth-Request-Redirect $request_uri; }
			%s}
			`, p.nginx, h, auth, locations(places, pods, directives))
	}
	testkit.WriteFile(t, filepath.Join(dir, "users"), "alice:$apr1$8sFt66rZ$eup.HOtZcQ/VrnApBM3rR/\n")
	config := testkit.WriteFile(t, filepath.Join(dir, "nginx.conf"), `daemon off; master_process off; pid nginx.pid; error_log stderr emerg; events {}
		http { access_log off; port_in_redirect off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
		`+servers+"}")
	testkit.Start(t, exec.Command(testkit.Tool(t, "nginx"), "-e", "stderr", "-p", dir, "-c", config)).AwaitListening(p.nginx)
	p.router = testkit.StartRouter(t, "--manifests", testkit.WriteFile(t, filepath.Join(dir, "ingresses.yaml"), manifests)).HTTP
	return p
}

// locations follows ingress-nginx: the longest path first, all as patterns if any is, and a Prefix as two.
func locations(places []place, pods []string, directives map[string]string) (text string) {
	regular := slices.ContainsFunc(places, func(p place) bool { return p.regular || p.rewrites() })
	for _, p := range slices.SortedFunc(slices.Values(places), func(a, b place) int { return cmp.Or(len(b.path)-len(a.path), cmp.Compare(b.path, a.path)) }) {
		quoted := strings.ReplaceAll(p.path, `\`, `\\`)
		add := func(modifier, suffix string) {
			if regular {
				text += `location ~* "^` + quoted + suffix + `" {`
			} else {
				text += "location " + modifier + ` "` + quoted + suffix + `" {`
			}
			if p.rewrites() {
				text += `rewrite "(?i)` + quoted + `" ` + p.rewrite + " break;"
			}
			text += directives[p.guard] + "proxy_pass http://" + pods[slices.Index(places, p)] + ";}\n"
		}
		switch {
		case p.kind == exact:
			add("=", "")
		case p.kind == prefix && p.path != "/" && !p.regular && !p.rewrites():
			add("", "/")
			add("=", "")
		default:
			add("", "")
		}
	}
	if !slices.ContainsFunc(places, func(p place) bool { return p.path == "/" && p.kind != exact }) {
		text += "location / { return 404; }\n"
	}
	return text
}

// outcome sends a request as it is written, and returns all that must agree.
func outcome(t *testing.T, addr, head string) string {
	conn, err := net.Dial("tcp", addr)
	testkit.Must(t, err)
	defer conn.Close()
	testkit.Must(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	fmt.Fprint(conn, head)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testkit.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testkit.Must(t, err)
	challenge, _, _ := strings.Cut(response.Header.Get("Www-Authenticate"), ",")
	text := fmt.Sprint(response.StatusCode, " pod ", response.Header["X-Pod"], response.Header["Location"], challenge)
	for line := range strings.Lines(string(body)) {
		if request, _, is := strings.Cut(line, " HTTP/1."); is && line[0] == '>' {
			// In a query, nginx escapes a captured semicolon only if the request had some escape.
			path, query, _ := strings.Cut(request, "?")
			text += path + "?" + strings.ReplaceAll(query, "%3B", ";")
		} else if strings.HasPrefix(line, "> X-User") || strings.HasPrefix(line, "> X-Group") || strings.HasPrefix(line, "> Authorization") {
			text += strings.TrimSpace(line)
		}
	}
	return text
}

// compare returns nginx's status.
func (p pair) compare(t *testing.T, host int, places []place, method, target, headers string) string {
	t.Helper()
	head := fmt.Sprintf("%s %s HTTP/1.1\r\nHost: h%d\r\nConnection: close\r\n%s\r\n", method, target, host, headers)
	if method == "POST" {
		head = strings.TrimSuffix(head, "\r\n") + "Content-Length: 2\r\n\r\nhi"
	}
	ours, theirs := outcome(t, p.router, head), outcome(t, p.nginx, head)
	if ours != theirs {
		t.Errorf("%s %s %q on %+v\nzonerouter: %s\nnginx:      %s", method, target, headers, places, ours, theirs)
	}
	return theirs[:3]
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomPlaces(random *rand.Rand) (places []place) {
	regular := random.IntN(3) > 0
	for len(places) < podCount-1 {
		p := place{kind: pick(random, exact, prefix, specific), path: pick(random, "/", "/a", "/b", "/ab", "/a/b", "/A", "/a/b/c", "/v1", "/a.b")}
		switch n := random.IntN(6); {
		case n == 0:
			p.kind, p.path = specific, pick(random, "/b/c/", "/12/")
		case regular && n <= 3:
			p.kind, p.regular = specific, random.IntN(2) == 0
			p.path = pick(random, "/a(/|$)(.*)", "/(.*)", "/b/?(.*)", `/v(\d+)/(.+)`, "/(a|b)/c$", "/[a-b]+/(b|c)", `/.*\.b$`, "/([^/]+)/([^/]+)", "/ab?", "/(?:a|v1)/(.{2,3})")
			p.rewrite = pick(random, "", "/", "/$1", "/$2", "/new/$1/$2", "/x?from=$1", "/$2?", "/$1?k=v", "https://else.test/$1")
		}
		if !slices.ContainsFunc(places, func(other place) bool { return other.path == p.path }) {
			places = append(places, p)
		}
	}
	return places
}

// randomTarget never climbs above the root, which nginx refuses and the router takes for the root.
func randomTarget(random *rand.Rand) (target string) {
	for range 1 + random.IntN(3) {
		target += pick(random, "/", "/", "/", "/", "/", "/", "/", "//", "/./", "/x/../", "/x%2F..%2F")
		target += pick(random, "a", "a", "a", "b", "b", "c", "ab", "A", "B", "v1", "12", "a.b", "aXb", "%61", "a%2Fb", "a%20b", "a%3Fb", "a%25b", "a+b&c", "%C3%A9", "a;b")
	}
	return target + pick(random, "", "", "", "/") + pick(random, "", "", "?q=1", "?q=a%20b&r")
}

// mayDiffer reports whether a request could meet one of TestWhereNginxDiffers.
func mayDiffer(places []place, target string) bool {
	return slices.ContainsFunc(places, func(p place) bool {
		return strings.HasPrefix(p.rewrite, "https:") && strings.Contains(target, "%3F") || strings.Contains(p.path, ".{") && strings.Contains(target, "%C3")
	})
}

// docs/ingress.md lists these.
func TestWhereNginxDiffers(t *testing.T) {
	p := startPair(t, [][]place{{
		{kind: specific, path: "/away/(.*)", rewrite: "https://else.test/$1"}, {kind: specific, path: "/one/.$", regular: true},
		{kind: specific, path: "/api(.*)", rewrite: "/v1/$1"}, {kind: prefix, path: "/staff/only", guard: "basic"}, {kind: prefix, path: "/"},
	}})
	for target, want := range map[string][2]string{
		"/away/a%3Fb":     {"[https://else.test/a%3Fb]", "[https://else.test/a?b]"},
		"/one/%C3%A9":     {"pod [1]", "pod [4]"},
		"/api../admin":    {"400", "GET /v1/../admin"},
		"/staff;x/only":   {"401", "pod [4]"},
		"/../above-root/": {"pod [4]", "400"},
	} {
		for i, addr := range []string{p.router, p.nginx} {
			if got := outcome(t, addr, "GET "+target+" HTTP/1.1\r\nHost: h0\r\n\r\n"); !strings.Contains(got, want[i]) {
				t.Errorf("%s: got %s, want %s", target, got, want[i])
			}
		}
	}
}

func TestPathsAndRewritesAgreeWithNginx(t *testing.T) {
	random := rand.New(rand.NewPCG(24, 1))
	hosts := make([][]place, testkit.Sized(60, 600))
	for i := range hosts {
		hosts[i] = randomPlaces(random)
	}
	p, statuses := startPair(t, hosts), map[string]int{}
	for host, places := range hosts {
		for range 50 {
			if target := randomTarget(random); !mayDiffer(places, target) {
				statuses[p.compare(t, host, places, "GET", target, "")]++
			}
		}
	}
	if t.Log(statuses); statuses["200"]*statuses["302"]*statuses["404"] == 0 {
		t.Error("some outcome never came up")
	}
}

func TestAuthAgreesWithNginx(t *testing.T) {
	var hosts [][]place
	for _, guard := range []string{"basic", "url", "signin", "allow", "deny"} {
		hosts = append(hosts, []place{{kind: prefix, path: "/"}, {kind: prefix, path: "/in", guard: guard}},
			[]place{{kind: prefix, path: "/", guard: guard}, {kind: specific, path: "/in/Open"}},
			[]place{{kind: specific, path: "/in/?(.*)", rewrite: "/$1", guard: guard}})
	}
	p, statuses := startPair(t, hosts), map[string]int{}
	for host, places := range hosts {
		for _, target := range []string{"/", "/in", "/in/x?q=" + url.QueryEscape("a b"), "/out/../in/x", "/%69n/", "/in/Open"} {
			for _, header := range []string{
				"Accept: */*", Alice, "Authorization: Basic YWxpY2U6d3Jvbmc=", "Authorization: Bearer x", "Token: good\r\nX-User: root\r\nX-Group: admin",
				"Token: empty", "Token: banned", "Token: moved", "Token: lost", "Token: broken",
			} {
				statuses[p.compare(t, host, places, "GET", target, header+"\r\n")]++
				statuses[p.compare(t, host, places, "POST", target, header+"\r\n")]++
			}
		}
	}
	if t.Log(statuses); statuses["200"]*statuses["302"]*statuses["401"]*statuses["403"]*statuses["500"] == 0 {
		t.Error("some outcome never came up")
	}
}
