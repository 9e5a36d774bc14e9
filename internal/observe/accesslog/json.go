package accesslog

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"time"
	"unicode/utf16"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// appendJSON writes one exchange as a line. It is written by hand because it
// runs for every request, where an encoder costs several times as much
// (BenchmarkJSON).
func appendJSON(dst []byte, r *record.Record, clock *clock, c *captures) []byte {
	start := began(r)
	dst = clock.append(append(dst, `{"time":"`...), start)
	dst = appendAddr(append(dst, `","client":"`...), r.ClientAddr())
	dst = append(append(dst, `","frontend":"`...), section(r).String()...)
	dst = append(dst, '"')
	if wasRead(r) {
		dst = append(append(dst, `,"protocol":"`...), r.Request.Version.String()...)
		dst = appendField(dst, `","method":"`, r.Request.Method)
		dst = appendField(dst, `,"host":"`, r.Host)
		dst = appendField(dst, `,"path":"`, r.Path()) // a query may hold a token
	} else {
		dst = appendField(dst, `,"host":"`, r.Conn.SNI)
	}
	if r.Status != 0 {
		dst = strconv.AppendInt(append(dst, `,"status":`...), int64(r.Status), 10)
	}
	dst = strconv.AppendInt(append(dst, `,"bytes_in":`...), r.In, 10)
	dst = strconv.AppendInt(append(dst, `,"bytes_out":`...), r.Out, 10)
	dst = appendMillis(dst, `,"duration_ms":`, max(0, r.End.Sub(start)))
	if r.Route != nil {
		dst = appendField(dst, `,"namespace":"`, r.Route.Namespace)
		dst = appendField(dst, `,"route":"`, r.Route.Name)
		dst = appendField(dst, `,"kind":"`, r.Route.Kind)
	}
	if r.Upstream.Endpoint != nil {
		dst = appendUpstream(dst, &r.Upstream)
	}
	if r.Cause != record.CauseNone {
		dst = appendField(dst, `,"cause":"`, r.Cause.String())
		if r.Err != nil {
			dst = appendField(dst, `,"error":"`, r.Err.Error())
		}
	}
	dst = appendField(dst, `,"id":"`, r.UniqueID)
	if r.Trace != nil {
		if dst = appendField(dst, `,"trace_id":"`, r.Trace.Text()); r.Trace.Sampled() {
			dst = append(dst, `,"trace_sampled":true`...)
		}
	}
	if len(r.Notes) > 0 {
		dst = appendCaptures(dst, r, c)
	}
	return append(dst, "}\n"...)
}

func appendUpstream(dst []byte, u *record.Upstream) []byte {
	dst = appendField(dst, `,"service":"`, u.Service)
	dst = appendField(dst, `,"pod":"`, u.Endpoint.Pod)
	dst = append(appendAddr(append(dst, `,"endpoint":"`...), u.Endpoint.Addr), '"')
	dst = appendField(dst, `,"zone":"`, u.Endpoint.Zone)
	if u.Crossing != record.CrossingNone && u.Crossing != record.CrossingUnknown {
		dst = appendField(dst, `,"crossing":"`, u.Crossing.String())
	}
	if u.Retries == 0 {
		dst = append(dst, `,"retries":0`...)
	} else {
		dst = strconv.AppendInt(append(dst, `,"retries":`...), int64(u.Retries), 10)
	}
	if u.Replayed {
		dst = append(dst, `,"replayed":true`...)
	}
	if u.Queue > 0 {
		dst = appendMillis(dst, `,"queue_ms":`, u.Queue)
	}
	if u.Connect > 0 {
		dst = appendMillis(dst, `,"connect_ms":`, u.Connect)
	}
	if u.Response > 0 {
		dst = appendMillis(dst, `,"response_ms":`, u.Response)
	}
	return dst
}

func appendCaptures(dst []byte, r *record.Record, c *captures) []byte {
	for s, prefix := range [...]string{requestSide: `,"request_`, responseSide: `,"response_`} {
		if cookie := c.value(r, side(s), cookieSlot); len(cookie) > 0 {
			dst = appendField(append(dst, prefix...), `cookie":"`, message.Borrow(cookie))
		}
		found := false
		for i, header := range c.headers[s] {
			value := c.value(r, side(s), i)
			switch {
			case len(value) == 0:
				continue
			case found:
				dst = append(dst, ',')
			default:
				dst, found = append(append(dst, prefix...), `headers":{`...), true
			}
			dst = appendField(appendField(dst, `"`, header.Name), `:"`, message.Borrow(value))
		}
		if found {
			dst = append(dst, '}')
		}
	}
	return dst
}

// appendAddr leaves out an IPv6 zone, whose name might need escaping.
func appendAddr(dst []byte, addr netip.AddrPort) []byte {
	if !addr.Addr().Is4() {
		addr = netip.AddrPortFrom(addr.Addr().Unmap().WithZone(""), addr.Port())
	}
	return addr.AppendTo(dst)
}

func appendMillis(dst []byte, key string, d time.Duration) []byte {
	micros := uint64(d) / 1000
	if dst = append(dst, key...); micros < 10_000 {
		return appendThousandths(append(dst, byte('0'+micros/1000)), micros%1000)
	}
	return appendThousandths(strconv.AppendUint(dst, micros/1000, 10), micros%1000)
}

func appendThousandths(dst []byte, n uint64) []byte {
	return append(dst, '.', byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10))
}

// appendField writes key, which ends with the opening quote, and a value that
// is not empty.
func appendField(dst []byte, key, value string) []byte {
	if value == "" {
		return dst
	}
	if dst = append(dst, key...); !allPlain(value) {
		return append(appendEscaped(dst, value), '"')
	}
	return append(append(dst, value...), '"')
}

// isPlain reports whether c is ASCII that stands for itself in a JSON string.
func isPlain(c rune) bool { return c >= ' ' && c <= '~' && c != '"' && c != '\\' }

// allPlain looks at eight bytes at a time. Byte by byte, this was a quarter of
// the cost of formatting a line.
func allPlain(s string) bool {
	if len(s) < 8 {
		for i := range len(s) {
			if !isPlain(rune(s[i])) {
				return false
			}
		}
		return true
	}
	found := notPlain(s[len(s)-8:])
	for ; len(s) > 8; s = s[8:] {
		found |= notPlain(s)
	}
	return found == 0
}

// notPlain is zero if the first eight bytes are plain. Each term sets the top
// bit of a byte that is too high, too low, a quote or a backslash. A carry into
// the next byte happens only where one has been found anyway.
func notPlain(s string) uint64 {
	const each = 0x0101010101010101
	x := binary.LittleEndian.Uint64([]byte(s[:8]))
	return (x | (x + each) | (x - each*' ') | (x ^ each*'"' - each) | (x ^ each*'\\' - each)) & (each * 0x80)
}

// appendEscaped writes ASCII only, so that a line is harmless on a terminal too.
func appendEscaped(dst []byte, value string) []byte {
	unit := func(dst []byte, c rune) []byte { return appendHex(append(dst, `\u`...), uint64(c), 4) }
	for _, c := range value {
		switch {
		case isPlain(c):
			dst = append(dst, byte(c))
		case c == '"' || c == '\\':
			dst = append(dst, '\\', byte(c))
		case c > 0xffff:
			high, low := utf16.EncodeRune(c)
			dst = unit(unit(dst, high), low)
		default:
			dst = unit(dst, c)
		}
	}
	return dst
}

// clock writes RFC 3339 times, and reads the wall clock only once a second.
type clock struct {
	second netio.Instant // when the second in text began
	text   [len("2006-01-02T15:04:05")]byte
}

func (c *clock) append(dst []byte, at netio.Instant) []byte {
	since := at.Sub(c.second)
	if since < 0 || since >= time.Second || c.text[0] == 0 {
		wall := at.Time().UTC()
		since = time.Duration(wall.Nanosecond())
		c.second = at.Add(-since)
		copy(c.text[:], wall.AppendFormat(dst, "2006-01-02T15:04:05")[len(dst):])
	}
	return append(appendThousandths(append(dst, c.text[:]...), uint64(since/time.Millisecond)), 'Z')
}
