package router_test

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	jose "github.com/go-jose/go-jose/v4"

	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// site is a router with filters on the route a.test, which leads to pod. Its
// Service "next" has another pod.
type site struct {
	*Router
	t         *testing.T
	pod, next *Pod
	client    *http.Client
}

// everywhere runs a test with the filters as annotations of a Route and as keys of
// the config file, over HTTP/1.1 and HTTP/2. In a value, NEXT stands for the second
// backend and USERS for the htpasswd file.
func everywhere(t *testing.T, filters map[string]string, test func(s site)) {
	for _, source := range []string{"route", "config"} {
		for _, version := range []string{"http1", "http2"} {
			t.Run(source+"/"+version, func(t *testing.T) {
				s := startSite(t, source == "route", filters)
				transport := s.client.Transport.(*http.Transport)
				transport.Protocols = new(http.Protocols)
				transport.Protocols.SetHTTP1(version == "http1")
				transport.Protocols.SetHTTP2(version == "http2")
				test(s)
				report, err := json.Marshal(s.explained())
				testkit.Must(t, err)
				for key := range filters {
					name := cmp.Or(map[string]string{"respond": "fixed", "maintenance": "fixed"}[key], key[:3])
					if !strings.Contains(strings.ToLower(string(report)), `"name":"`+name) {
						t.Errorf("explain does not show %s: %s", key, report)
					}
				}
			})
		}
	}
}

// Her password is "secret".
const users = "alice:$apr1$8sFt66rZ$eup.HOtZcQ/VrnApBM3rR/\n"

func startSite(t *testing.T, asRoute bool, filters map[string]string) site {
	s := site{t: t, pod: NewPod(t, "pod"), next: NewPod(t, "next")}
	dir := t.TempDir()
	if asRoute {
		route := Route("a.test").To(s.pod).Edge().Insecure("Allow")
		for _, kind := range everyday.Kinds {
			if value, ok := filters[kind.Key]; ok {
				route = route.Annotate(kind.Annotation, strings.NewReplacer("NEXT", "next", "USERS", "staff").Replace(value))
			}
		}
		secret := testkit.WriteFile(t, filepath.Join(dir, "secret.yaml"), fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: staff}, stringData: {auth: %q}}", users))
		s.Router = Start(t, route, Route("next.test").Named("next").To(s.next), Settings{"--manifests", secret})
	} else {
		testkit.WriteFile(t, filepath.Join(dir, "users"), users)
		config := "kind: RouterConfig\nroutes:\n- host: a.test\n  to: " + s.pod.Addr.String() + "\n"
		for key, value := range filters {
			config += "  " + key + ": " + strings.NewReplacer("NEXT", strconv.Quote(s.next.Addr.String()), "USERS", "{file: users}").Replace(value) + "\n"
		}
		s.Router = Start(t, Settings{"--config", testkit.WriteFile(t, filepath.Join(dir, "router.yaml"), config)})
	}
	s.client = s.Ports.Client(t, nil)
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return s
}

func (s site) explained() *explain.Route {
	report, err := (&explain.Remote{URL: "http://" + s.Addrs().Stats.String()}).Explain(s.t.Context(), explain.Query{URL: "https://a.test/"})
	testkit.Must(s.t, err)
	return report.Route
}

func (s site) get(path string, headers ...string) *Response {
	return Fetch(s.t, s.client, "https://a.test"+path, headers...)
}

// send returns the status and the headers. The body's length is not declared, unless it is a *strings.Reader.
func (s site) send(method, path string, body io.Reader, headers ...string) (int, http.Header) {
	s.t.Helper()
	req, err := http.NewRequest(method, "https://a.test"+path, body)
	testkit.Must(s.t, err)
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		req.Header.Add(name, value)
	}
	resp, err := s.client.Do(req)
	testkit.Must(s.t, err)
	defer resp.Body.Close()
	return resp.StatusCode, resp.Header
}

func (s site) want(got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Errorf("got %q, want %q", got, want)
	}
}

func (s site) wantNo(text string, r *Response) {
	s.t.Helper()
	if r.Says(text) == nil {
		s.t.Errorf("the pod got %q: %s", text, r.Text)
	}
}

func basic(credentials string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestBasicAuth(t *testing.T) {
	everywhere(t, map[string]string{"basicAuth": `{users: USERS, realm: 'The "staff"'}`}, func(s site) {
		s.want(s.get("/").WantStatus(401).Header.Get("WWW-Authenticate"), `Basic realm="The \"staff\"", charset="UTF-8"`)
		for range 2 { // the second time from memory
			s.get("/", basic("alice:wrong")).WantStatus(401)
			s.get("/", basic("mallory:secret")).WantStatus(401)
			admitted := s.get("/", basic("alice:secret"), "X_Forwarded_User: root").WantPod(s.pod).WantText("X-Forwarded-User: alice")
			s.wantNo("root", admitted)
			s.wantNo("Authorization", admitted)
		}
	})
}

func TestAGuardThatCannotBeAppliedClosesItsRoute(t *testing.T) {
	pod := NewPod(t, "pod")
	r := Start(t)
	for annotation, why := range map[[2]string]string{
		{"basic-auth", "absent"}:                       `there is no Secret "absent"`,
		{"basic-auth", "{users: {file: /etc/passwd}}"}: "expected the name of a Secret",
		{"basic-auth", ""}:                             "it is empty",
		{"basic-auht", "staff"}:                        `did you mean "zonerouter.io/basic-auth"`,
		{"jwt", "{issuer: https://a.test}"}:            "issuer and audience are required",
		{"forward-auth", "{ulr: http://a.test}"}:       `did you mean "url"`,
		{"forward-auth", "https://$host/auth"}:         "would let the client choose",
		{"rate-limit", "fast"}:                         "expected a number and a time",
	} {
		r.Apply(Route("a.test").To(pod), Route("a.test").Named("admin").Path("/admin").To(pod).Annotate("zonerouter.io/"+annotation[0], annotation[1]))
		r.Get("http://a.test/admin").WantStatus(503)
		r.Get("http://a.test/x/..%2fadmin").WantStatus(503)
		r.Get("http://a.test/").WantPod(pod)
		r.AwaitLog("every request is refused", why)
	}
	r.Apply(Route("a.test").To(pod).Annotate("zonerouter.io/cors", "{origins: a b}"), Route("b.test").To(pod).Passthrough().Annotate("zonerouter.io/basic-auth", "staff"))
	r.Get("http://a.test/").WantPod(pod)
	r.AwaitLog("zonerouter.io/cors is ignored")
	r.AwaitLog("every request is refused", "relayed unread")
}

func TestForwardAuth(t *testing.T) {
	var asked atomic.Int32
	auth := testkit.StartPod(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		w.Header().Set("Set-Cookie", "renewed=1")
		switch r.Header.Get("Cookie") {
		case "user=alice":
			w.Header().Set("X-User", "alice for "+r.Header.Get("X-Original-Method")+" "+strings.Join(r.Header.Values("X-Original-Url"), ","))
		case "user=banned":
			http.Error(w, "go away", http.StatusForbidden)
		case "user=slow":
			<-r.Context().Done()
		case "user=broken":
			w.WriteHeader(500)
		default:
			w.WriteHeader(401)
		}
	})
	config := fmt.Sprintf("{url: 'http://%s/auth', signIn: /start, headers: [X-User, X-Admin], timeout: 2s, cache: 1m}", auth.Addr)
	everywhere(t, map[string]string{"forwardAuth": config}, func(s site) {
		s.want(s.get("/a?b=c").WantStatus(302).Header.Get("Location"), "https://a.test/start?rd=https%3A%2F%2Fa.test%2Fa%3Fb%3Dc")
		s.get("/", "Cookie: user=banned").WantStatus(403).WantText("go away")
		s.get("/", "Cookie: user=broken").WantStatus(503)
		if strings.HasSuffix(s.t.Name(), "route/http1") {
			s.get("/", "Cookie: user=slow").WantStatus(503)
		}
		before := asked.Load()
		for i := range 3 {
			admitted := s.get("/a", "Cookie: user=alice", "X-Admin: forged", "X_User: forged", "X-Original-URL: forged").WantText("X-User: alice for GET https://a.test/a\r")
			s.wantNo("Admin", admitted)
			s.wantNo("X_", admitted)
			if i == 0 {
				s.want(admitted.Header.Values("Set-Cookie")[len(admitted.Header.Values("Set-Cookie"))-1], "renewed=1")
			}
		}
		s.get("/b", "Cookie: user=alice").WantText("https://a.test/b")
		s.want(fmt.Sprint(asked.Load()-before), "2")
	})
}

func TestAnAuthURLCannotLeadIntoTheRouter(t *testing.T) {
	r := Start(t)
	r.Apply(Route("a.test").To(NewPod(t, "pod")).Annotate("zonerouter.io/forward-auth", fmt.Sprintf("http://localhost:%d/healthz", r.Addrs().Stats.Port())))
	r.Get("http://a.test/").WantStatus(503)
}

func TestJWT(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	testkit.Must(t, err)
	issuer := testkit.StartPod(t, func(w http.ResponseWriter, r *http.Request) {
		keys, _ := json.Marshal(jose.JSONWebKey{Key: key.Public(), KeyID: "1"})
		fmt.Fprintf(w, `{"issuer": "http://%s", "jwks_uri": "http://%[1]s/keys", "keys": [{"kty": "new"}, %s]}`, r.Host, keys)
	})
	bearer := func(key jose.SigningKey, claims string) string {
		signer, err := jose.NewSigner(key, new(jose.SignerOptions).WithHeader("kid", "1"))
		testkit.Must(t, err)
		signed, err := signer.Sign([]byte(strings.ReplaceAll(claims, "ISSUER", "http://"+issuer.Addr.String())))
		testkit.Must(t, err)
		token, err := signed.CompactSerialize()
		testkit.Must(t, err)
		return "Authorization: Bearer " + token
	}
	ours := jose.SigningKey{Algorithm: jose.ES256, Key: key}
	other, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	testkit.Must(t, err)
	const good = `{"iss": "ISSUER", "aud": ["x", "shop"], "exp": 9999999999, "sub": "a\nb", "realm": {"roles": ["r", "s"]}}`
	config := fmt.Sprintf("{issuer: 'http://%s', audience: shop, headers: {X-User: sub, X-Roles: realm.roles, X-Admin: admin}}", issuer.Addr)
	everywhere(t, map[string]string{"jwt": config}, func(s site) {
		s.want(s.get("/").WantStatus(401).Header.Get("WWW-Authenticate"), "Bearer")
		s.wantNo("forged", s.get("/", bearer(ours, good), "X-Admin: forged", "X_User: forged").WantText("X-User: a%0Ab").WantText("X-Roles: r,s"))
		for _, token := range []string{
			bearer(ours, strings.Replace(good, "9999999999", "1", 1)), bearer(ours, strings.Replace(good, `"exp"`, `"nbf"`, 1)),
			bearer(ours, strings.Replace(good, `"exp"`, `"x"`, 1)), bearer(ours, strings.Replace(good, "shop", "bank", 1)),
			bearer(ours, strings.Replace(good, "ISSUER", "else", 1)), bearer(jose.SigningKey{Algorithm: jose.ES256, Key: other}, good),
			bearer(jose.SigningKey{Algorithm: jose.HS256, Key: make([]byte, 32)}, good), "Authorization: Bearer eyJhbGciOiJub25lIn0.e30.",
		} {
			s.get("/", token).WantStatus(401)
		}
	})
}

func TestRedirect(t *testing.T) {
	for config, want := range map[string]string{
		"https://b.test":                    "302 https://b.test/x?q",
		"{to: '/fixed?r', status: 308}":     "308 https://a.test/fixed?r",
		"{host: 'b.test:81', scheme: http}": "302 http://b.test:81/x?q",
		"{prefix: /new/, status: 301}":      "301 https://a.test/new/x?q",
	} {
		everywhere(t, map[string]string{"redirect": config}, func(s site) {
			status, header := s.send("POST", "/x?q", strings.NewReader("body"))
			s.want(fmt.Sprint(status, " ", header.Get("Location")), want)
		})
	}
}

func TestFixedResponseAndMaintenance(t *testing.T) {
	everywhere(t, map[string]string{"respond": "{status: 418, body: tea, headers: {X-A: b}}"}, func(s site) {
		got := s.get("/").WantStatus(418)
		s.want(got.Text+" "+got.Header.Get("X-A")+" "+got.Header.Get("Content-Type"), "tea b text/plain; charset=utf-8")
	})
	everywhere(t, map[string]string{"maintenance": "{message: <b>noon, retryAfter: 2m}"}, func(s site) {
		s.want(s.get("/").WantStatus(503).WantText("&lt;b&gt;noon").Header.Get("Retry-After"), "120")
	})
	everywhere(t, map[string]string{"maintenance": "{except: 127.0.0.0/8}"}, func(s site) { s.get("/").WantPod(s.pod) })
}

func TestCORS(t *testing.T) {
	filters := map[string]string{"cors": "{origins: ['https://App.test/', 'https://*.b.test'], credentials: true}", "basicAuth": "{users: USERS}"}
	everywhere(t, filters, func(s site) {
		s.pod.HandleFunc("/lax", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Access-Control-Allow-Origin", "*") })
		for origin, want := range map[string]string{
			"https://app.test": "https://app.test", "https://x.y.b.test": "https://x.y.b.test",
			"https://b.test": "", "https://app.test.evil.test": "", "https://evil.test/.b.test": "", "http://app.test": "", "null": "",
		} {
			status, header := s.send("OPTIONS", "/", nil, "Origin: "+origin, "Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: x-a")
			s.want(fmt.Sprint(status, header.Get("Access-Control-Allow-Origin")), "204"+want)
			if want != "" {
				s.want(header.Get("Access-Control-Allow-Methods")+" "+header.Get("Access-Control-Allow-Headers")+" "+header.Get("Access-Control-Allow-Credentials"), "PUT x-a true")
			}
			for _, credentials := range []string{"alice:secret", "alice:wrong"} {
				_, header = s.send("GET", "/lax", nil, "Origin: "+origin, basic(credentials))
				s.want(strings.Join(header.Values("Access-Control-Allow-Origin"), ",")+" "+header.Get("Vary"), want+" Origin")
			}
		}
	})
}

func TestCanary(t *testing.T) {
	everywhere(t, map[string]string{"canary": "{to: NEXT, header: X-Canary, cookie: canary}"}, func(s site) {
		s.get("/").WantPod(s.pod)
		s.get("/", "X-Canary: no").WantPod(s.pod)
		s.get("/", "X-Canary: always").WantPod(s.next)
		s.get("/", "Cookie: a=1; canary=always").WantPod(s.next)
	})
}

func TestBodyLimit(t *testing.T) {
	everywhere(t, map[string]string{"bodyLimit": "100k"}, func(s site) {
		s.pod.HandleFunc("/up", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
		for size, want := range map[int]string{1: "200", 100 << 10: "200", 100<<10 + 1: "413", 300 << 10: "413"} {
			for _, body := range []io.Reader{strings.NewReader(strings.Repeat("x", size)), io.MultiReader(strings.NewReader(strings.Repeat("x", size)))} {
				status, _ := s.send("POST", "/up", body)
				s.want(fmt.Sprint(status), want)
			}
		}
	})
}

func TestRateLimit(t *testing.T) {
	everywhere(t, map[string]string{"rateLimit": "{rate: 1/h, burst: 3, header: X-Key}"}, func(s site) {
		for _, header := range []string{"X-Key: a", "X-Key: b", "X-Other: by address"} {
			for range 3 {
				s.get("/", header).WantPod(s.pod)
			}
			if wait, _ := strconv.Atoi(s.get("/", header).WantStatus(429).Header.Get("Retry-After")); wait < 3000 || wait > 3600 {
				s.t.Errorf("it says to retry after %d s", wait)
			}
		}
		s.get("/", "X-Key: a", "X-Key: new").WantStatus(429)
	})
}

func TestRetry(t *testing.T) {
	everywhere(t, map[string]string{"retry": "[502, 503]"}, func(s site) {
		var tries atomic.Int32
		s.pod.HandleFunc("/{status}/{failures}", func(w http.ResponseWriter, r *http.Request) {
			status, _ := strconv.Atoi(r.PathValue("status"))
			if failures, _ := strconv.Atoi(r.PathValue("failures")); int(tries.Add(1)) <= failures {
				http.Error(w, "no", status)
			}
		})
		for request, want := range map[string]string{"GET /503/2": "200 3", "GET /503/3": "503 3", "GET /500/1": "500 1", "POST /503/1": "503 1", "DELETE /502/1": "200 2"} {
			method, path, _ := strings.Cut(request, " ")
			status, _ := s.send(method, path, nil)
			s.want(fmt.Sprint(request, " ", status, " ", tries.Swap(0)), request+" "+want)
		}
		status, _ := s.send("PUT", "/503/1", io.MultiReader(strings.NewReader(strings.Repeat("x", 100_000))))
		s.want(fmt.Sprint(status, " ", tries.Swap(0)), "503 1")
	})
}

func TestMirror(t *testing.T) {
	everywhere(t, map[string]string{"mirror": "NEXT"}, func(s site) {
		copies := make(chan string, 10)
		s.pod.HandleFunc("/copy", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
		s.next.HandleFunc("/copy", func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			copies <- fmt.Sprint(r.Method, " ", r.Host, r.URL, " ", len(body))
		})
		s.send("POST", "/copy?too-long", io.MultiReader(strings.NewReader(strings.Repeat("x", 100_000))))
		for _, body := range []io.Reader{strings.NewReader(strings.Repeat("x", 40_000)), io.MultiReader(strings.NewReader(strings.Repeat("x", 40_000)))} {
			s.send("POST", "/copy?q", body)
			s.want(testkit.Receive(s.t, copies), "POST a.test/copy?q 40000")
		}
		// A mirror that never answers holds nothing up.
		arrived, _ := s.next.Hold(s.t, "/held")
		for range 100 {
			s.get("/held").WantPod(s.pod)
		}
		testkit.Receive(s.t, arrived)
	})
}
