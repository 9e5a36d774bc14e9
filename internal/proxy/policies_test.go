package proxy

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/filter/allowlist"
	"github.com/zonerouter/zonerouter/internal/filter/connlimit"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/filter/rewrite"
	"github.com/zonerouter/zonerouter/internal/filter/sticky"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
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
	root, bar := &rewrite.Prefix{Parts: []string{"/", ""}, TrimSlash: true}, &rewrite.Prefix{Parts: []string{"/bar", ""}}
	for _, c := range []struct {
		path    string
		rewrite *rewrite.Prefix
		in, out string
	}{
		{"/api", root, "/api", "/"},
		{"/api", root, "/api/queues/%2F/jobs?a=/api", "/queues/%2F/jobs?a=/api"},
		{"/foo/", bar, "/foo/x", "/barx"},
		{"", bar, "/x", "/bar/x"},
		{"/c++(", bar, "/c++(/x", "/bar/x"},
		{"/a", &rewrite.Prefix{Parts: []string{"/fixed"}}, "/a/x?q", "/fixed?q"},
	} {
		c.rewrite.Path = c.path
		r := start(t, Config{}, to(nowhere, at("a", "a.test", c.path), func(r *shape) { r.Policy.Rewrite = c.rewrite }))
		if _, req := r.trace(false, "a.test", c.in); req.Target != c.out {
			t.Errorf("%s under %q became %s, want %s", c.in, c.path, req.Target, c.out)
		}
	}
}

func TestTheStickyCookieIsHiddenFromThePod(t *testing.T) {
	r := start(t, Config{}, to(nowhere, func(r *shape) { r.Policy.Cookie = &sticky.Cookie{Name: "s"} }))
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
	r, p := simple(t, Config{}, func(r *shape) { r.Policy.Cookie = &sticky.Cookie{Name: "s"} })
	client := r.dial().send(get)
	p.accept().expect(get).send("HTTP/1.1 204 No Content|set-cookie: s=app|set-cookie: ss=1||")
	header, _, _ := client.response()
	if got := header["Set-Cookie"]; len(got) != 2 || got[0] != "ss=1" || len(got[1]) != len("s=")+32 {
		t.Fatalf("got %q", got)
	}
}

func set(name string, parts ...headers.ValuePart) headers.Action {
	return headers.Action{Name: name, Value: parts}
}

func fetch(name string, converters ...headers.Converter) headers.ValuePart {
	return headers.ValuePart{Fetch: headers.FetchHeader, Text: name, Converters: converters}
}

func TestActionsChangeNeitherFramingNorLines(t *testing.T) {
	id := func(dst []byte, _ *record.Record) []byte { return append(dst, "a\r\nb: c"...) }
	r, p := simple(t, Config{Filters: []table.Filter{&headers.UniqueID{Name: "id", Append: id}}}, func(r *shape) {
		r.Policy.RequestActions = []headers.Action{
			set("transfer-encoding", headers.ValuePart{Text: "chunked"}),
			{Name: "content-length", Delete: true},
			set("length", fetch("content-length")),
			set("a", headers.ValuePart{Fetch: headers.FetchHeader, Text: "a", Escape: true}),
			set("b", fetch("host", headers.ConvertBase64, headers.ConvertLower), headers.ValuePart{Text: " "}),
		}
	})
	r.dial().send(`PUT / HTTP/1.1|host: a.test|a: 1, "x,]"|content-length: 1||z`)
	p.accept().expect(`PUT / HTTP/1.1|host: a.test|length: 1|a: \"x,\]\"|b: ys50zxn0|id: a%0D%0Ab: c|content-length: 1||z`)
}

func TestEditsThatOverflowTheBufferGive500(t *testing.T) {
	r, p := simple(t, Config{}, func(r *shape) {
		r.Policy.RequestActions = slices.Repeat([]headers.Action{set("a", fetch("a"), fetch("a"), fetch("a"))}, 20)
	})
	r.dial().send("GET / HTTP/1.1|host: a.test|a: 1||").expectStatus(500)
	r.apply(to(p.addr, func(r *shape) { r.Policy.Forwarded = forwarded.Append }))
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
	for status, policy := range map[int]func(status int) annotations.Policy{
		403: func(status int) annotations.Policy {
			return annotations.Policy{Allowlist: &allowlist.List{Status: status}}
		},
		429: func(status int) annotations.Policy {
			return annotations.Policy{RateLimits: &connlimit.Limits{HTTPRate: connlimit.Limit{Set: true}, Status: status}}
		},
	} {
		r, p := simple(t, Config{}, func(r *shape) { r.Policy = policy(0) })
		_ = r.dial().send(get).expectEnd()
		r.apply(to(p.addr, func(r *shape) { r.Policy = policy(status) }))
		r.dial().send(get).expectStatus(status)
		p.expectNoConnection()
	}
}

func TestRateCountersOutliveAnEdit(t *testing.T) {
	limited := func(r *shape) {
		r.Policy.RateLimits = &connlimit.Limits{Concurrent: connlimit.Limit{Set: true, N: 2}}
	}
	r, p := simple(t, Config{}, limited)
	r.dial().send(get)
	p.accept().expect(get)
	r.apply(to(p.addr, limited, both))
	_ = r.dial().send(get).expectEnd()
	r.wantCause(record.CauseRateLimit)
}
