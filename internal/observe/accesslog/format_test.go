package accesslog

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var capturing = Config{
	RequestHeaders: []Capture{{"Host", 4}, {"X-Note", 64}}, ResponseHeaders: []Capture{{"Content-Length", 9}},
	Cookie: Capture{"session", 12},
}

// exchange is a request that went well, the first of its connection.
func exchange() *record.Record {
	const ms = time.Millisecond
	accepted := netio.Now()
	return &record.Record{
		Conn: &record.Connection{
			Frontend: record.FrontendHTTPS, Secure: true, SNI: "shop.test", Accepted: accepted, Handshake: 7 * ms,
			Client: netip.MustParseAddrPort("10.0.0.1:50000"), Dialled: netip.MustParseAddrPort("10.128.2.7:443"),
		},
		Route: &table.Route{ID: table.ID{Namespace: "shop", Name: "web"}, Termination: table.Edge},
		Request: &message.Request{Method: "GET", Head: message.Head{Fields: message.Fields{
			{Name: "x-note", Value: "first"}, {Name: "x-note", Value: "One, Two"}, {Name: "cookie", Value: "a=b; session=0123456789"},
		}}},
		Host: "shop.test", Target: "/cart?token=sesame",
		Idle: 20 * ms, Start: accepted.Add(28 * ms), End: accepted.Add(128 * ms),
		Usage:  message.Usage{In: 78, Out: 1234, HeadTime: ms},
		Status: 200, Phase: record.PhaseDone, Cookie: [2]byte{'N', 'I'},
		Upstream: record.Upstream{
			Endpoint: &table.Endpoint{ID: "pod:web-1:web:http:10.1.1.1:8080", Pod: "web-1", Zone: "a", Addr: netip.MustParseAddrPort("10.1.1.1:8080")},
			Service:  "web", Queue: 2 * ms, Connect: 3 * ms, Response: 40 * ms,
		},
	}
}

func capture(c *captures, r *record.Record) {
	c.request(r)
	c.response(r, &message.Response{Head: message.Head{Length: 1000, Fields: message.Fields{
		{Name: "set-cookie", Value: "a=b; session=attribute"}, {Name: "set-cookie", Value: "session=new; path=/"},
	}}})
}

func TestFormat(t *testing.T) {
	unpicked := record.Upstream{Queue: record.NotReached, Connect: record.NotReached, Response: record.NotReached}
	for _, c := range []struct {
		name, format, want string
		edit               func(*record.Record)
	}{
		{"stock", strings.Replace(httpLayout, "[%tr] ", "", 1), `10.0.0.1:50000 fe_sni~ be_edge_http:shop:web/pod:web-1:web:http:10.1.1.1:8080 ` +
			`1/2/3/40/101 200 1234 session=0123 session=new --NI 0/0/0/0/0 0/0 {shop|One, Two} {1000} "GET /cart?token=sesame HTTP/1.1"`, nil},
		{"timers", "%Th %Ti %Tq %Td %Tt %Tu", "7 20 28 55 128 108", nil},
		{"a later request has no handshake", "%Th %Tt", "0 121", func(r *record.Record) { r.Conn.Accepted -= netio.Instant(time.Second) }},
		{"HTTP/2", "%r", "GET https://shop.test/cart?token=sesame HTTP/2.0", func(r *record.Record) { r.Request.Version = message.HTTP2 }},
		{"relayed", "%ft %b %Tw/%Tc/%Tt %ts", "public_ssl be_tcp:shop:web 2/3/128 cD", func(r *record.Record) {
			r.Request, r.Conn.Secure, r.Route.Termination, r.Cause = nil, false, table.Passthrough, record.CauseTunnelTimeout
		}},
		{"redirected", "%b/%s %Tw/%Tc/%Tr %ts", "public/<NOSRV> -1/-1/-1 LR", func(r *record.Record) {
			r.Conn, r.Cause, r.Upstream = new(record.Connection), record.CauseRedirect, unpicked
		}},
		{"unreadable", "%TR %ts %hr %{+Q}r", `-1 PR "<BADREQ>"`, func(r *record.Record) {
			r.Request, r.Target, r.Cause, r.Phase = new(message.Request), "", record.CauseBadRequest, record.PhaseRequest
		}},
		{"moved, then timed out", "%ts %rc %ST", "sH +2 -1", func(r *record.Record) {
			r.Cause, r.Phase, r.Upstream.Retries, r.Upstream.Moved, r.Status = record.CausePodTimeout, record.PhaseResponse, 2, true, 0
		}},
		{"a dial timed out", "%ts", "sC", func(r *record.Record) { r.Cause, r.Err = record.CauseConnectFailed, os.ErrDeadlineExceeded }},
		{"IPv6", "%ci %{+X}ci", "2001:db8::1 20010DB8000000000000000000000001", func(r *record.Record) {
			r.Conn.Client = netip.MustParseAddrPort("[2001:db8::1]:1")
		}},
		{"fetches", "%[ssl_fc_sni,upper] %[capture.res.hdr(0)] %[capture.req.hdr(2)] %[req.hdr(X-Note),lower,base64] %[req.fhdr(x-note)] %[query,hex]",
			"SHOP.TEST 1000 - dHdv One, Two 61", func(r *record.Record) { r.Target = "/?a" }},
		{"blanks", "  a\\ b \n\t %ID%% ", "a b -%", nil},
		{"text stays text", "%{+Q}[ssl_fc_sni]", `"a#22#0A#23#C3#A9"`, func(r *record.Record) { r.Conn.SNI = "a\"\n#é" }},
		{"a long request line", "%r", "GET /" + strings.Repeat("x", 1019), func(r *record.Record) { r.Target = "/" + strings.Repeat("x", 2000) }},
	} {
		f, warnings, err := compile(c.format, newEnvironment(&capturing))
		r := exchange()
		if capture(&f.env.captures, r); c.edit != nil {
			c.edit(r)
		}
		if got := string(f.Append([]byte("kept "), r)); got != "kept "+c.want || warnings != nil || err != nil {
			t.Errorf("%s: %v %v\n got %s\nwant kept %s", c.name, warnings, err, got, c.want)
		}
	}
}

func TestUniqueID(t *testing.T) {
	for format, want := range map[string]string{
		"%{+X}o %ci:%cp_%fi:%fp_%Ts_%rt:%pid": fmt.Sprintf(`^0A000001:C350_0A800207:01BB_[0-9A-F]{8}_000[01]:%04X$`, os.Getpid()),
		"%[uuid()]":                           `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`,
	} {
		f, warnings := Compile(format)
		r := exchange()
		first, second := f.Append(nil, r), f.Append(nil, r)
		if !regexp.MustCompile(want).Match(first) || bytes.Equal(first, second) || warnings != nil {
			t.Errorf("%s gives %s and %s; %v", format, first, second, warnings)
		}
	}
}

func TestTimes(t *testing.T) {
	f, _ := Compile("%T")
	r := exchange()
	got, err := time.Parse(layoutZone, string(f.Append(nil, r)))
	if err != nil || r.Conn.Accepted.Time().Sub(got).Abs() > 2*time.Second {
		t.Errorf("%v, %v", got, err)
	}
}

func TestBadFormats(t *testing.T) {
	for _, c := range []struct{ format, want, warning string }{
		{"%ST %nope %ST", "200 - 200", `"%nope" prints as "-"`},
		{"%[lua.x] %ST", "- 200", `the fetch "lua.x"`},
		{"%[src,ipmask(24)]", "-", `the converter "ipmask"`},
		{"%[capture.req.hdr(-1)]", "-", "not the number of a capture"},
		{"%{+json}ST", "200", `the flag "+json"`},
		{"%ST %[src", "200", `at byte 5: "%[" is not closed`},
		{"%ST 100%", "200 100", "names no variable"},
	} {
		f, warnings := Compile(c.format)
		if got := string(f.Append(nil, exchange())); got != c.want || len(warnings) != 1 || !strings.Contains(warnings[0], c.warning) {
			t.Errorf("%s gives %q with %q", c.format, got, warnings)
		}
	}
}

func TestEveryCauseHasTerminationLetters(t *testing.T) {
	for cause := range record.Causes {
		if terminations[cause] == "" {
			t.Errorf("%s has none", cause)
		}
	}
}

func TestCipherNamesAreOpenSSLs(t *testing.T) {
	for id, want := range map[uint16]string{
		tls.TLS_AES_128_GCM_SHA256:                      "TLS_AES_128_GCM_SHA256",
		tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384:     "ECDHE-ECDSA-AES256-GCM-SHA384",
		tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256: "ECDHE-RSA-CHACHA20-POLY1305",
		tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA:          "ECDHE-RSA-AES128-SHA",
		tls.TLS_RSA_WITH_AES_128_CBC_SHA256:             "AES128-SHA256",
		tls.TLS_RSA_WITH_3DES_EDE_CBC_SHA:               "DES-CBC3-SHA",
	} {
		if got := cipherNames[id]; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// Whatever the format and the client's text, the result is one line.
func FuzzFormat(f *testing.F) {
	var everything strings.Builder
	for name := range variables {
		fmt.Fprintf(&everything, "%%%s ", name)
	}
	for name := range fetches {
		fmt.Fprintf(&everything, "%%[%s,json] ", name)
	}
	for _, format := range []string{httpLayout, everything.String(), "%{+Q,+E,+X}o " + everything.String(), "%{", "%[hdr(a),", "%[a(]"} {
		f.Add(format, "a\r\n\"\x00\xff|")
	}
	env := newEnvironment(&capturing)
	f.Fuzz(func(t *testing.T, format, text string) {
		compiled, _, _ := compile(format, env)
		full := exchange()
		full.Target, full.Host, full.Conn.SNI, full.Route.Name, full.UniqueID = text, text, text, text, text
		full.Request.Fields = message.Fields{{Name: "x-note", Value: text}, {Name: "cookie", Value: "session" + text}}
		capture(&env.captures, full)
		for _, r := range []*record.Record{full, {Conn: new(record.Connection)}} {
			line := compiled.Append(nil, r)
			if !message.IsFieldValue(string(line)) || bytes.ContainsRune(line, '\t') {
				t.Fatalf("%q", line)
			}
		}
	})
}
