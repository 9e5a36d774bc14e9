package proxy

import (
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// fields reads "name: value" lines that are joined by |.
func fields(text string) (all message.Fields) {
	for line := range strings.SplitSeq(text, "|") {
		if name, value, found := strings.Cut(line, ": "); found {
			all.Add(name, value)
		}
	}
	return all
}

func TestRewrite(t *testing.T) {
	root, bar := &table.Rewrite{Parts: []string{"/", ""}, TrimSlash: true}, &table.Rewrite{Parts: []string{"/bar", ""}}
	for _, c := range []struct {
		path    string
		rewrite *table.Rewrite
		in, out string
	}{
		{"/api", root, "/api", "/"},
		{"/api", root, "/api/queues/%2F/jobs?a=/api", "/queues/%2F/jobs?a=/api"},
		{"/foo/", bar, "/foo/x", "/barx"},
		{"", bar, "/x", "/bar/x"},
		{"/c++(", bar, "/c++(/x", "/bar/x"},
		{"/a", &table.Rewrite{Parts: []string{"/fixed"}}, "/a/x?q", "/fixed?q"},
	} {
		r := start(t, Config{}, to(nowhere, at("a", "a.test", c.path), func(r *table.Route) { r.Policy.Rewrite = c.rewrite }))
		if _, req := r.trace(false, "a.test", c.in); req.Target != c.out {
			t.Errorf("%s under %q became %s, want %s", c.in, c.path, req.Target, c.out)
		}
	}
}

func TestTheStickyCookieIsHiddenFromThePod(t *testing.T) {
	r := start(t, Config{}, to(nowhere, func(r *table.Route) { r.Policy.Cookie = &table.Cookie{Name: "s"} }))
	for in, out := range map[string]string{
		"cookie: s=v":                   "",
		"cookie: s=v; a=1":              "cookie: a=1",
		"cookie: as=1;s = v;  b=s=2":    "cookie: as=1;  b=s=2",
		"cookie: a=1|cookie: s=v; s=w":  "cookie: a=1",
		"cookie: s; S=1; s=v|other: s=": "cookie: s; S=1|other: s=",
	} {
		if trace, req := r.trace(false, "a.test", "/", fields(in)...); trace.Cookie != "v" || !slices.Equal(req.Fields, fields(out)) {
			t.Errorf("%q: cookie %q, and the pod gets %q", in, trace.Cookie, req.Fields)
		}
	}
}

func TestThePodCannotSetTheStickyCookie(t *testing.T) {
	r, p := simple(t, Config{}, func(r *table.Route) { r.Policy.Cookie = &table.Cookie{Name: "s"} })
	client := r.dial().send(get)
	p.accept().expect(get).send("HTTP/1.1 204 No Content|set-cookie: s=app|set-cookie: ss=1||")
	header, _, _ := client.response()
	if got := header["Set-Cookie"]; len(got) != 2 || got[0] != "ss=1" || len(got[1]) != len("s=")+32 {
		t.Fatalf("got %q", got)
	}
}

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
		resp := &message.Response{Status: c.status, Head: message.Head{Fields: fields(c.fields)}}
		if cacheable(c.method, resp) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func set(name string, parts ...table.ValuePart) table.HeaderAction {
	return table.HeaderAction{Name: name, Value: parts}
}

func fetch(name string, converters ...table.Converter) table.ValuePart {
	return table.ValuePart{Fetch: table.FetchHeader, Text: name, Converters: converters}
}

func TestActionsChangeNeitherFramingNorLines(t *testing.T) {
	id := func(dst []byte, _ *record.Record) []byte { return append(dst, "a\r\nb: c"...) }
	r, p := simple(t, Config{UniqueID: id, UniqueIDHeader: "ID"}, func(r *table.Route) {
		r.Policy.RequestActions = []table.HeaderAction{
			set("transfer-encoding", table.ValuePart{Text: "chunked"}),
			{Name: "content-length", Delete: true},
			set("length", fetch("content-length")),
			set("a", table.ValuePart{Fetch: table.FetchHeader, Text: "a", Escape: true}),
			set("b", fetch("host", table.ConvertBase64, table.ConvertLower), table.ValuePart{Text: " "}),
		}
	})
	r.dial().send(`PUT / HTTP/1.1|host: a.test|a: 1, "x,]"|content-length: 1||z`)
	p.accept().expect(`PUT / HTTP/1.1|host: a.test|length: 1|a: \"x,\]\"|b: ys50zxn0|id: a%0D%0Ab: c|content-length: 1||z`)
}

func TestEditsThatOverflowTheBufferGive500(t *testing.T) {
	r, p := simple(t, Config{}, func(r *table.Route) {
		r.Policy.RequestActions = slices.Repeat([]table.HeaderAction{set("a", fetch("a"), fetch("a"), fetch("a"))}, 20)
	})
	r.dial().send("GET / HTTP/1.1|host: a.test|a: 1||").expectStatus(500)
	r.apply(to(p.addr, func(r *table.Route) { r.Policy.Forwarded = table.ForwardedAppend }))
	r.dial().send("GET / HTTP/1.1|host: a.test:" + strings.Repeat("1", 20000) + "||").expectStatus(500)
	p.expectNoConnection()
}

func TestCompression(t *testing.T) {
	r, p := simple(t, Config{CompressTypes: []string{"text/"}})
	const request = "GET / HTTP/1.1|host: a.test|accept-encoding: br, gzip;q=0.5||"
	client := r.dial().send(request)
	server := p.accept().expect(request).send(`HTTP/1.1 200 OK|content-type: Text/plain|etag: "1"|content-length: 11||first`)
	resp, err := http.ReadResponse(client.in, nil)
	testkit.Must(t, err)
	defer resp.Body.Close()
	if got := fmt.Sprint(resp.Header); got != `map[Content-Encoding:[gzip] Content-Type:[Text/plain] Etag:[W/"1"] Vary:[Accept-Encoding]]` {
		t.Fatal(got)
	}
	// The first part must arrive before the pod sends the second.
	first := make([]byte, 1)
	_, err = io.ReadFull(resp.Body, first)
	testkit.Must(t, err)
	server.send("second")
	unzipped, err := gzip.NewReader(io.MultiReader(strings.NewReader(string(first)), resp.Body))
	testkit.Must(t, err)
	if body, err := io.ReadAll(unzipped); string(body) != "firstsecond" || err != nil {
		t.Fatalf("got %q, %v", body, err)
	}

	for _, skipped := range []string{
		"206 Part|content-type: text/a", "200 OK|content-type: image/png", "200 OK|content-type: text/a|content-encoding: br",
		"200 OK|content-type: text/a|cache-control: no-transform", "200 OK|content-type: text/a|etag: bare",
	} {
		pass(client, server, request)
		pass(server, client, "HTTP/1.1 "+skipped+"|content-length: 1||a")
	}
	pass(client, server, "GET / HTTP/1.1|host: a.test|accept-encoding: *, gzip;q=0||")
	pass(server, client, "HTTP/1.1 200 OK|content-type: text/a|content-length: 1||a")
}

func TestDeniedClientsAreDroppedOrTold(t *testing.T) {
	for _, c := range []struct {
		policy table.Policy
		status int
	}{
		{table.Policy{Allowlist: &table.Allowlist{}}, 403},
		{table.Policy{RateLimits: &table.RateLimits{HTTPRate: table.Limit{Set: true}}}, 429},
	} {
		with := func(r *table.Route) { r.Policy = c.policy }
		r, p := simple(t, Config{}, with)
		_ = r.dial().send(get).expectEnd()
		c.policy.RejectWithStatus = true
		r.apply(to(p.addr, with))
		r.dial().send(get).expectStatus(c.status)
		p.expectNoConnection()
	}
}

func TestAllowlistAgreesWithAPlainScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	address := func() netip.Addr {
		if b := byte(random.UintN(256)); random.UintN(2) == 0 {
			return netip.AddrFrom4([4]byte{b})
		}
		return netip.AddrFrom16([16]byte{byte(random.UintN(256))})
	}
	for range 500 {
		var spec table.Allowlist
		for range random.IntN(8) {
			spec.Prefixes = append(spec.Prefixes, netip.PrefixFrom(address(), random.IntN(10)))
		}
		list := newAllowlist(&spec)
		for range 50 {
			ip := address()
			if list.contains(ip) != slices.ContainsFunc(spec.Prefixes, func(p netip.Prefix) bool { return p.Contains(ip) }) {
				t.Fatalf("%v in %v", ip, spec.Prefixes)
			}
		}
	}
}

func TestRateLimitsSlideAndCountIPv6(t *testing.T) {
	var l limiter
	now, ip := netio.Now(), netip.MustParseAddr("2001:db8::1")
	limits := &table.RateLimits{HTTPRate: table.Limit{Set: true, N: 10}}
	for _, step := range []struct {
		after    time.Duration
		admitted int
	}{{0, 10}, {9 * time.Second, 0}, {6 * time.Second, 5}, {20 * time.Second, 10}} {
		now = now.Add(step.after)
		admitted := 0
		for range 20 {
			if v := l.enter(ip, limits, true, now); v != nil {
				admitted++
				l.leave(v)
			}
		}
		if admitted != step.admitted {
			t.Fatalf("after %v more, %d were admitted, want %d", step.after, admitted, step.admitted)
		}
	}
}

func TestTheRateTableIsBoundedAndKeepsActiveClients(t *testing.T) {
	var l limiter
	now, limits := netio.Now(), &table.RateLimits{Concurrent: table.Limit{Set: true, N: 2}}
	active := netip.MustParseAddr("::1")
	held := l.enter(active, limits, true, now)
	for i := range maxVisitors + 100 {
		l.leave(l.enter(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), limits, true, now))
	}
	if len(l.visitors) != maxVisitors || l.enter(active, limits, true, now) != nil {
		t.Fatalf("%d clients are remembered, or the active one is not", len(l.visitors))
	}
	l.leave(held)
	if l.sweep(now.Add(time.Minute)); l.visitors != nil {
		t.Fatalf("%d clients outlived their time", len(l.visitors))
	}
}

func TestRateCountersOutliveAnEdit(t *testing.T) {
	limited := func(r *table.Route) {
		r.Policy.RateLimits = &table.RateLimits{Concurrent: table.Limit{Set: true, N: 2}}
	}
	r, p := simple(t, Config{}, limited)
	r.dial().send(get)
	p.accept().expect(get)
	r.apply(to(p.addr, limited, both))
	_ = r.dial().send(get).expectEnd()
	r.wantCause(record.CauseRateLimit)
}
