package accesslog

import (
	"math/bits"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// view is what a variable renders. It is passed by value, since a pointer would
// escape through the indirect call and cost an allocation.
type view struct {
	*record.Record
	format *Format
	options
}

type renderer func(dst []byte, v view) []byte

type variable struct {
	render renderer
	kind   kind
}

type kind uint8

const (
	// kindText is encoded and may be quoted; when empty it prints as "-".
	kindText kind = iota
	// kindBare is printed as it is rendered.
	kindBare
)

const (
	layoutMillis = "02/Jan/2006:15:04:05.000"
	layoutZone   = "02/Jan/2006:15:04:05 -0700"
	// maxRequestLine is where HAProxy cuts %r.
	maxRequestLine = 1024
)

var variables = map[string]variable{
	"ci": address(client), "cp": port(client),
	"fi": address(dialled), "fp": port(dialled),
	"bi": address(outgoing), "bp": port(outgoing),
	"si": address(endpoint), "sp": port(endpoint),

	"t": date(accepted, layoutMillis, time.Local), "tr": date(began, layoutMillis, time.Local),
	"T": date(accepted, layoutZone, time.UTC), "Tl": date(accepted, layoutZone, time.Local),
	"trg": date(began, layoutZone, time.UTC), "trl": date(began, layoutZone, time.Local),
	"Ts": padded(0, 4, func(v view) int64 { return accepted(v.Record).Time().Unix() }),
	"ms": padded(3, 2, func(v view) int64 { return accepted(v.Record).Time().UnixMilli() % 1000 }),

	"f":  text(func(r *record.Record) string { return section(r).String() }),
	"ft": {render: appendTransport},
	"b":  {render: appendBackend},
	"s":  text(server),

	"Th": timer(handshake),
	"Ti": timer(func(r *record.Record) time.Duration { return r.Idle }),
	"TR": timer(func(r *record.Record) time.Duration { return ifRead(r, r.HeadTime) }),
	"Tq": timer(func(r *record.Record) time.Duration { return ifRead(r, handshake(r)+r.Idle+r.HeadTime) }),
	"Tw": timer(func(r *record.Record) time.Duration { return ifPicked(r, r.Upstream.Queue) }),
	"Tc": timer(func(r *record.Record) time.Duration { return ifPicked(r, r.Upstream.Connect) }),
	"Tr": timer(func(r *record.Record) time.Duration { return ifPicked(r, r.Upstream.Response) }),
	"Td": timer(transfer),
	"Ta": timer(func(r *record.Record) time.Duration { return r.End.Sub(began(r)) }),
	"Tt": timer(func(r *record.Record) time.Duration { return r.End.Sub(accepted(r)) }),
	"Tu": timer(func(r *record.Record) time.Duration { return r.End.Sub(accepted(r)) - r.Idle }),

	"ST": number(status),
	"B":  number(func(v view) int64 { return v.Out }),
	"U":  number(func(v view) int64 { return v.In }),

	"ts":  {kind: kindBare, render: appendTermination},
	"tsc": {kind: kindBare, render: appendCookieTermination},

	"ac": number(func(v view) int64 { process, _ := v.connections(); return int64(process) }),
	"fc": number(func(v view) int64 { _, section := v.connections(); return int64(section) }),
	"bc": number(func(v view) int64 { return inFlight(v.RouteCounters, v.End) }),
	"sc": number(func(v view) int64 { return inFlight(v.Upstream.Counters, v.End) }),
	"rc": {kind: kindBare, render: appendRetries},
	// A route has one queue, also for the clients that wait for their own pod.
	"sq": number(func(view) int64 { return 0 }),
	"bq": number(func(v view) int64 { return int64(v.Upstream.QueuedBehind) }),

	"CC": capturedCookie(requestSide), "CS": capturedCookie(responseSide),
	"hr": capturedHeaders(requestSide), "hs": capturedHeaders(responseSide),
	"hrl": capturedList(requestSide), "hsl": capturedList(responseSide),

	"r":   request(appendRequestLine),
	"HM":  request(func(dst []byte, v view) []byte { return append(dst, v.Request.Method...) }),
	"HU":  request(func(dst []byte, v view) []byte { return append(appendOrigin(dst, v), v.Target...) }),
	"HP":  request(func(dst []byte, v view) []byte { return append(appendOrigin(dst, v), v.Path()...) }),
	"HPO": request(func(dst []byte, v view) []byte { return append(dst, v.Path()...) }),
	"HV":  request(func(dst []byte, v view) []byte { return append(dst, v.Request.Version.String()...) }),
	"HQ":  {kind: kindBare, render: appendQuery},

	"ID":   text(func(r *record.Record) string { return r.UniqueID }),
	"H":    {render: func(dst []byte, v view) []byte { return append(dst, v.format.env.hostname...) }},
	"pid":  padded(0, 4, func(v view) int64 { return int64(v.format.env.pid) }),
	"rt":   padded(0, 4, func(v view) int64 { return int64(v.format.rendered.Add(1) - 1) }),
	"lc":   padded(0, 4, func(v view) int64 { return int64(v.format.rendered.Add(1) - 1) }),
	"sslv": text(tlsVersion), "sslc": text(tlsCipher),
}

func text(get func(*record.Record) string) variable {
	return variable{render: func(dst []byte, v view) []byte { return append(dst, get(v.Record)...) }}
}

// number is decimal whatever the flags say, as in HAProxy.
func number(get func(view) int64) variable {
	return variable{kind: kindBare, render: func(dst []byte, v view) []byte { return strconv.AppendInt(dst, get(v), 10) }}
}

// padded is a number with the least digits that it has in each base.
func padded(decimal, hex int, get func(view) int64) variable {
	return variable{kind: kindBare, render: func(dst []byte, v view) []byte {
		n := get(v)
		if v.hex {
			return appendHex(dst, uint64(n), hex)
		}
		for digits, limit := 1, int64(10); digits < decimal; digits, limit = digits+1, limit*10 {
			if n < limit {
				dst = append(dst, '0')
			}
		}
		return strconv.AppendInt(dst, n, 10)
	}}
}

func appendHex(dst []byte, n uint64, width int) []byte {
	for digit := max(width, (bits.Len64(n)+3)/4) - 1; digit >= 0; digit-- {
		dst = append(dst, hexDigits[n>>(4*digit)&15])
	}
	return dst
}

func client(r *record.Record) netip.AddrPort   { return r.ClientAddr() }
func dialled(r *record.Record) netip.AddrPort  { return r.Conn.DialledAddr() }
func outgoing(r *record.Record) netip.AddrPort { return r.Upstream.Local }

func endpoint(r *record.Record) netip.AddrPort {
	if r.Upstream.Endpoint == nil {
		return netip.AddrPort{}
	}
	return r.Upstream.Endpoint.Addr
}

func address(get func(*record.Record) netip.AddrPort) variable {
	return variable{render: func(dst []byte, v view) []byte {
		ip := get(v.Record).Addr().Unmap()
		if !v.hex || !ip.IsValid() {
			return ip.AppendTo(dst)
		}
		raw := ip.As16()
		for _, b := range raw[16-ip.BitLen()/8:] {
			dst = appendHex(dst, uint64(b), 2)
		}
		return dst
	}}
}

func port(get func(*record.Record) netip.AddrPort) variable {
	return variable{kind: kindBare, render: func(dst []byte, v view) []byte {
		switch addr := get(v.Record); {
		case !addr.IsValid():
			return append(dst, '-')
		case v.hex:
			return appendHex(dst, uint64(addr.Port()), 4)
		default:
			return strconv.AppendUint(dst, uint64(addr.Port()), 10)
		}
	}}
}

// began is when the first byte of the request came.
func began(r *record.Record) netio.Instant {
	if r.Request == nil {
		return r.Conn.Accepted
	}
	return r.Start.Add(-r.HeadTime)
}

// accepted is when the connection was accepted or, like HAProxy's accept date
// for a later request, when its previous exchange ended.
func accepted(r *record.Record) netio.Instant {
	if r.Request == nil {
		return r.Conn.Accepted
	}
	return began(r).Add(-r.Idle - handshake(r))
}

// handshake counts only for the exchange that followed it.
func handshake(r *record.Record) time.Duration {
	if r.Request != nil && began(r).Add(-r.Idle).Sub(r.Conn.Accepted) > r.Conn.Handshake+time.Millisecond {
		return 0
	}
	return r.Conn.Handshake
}

func date(get func(*record.Record) netio.Instant, layout string, zone *time.Location) variable {
	return variable{kind: kindBare, render: func(dst []byte, v view) []byte {
		return get(v.Record).Time().In(zone).AppendFormat(dst, layout)
	}}
}

func timer(get func(*record.Record) time.Duration) variable {
	return number(func(v view) int64 {
		if d := get(v.Record); d >= 0 {
			return d.Milliseconds()
		}
		return -1
	})
}

// wasRead reports whether the exchange has a request line.
func wasRead(r *record.Record) bool {
	return r.Request != nil && r.Request.Method != "" && r.Target != ""
}

func ifRead(r *record.Record, d time.Duration) time.Duration {
	if !wasRead(r) {
		return record.NotReached
	}
	return d
}

func ifPicked(r *record.Record, d time.Duration) time.Duration {
	switch {
	case r.Request == nil && r.Conn.Secure:
		return 0 // the stock router connects to itself
	case r.Upstream.Endpoint == nil:
		return record.NotReached
	}
	return d
}

func transfer(r *record.Record) time.Duration {
	u := &r.Upstream
	if u.Endpoint == nil || u.Connect < 0 || u.Response < 0 && r.Request != nil {
		return record.NotReached
	}
	return max(0, r.End.Sub(r.Start)-max(u.Queue, 0)-u.Connect-max(u.Response, 0))
}

func status(v view) int64 {
	if v.Status == 0 {
		return -1
	}
	return int64(v.Status)
}

func section(r *record.Record) record.Section {
	if r.Request == nil {
		return r.Conn.Outer()
	}
	return r.Conn.Inner()
}

func (v view) connections() (process, inSection int) {
	if open := v.format.env.open; open != nil {
		return open(section(v.Record))
	}
	return 0, 0
}

func inFlight(c *record.Counters, now netio.Instant) int64 {
	if c == nil {
		return 0
	}
	return int64(c.InFlightAt(now))
}

func appendTransport(dst []byte, v view) []byte {
	dst = append(dst, section(v.Record).String()...)
	if v.Request != nil && v.Conn.Secure {
		dst = append(dst, '~')
	}
	return dst
}

var backendPrefixes = [...]string{
	table.Plain: "be_http:", table.Edge: "be_edge_http:", table.Reencrypt: "be_secure:",
	table.Passthrough: "be_tcp:", table.TCP: "be_tcp:",
}

func appendBackend(dst []byte, v view) []byte {
	switch {
	case v.Cause == record.CauseNoRoute:
		return append(dst, "openshift_default"...)
	case v.Route != nil && v.Cause != record.CauseRedirect:
		dst = append(append(dst, backendPrefixes[v.Route.Termination]...), v.Route.Namespace...)
		if dst = append(dst, ':'); v.Route.Kind != "" {
			dst = append(append(dst, v.Route.Kind...), '/')
		}
		return append(dst, v.Route.Name...)
	case v.Request == nil && v.Conn.Secure:
		return append(dst, v.Conn.Inner().Feeder()...)
	}
	return append(dst, section(v.Record).String()...)
}

func server(r *record.Record) string {
	switch {
	case r.Upstream.Endpoint != nil:
		return r.Upstream.Endpoint.ID
	case r.Request == nil && r.Conn.Secure:
		return r.Conn.Inner().String()
	}
	return "<NOSRV>"
}

func appendRetries(dst []byte, v view) []byte {
	if v.Upstream.Moved {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(v.Upstream.Retries), 10)
}

const badRequest = "<BADREQ>"

// request is a part of the request line.
func request(render renderer) variable {
	return variable{render: func(dst []byte, v view) []byte {
		if !wasRead(v.Record) {
			return append(dst, badRequest...)
		}
		return render(dst, v)
	}}
}

// appendOrigin writes what precedes the path: HAProxy logs HTTP/2 in absolute form.
func appendOrigin(dst []byte, v view) []byte {
	switch {
	case !v.Request.Version.Multiplexed() || v.Host == "":
		return append(dst, v.Request.Origin...)
	case v.Conn.Secure:
		return append(append(dst, "https://"...), v.Host...)
	}
	return append(append(dst, "http://"...), v.Host...)
}

func appendRequestLine(dst []byte, v view) []byte {
	start := len(dst)
	dst = append(append(dst, v.Request.Method...), ' ')
	dst = append(append(appendOrigin(dst, v), v.Target...), ' ')
	dst = append(dst, v.Request.Version.String()...)
	return dst[:min(len(dst), start+maxRequestLine)]
}

var query = request(func(dst []byte, v view) []byte {
	return append(dst, strings.TrimPrefix(v.Target, v.Path())...)
})

// appendQuery prints no "-" for an absent query, so that %HP%HQ is the URI.
func appendQuery(dst []byte, v view) []byte {
	if wasRead(v.Record) && !v.quote && v.Target == v.Path() {
		return dst
	}
	return appendText(dst, query.render, v)
}
