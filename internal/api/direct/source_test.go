package direct

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// nameServer answers on loopback. A name without records gets SERVFAIL.
type nameServer struct {
	records  sync.Map // name to []string
	resolver *net.Resolver
}

func (s *nameServer) set(name string, ips ...string) { s.records.Store(name, ips) }

func startNameServer(t *testing.T) *nameServer {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	s := &nameServer{resolver: &net.Resolver{PreferGo: true, StrictErrors: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, err := net.Dial("udp", conn.LocalAddr().String())
		if err == nil { // A query that the server's end cuts off would wait out its timeout.
			context.AfterFunc(t.Context(), func() { client.Close() })
		}
		return client, err
	}}}
	go func() {
		for buf := make([]byte, 1500); ; {
			n, client, err := conn.ReadFrom(buf)
			var m dnsmessage.Message
			if err != nil || m.Unpack(buf[:n]) != nil {
				return
			}
			reply, _ := s.answer(m).Pack()
			_, _ = conn.WriteTo(reply, client) // The client may have given up.
		}
	}()
	return s
}

func (s *nameServer) answer(m dnsmessage.Message) *dnsmessage.Message {
	q := m.Questions[0]
	m.Response, m.Authoritative, m.RecursionAvailable = true, true, true
	stored, _ := s.records.Load(q.Name.String())
	ips, _ := stored.([]string)
	if len(ips) == 0 {
		m.RCode = dnsmessage.RCodeServerFailure
	}
	for _, text := range ips {
		record := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}}
		switch ip := netip.MustParseAddr(text); {
		case ip.Is4() && q.Type == dnsmessage.TypeA:
			record.Body = &dnsmessage.AResource{A: ip.As4()}
		case ip.Is6() && q.Type == dnsmessage.TypeAAAA:
			record.Body = &dnsmessage.AAAAResource{AAAA: ip.As16()}
		default:
			continue
		}
		m.Answers = append(m.Answers, record)
	}
	return &m
}

// running is a Source and its sink.
type running struct {
	*Source
	t       *testing.T
	batches chan []object.Event
	logs    *observer.ObservedLogs
}

func (r *running) Apply(events ...object.Event) { r.batches <- events }
func (r *running) Synced()                      { r.batches <- nil }

func start(t *testing.T, resolver *net.Resolver, text string) *running {
	return startRefreshing(t, resolver, text, 5*time.Millisecond)
}

func startRefreshing(t *testing.T, resolver *net.Resolver, text string, refresh time.Duration) *running {
	core, logs := observer.New(zap.WarnLevel)
	r := &running{t: t, batches: make(chan []object.Event, 100), logs: logs}
	r.Source = NewSource(Config{Log: zap.New(core), Resolver: resolver, Refresh: refresh})
	r.set(text)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- r.Run(ctx, r) }()
	t.Cleanup(func() {
		if cancel(); <-done != nil {
			t.Error("Run failed")
		}
	})
	return r
}

func (r *running) set(text string) {
	r.t.Helper()
	if err := r.Set(mustText(r.t, text)); err != nil {
		r.t.Fatal(err)
	}
}

// want checks the very next batch. Synced counts as an empty one.
func (r *running) want(want string) []object.Event {
	r.t.Helper()
	select {
	case events := <-r.batches:
		var got []string
		for _, e := range events {
			if e.Deleted {
				got = append(got, "-"+e.Key.Name)
			} else {
				got = append(got, e.Key.Name+"="+describe(e.Direct.(*Lowered).Backends[0].Services[0].Endpoints))
			}
		}
		if strings.Join(got, " ") != want {
			r.t.Fatalf("got %q, want %q", got, want)
		}
		return events
	case <-time.After(testkit.Patience):
		r.t.Fatalf("no events; want %q", want)
		return nil
	}
}

func (r *running) wantLogged(text string) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		if r.logs.FilterMessageSnippet(text).Len() == 0 {
			return fmt.Errorf("%q was not logged", text)
		}
		return nil
	})
}

func TestSpecIsReplacedLive(t *testing.T) {
	r := start(t, nil, "routes:\n- {host: a, to: 1}\n- {host: b, to: 1}\n- {host: c, to: 1}")
	r.want("a=127.0.0.1:1 b=127.0.0.1:1 c=127.0.0.1:1")
	r.want("")
	if err := r.Set(mustText(t, "routes: [{host: a, to: 1}]").Over(routespec.Spec{Listeners: []routespec.Listener{{}}})); err == nil {
		t.Error("a listener without a port was accepted")
	}
	r.set("routes:\n- {host: a, to: 1}\n- {host: b, to: 2}\nlisteners: [{listen: 80, to: 3}]")
	r.want("-c b=127.0.0.1:2 tcp:80=127.0.0.1:3")
}

func TestEmptySpecSyncs(t *testing.T) { start(t, nil, "").want("") }

func TestNamesFollowDNSAndSurviveItsFailure(t *testing.T) {
	dns := startNameServer(t)
	dns.set("web.test.", "127.0.0.3", "127.0.0.2", "::1", "0.0.0.0")
	r := start(t, dns.resolver, "routes: [{host: a, to: 'web.test.:80@z'}, {host: b, to: 1}]")
	r.want("a=127.0.0.2:80@z; 127.0.0.3:80@z; [::1]:80@z b=127.0.0.1:1")
	r.want("")
	dns.set("web.test.", "127.0.0.4", "::1")
	r.want("a=127.0.0.4:80@z; [::1]:80@z")
	dns.set("web.test.")
	r.wantLogged("its last addresses, if any, stay in use")

	// An edit keeps the last answer, and waits for that of a new name.
	dns.set("next.test.", "127.0.0.5")
	r.set("routes: [{host: a, to: 'web.test.:81'}, {host: b, to: 'https://next.test.'}]")
	r.want("a=127.0.0.4:81; [::1]:81 b=127.0.0.5:443 system CA, next.test, SNI true")
}

func TestNameThatDoesNotResolveHoldsNothingUp(t *testing.T) {
	dns := startNameServer(t)
	r := start(t, dns.resolver, "routes: [{host: a, to: 'late.test.:80'}]")
	r.want("a=")
	r.want("")
	dns.set("late.test.", "127.0.0.2")
	r.want("a=127.0.0.2:80")
}

func TestNamesAreRefusedInACluster(t *testing.T) {
	err := NewSource(Config{InCluster: true}).Set(mustText(t, "listeners: [{listen: 80, to: 'db:1'}]"))
	if err == nil || !strings.Contains(err.Error(), "only outside a cluster") {
		t.Errorf("got %v", err)
	}
}

func TestCertificateFilesRotate(t *testing.T) {
	t.Chdir(t.TempDir())
	ca := testpki.NewCA("root")
	old, next := ca.Issue("a"), ca.Issue("a")
	testkit.WriteFile(t, "a.crt", old.CertPEM)
	testkit.WriteFile(t, "a.key", old.KeyPEM)
	testkit.WriteFile(t, "b.pem", old.PEM())
	r := start(t, nil, `
routes: [{host: a, to: 1, certificate: a}, {host: b, to: 1, certificate: b}]
certificates: [{name: a, certificate: {file: a.crt}, key: {file: a.key}}, {name: b, certificate: {file: b.pem}}]`)
	r.want("a=127.0.0.1:1 b=127.0.0.1:1")
	r.want("")
	// Half a rotation changes nothing, and does not hold up another.
	testkit.WriteFile(t, "a.crt", next.CertPEM)
	r.wantLogged("last good certificate stays in use")
	testkit.WriteFile(t, "b.pem", next.PEM())
	r.want("b=127.0.0.1:1")
	testkit.WriteFile(t, "a.key", next.KeyPEM)
	if served := r.want("a=127.0.0.1:1")[0].Direct.(*Lowered).Route.Certificate(); !bytes.Equal(served.TLS.Certificate[0], next.X509.Raw) {
		t.Error("the new pair is not in use")
	}
}

func TestAFailedConnectLooksTheNameUpAgain(t *testing.T) {
	dns := startNameServer(t)
	dns.set("web.test.", "127.0.0.2")
	r := startRefreshing(t, dns.resolver, "routes: [{host: a, to: 'web.test.:80'}]", time.Hour)
	r.want("a=127.0.0.2:80")
	r.want("")
	dns.set("web.test.", "127.0.0.3")
	r.ConnectFailed(netip.MustParseAddrPort("127.0.0.2:80"))
	r.want("a=127.0.0.3:80")
}
