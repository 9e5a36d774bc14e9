//go:build e2e

package framing

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// pairing is the versions of a client and a pod, and whose message is under test.
type pairing struct{ clientH2, podH2, response bool }

func (p pairing) sendsHTTP2() bool { return p.response && p.podH2 || !p.response && p.clientH2 }

func (p pairing) host() string { return map[bool]string{false: "one.test", true: "two.test"}[p.podH2] }

func (p pairing) String() string {
	version := map[bool]string{false: "HTTP1", true: "HTTP2"}
	if p.response {
		return "response from " + version[p.podH2] + " to " + version[p.clientH2]
	}
	return "request from " + version[p.clientH2] + " to " + version[p.podH2]
}

// The rules are those of the stock router that bear on messages.
const haproxyConfig = `
global
	tune.bufsize 32768
	tune.maxrewrite 8192
	maxconn 500
defaults
	mode http
	timeout connect 2m
	timeout client 2m
	timeout server 2m
	http-reuse never
frontend public
	bind %s
	http-request set-header Host %%[req.hdr(Host),lower]
	use_backend one if { base -m reg ^one\.test\.?(:[0-9]+)?(/.*)?$ }
	use_backend two if { base -m reg ^two\.test\.?(:[0-9]+)?(/.*)?$ }
backend one
	server pod %s
backend two
	server pod %s proto h2`

// stage has HAProxy and the router before the same two pods. It plays one exchange at a time.
type stage struct {
	*testing.T
	haproxy, router string

	mu       sync.Mutex
	answer   *draft // nil for a receipt
	readings []*reading
}

func newStage(t *testing.T) *stage {
	s := &stage{T: t, haproxy: testkit.FreeAddr(t)}
	one, two := testkit.NewPod(t).Script(s.serveHTTP1), testkit.NewPod(t).Script(s.serveHTTP2)
	testkit.StartHAProxy(t, fmt.Sprintf(haproxyConfig, s.haproxy, one.Addr, two.Addr), s.haproxy)
	route := func(host string, pod *testkit.Pod) string {
		return routertest.Manifests(routertest.Route(host).To(&routertest.Pod{Name: "pod", Addr: pod.Addr}).
			Annotate("haproxy.router.openshift.io/disable_cookies", "true").
			Annotate("haproxy.router.openshift.io/set-forwarded-headers", "never"))
	}
	routes := route("one.test", one) + strings.ReplaceAll(route("two.test", two), `"ports":[{`, `"ports":[{"appProtocol":"h2c",`)
	s.router = testkit.StartRouter(t, "--manifests", testkit.WriteFile(t, filepath.Join(t.TempDir(), "routes.yaml"), routes)).HTTP
	return s
}

func (s *stage) answerTo(request *reading, h2 bool) *draft {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answer != nil && s.answer.h2 == h2 {
		return s.answer
	}
	s.readings = append(s.readings, request)
	return receipt(h2, len(s.readings)-1)
}

func (s *stage) serveHTTP1(conn net.Conn) {
	for in := (http1Reader{bufio.NewReader(conn)}); ; {
		request, err := in.request()
		if err != nil {
			return
		}
		answer := s.answerTo(request, false)
		if _, err := io.WriteString(conn, answer.http1()); err != nil || answer.hangUp {
			return
		}
	}
}

func (s *stage) serveHTTP2(conn net.Conn) {
	if _, err := io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface))); err != nil {
		return
	}
	for peer := newHTTP2Peer(conn); ; {
		if id, request, err := peer.read(); err == nil {
			peer.write(id, s.answerTo(request, true))
		} else if err != errReset {
			return
		}
	}
}

// exchange sends a request on a new connection, and reads the response.
func exchange(addr string, request *draft) (*reading, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// A failure of these shows as a missing answer.
	_ = conn.SetDeadline(time.Now().Add(testkit.Patience))
	if request.h2 {
		_, _ = io.WriteString(conn, http2.ClientPreface)
		peer := newHTTP2Peer(conn)
		peer.write(1, request)
		_, response, err := peer.read()
		return response, err
	}
	if _, _ = io.WriteString(conn, request.http1()); request.hangUp {
		_ = conn.(*net.TCPConn).CloseWrite()
	}
	return http1Reader{bufio.NewReader(conn)}.response(request.method)
}

// refused is the outcome of a message that did not arrive whole, however its sender was told.
const refused = "refused"

// ownStatuses are those that a proxy makes up, and no pod here sends.
var ownStatuses = strings.Fields("400 403 405 408 413 414 422 431 500 501 502 503 504")

// play returns what became of a message on its way through a proxy.
func (s *stage) play(proxy string, p pairing, d *draft) string {
	request, answer := d, (*draft)(nil)
	if p.response {
		request, answer = d.request(p), d
	}
	s.mu.Lock()
	s.answer = answer
	s.mu.Unlock()
	response, err := exchange(proxy, request)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.Fatalf("no answer from %s, where the router is %s, for %s", proxy, s.router, d)
	}
	if err != nil || slices.Contains(ownStatuses, response.start[strings.LastIndex(response.start, " ")+1:]) {
		return refused
	}
	if p.response {
		return response.String()
	}
	number, _ := response.get(receiptField)
	n, err := strconv.Atoi(number)
	if err != nil {
		s.Fatalf("%s: %s answers %s with %s", p, proxy, d, response)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.readings[n].String()
}

func (d *draft) String() string {
	if d.h2 {
		return fmt.Sprintf("%.60q %.20q %q", d.http2Head(), d.body, d.trailers)
	}
	return fmt.Sprintf("%.900q", d.http1())
}

// eachPairing runs a test with a source of its own for each. $TEST_SEED chooses other messages.
func eachPairing(t *testing.T, test func(s *stage, p pairing, random *rand.Rand)) {
	seed, _ := strconv.ParseUint(os.Getenv("TEST_SEED"), 10, 64) // The default is 0.
	s := newStage(t)
	t.Logf("HAProxy %s, seed %d", testkit.HAProxyVersion(t), seed)
	for i := range uint64(8) {
		p := pairing{i&1 != 0, i&2 != 0, i&4 != 0}
		t.Run(p.String(), func(t *testing.T) {
			s.T = t
			test(s, p, rand.New(rand.NewPCG(seed, i)))
		})
	}
}

// compare plays a message through both proxies, and holds the router to a verdict.
func (s *stage) compare(name string, p pairing, d *draft, want verdict) (theirs, ours string) {
	theirs, ours = s.play(s.haproxy, p, d), s.play(s.router, p, d)
	if !want.allows(theirs, ours) {
		s.Errorf("%s: %s\nHAProxy:    %.900s\nzonerouter: %.900s", name, d, theirs, ours)
	}
	return theirs, ours
}

func TestEachQuirkAgainstHAProxy(t *testing.T) {
	eachPairing(t, func(s *stage, p pairing, random *rand.Rand) {
		for _, q := range quirks {
			differed := false
			for i := 0; i < testkit.Sized(8, 100) && q.suits(p); i++ {
				d := newDraft(random, p)
				q.apply(d)
				theirs, ours := s.compare(q.name, p, d, q.verdict)
				differed = differed || theirs != ours
			}
			if differed {
				s.Logf("differs: %s", q.name)
			}
		}
	})
}

// Quirks that each proxy takes one by one must also be taken together.
func TestMixedQuirksAgainstHAProxy(t *testing.T) {
	eachPairing(t, func(s *stage, p pairing, random *rand.Rand) {
		mixable := slices.DeleteFunc(slices.Clone(quirks), func(q quirk) bool { return !q.suits(p) || q.where&mixes == 0 })
		for range testkit.Sized(150, 3000) {
			d, name := newDraft(random, p), ""
			for _, i := range random.Perm(len(mixable))[:random.IntN(5)] {
				mixable[i].apply(d)
				name += mixable[i].name + "; "
			}
			s.compare(name, p, d, same)
		}
	})
}

// One byte changed anywhere finds what the list of quirks has not thought of.
func TestGarbledMessagesAgainstHAProxy(t *testing.T) {
	old := strings.HasPrefix(testkit.HAProxyVersion(t), "2.")
	eachPairing(t, func(s *stage, p pairing, random *rand.Rand) {
		served := 0
		for i := 0; i < testkit.Sized(500, 10000) && !p.sendsHTTP2(); i++ {
			d := newDraft(random, p)
			d.body, d.hangUp = d.body[:min(4, len(d.body))], true
			if d.response {
				d.add("connection", "close")
			}
			tidy := d.http1()
			at := random.IntN(len(tidy))
			text := tidy[:at] + d.pick("", d.text(" \t\r\n\x00\x0b\x7f\xe9:;,/#?*%0123aH", 1)) + tidy[at+random.IntN(2):]
			d.garble = func(string) string { return text }
			// HAProxy 2 also takes other protocols' names, and bodies that are cut short.
			head, _, _ := strings.Cut(tidy, "\r\n\r\n")
			framingAt := strings.LastIndex(head, ":")
			lax := old && (at > framingAt || d.response && at < len(d.version))
			if (lax || listedRefusal.MatchString(text)) && s.play(s.router, p, d) == refused {
				continue
			}
			if _, ours := s.compare("garbled", p, d, neverWorse); ours != refused {
				served++
			}
		}
		if !p.sendsHTTP2() && served < 100 {
			s.Errorf("only %d were served", served)
		}
	})
}

func TestEveryDifferenceIsDocumented(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", "compatibility.md"))
	testkit.Must(t, err)
	for _, q := range quirks {
		if q.verdict.row != "" && !strings.Contains(string(page), q.verdict.row) {
			t.Errorf("%s: docs/compatibility.md has no row with %q", q.name, q.verdict.row)
		}
	}
}
