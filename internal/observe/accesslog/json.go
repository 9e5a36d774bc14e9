package accesslog

import (
	"net/netip"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/zonerouter/zonerouter/internal/observe/record"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// appendJSON writes one exchange as a line. It is written by hand because it
// runs for every request, where an encoder costs several times as much
// (BenchmarkJSON).
func appendJSON(dst []byte, r *record.Record, clock *clock, c *captures) []byte {
	start := began(r)
	dst = clock.append(append(dst, `{"time":"`...), start)
	dst = appendAddr(append(dst, `","client":"`...), r.Conn.Client)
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
	dst = strconv.AppendInt(append(dst, `,"retries":`...), int64(u.Retries), 10)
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
			dst = appendField(append(dst, prefix...), `cookie":"`, cookie)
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
			dst = appendField(appendField(dst, `"`, header.Name), `:"`, value)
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
	return appendThousandths(strconv.AppendUint(append(dst, key...), micros/1000, 10), micros%1000)
}

func appendThousandths(dst []byte, n uint64) []byte {
	return append(dst, '.', byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10))
}

// plain holds the bytes that stand for themselves in a JSON string.
var plain = func() (table [256]bool) {
	for c := ' '; c < 0x7f; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// appendField writes key, which ends with the opening quote, and a value that
// is not empty.
func appendField[T string | []byte](dst []byte, key string, value T) []byte {
	if len(value) == 0 {
		return dst
	}
	dst = append(dst, key...)
	for i := range len(value) {
		if !plain[value[i]] {
			return append(appendEscaped(dst, value), '"')
		}
	}
	return append(append(dst, value...), '"')
}

// appendEscaped writes ASCII only, so that a line is harmless on a terminal too.
func appendEscaped[T string | []byte](dst []byte, value T) []byte {
	unit := func(dst []byte, c rune) []byte { return appendHex(append(dst, `\u`...), uint64(c), 4) }
	for len(value) > 0 {
		var first [utf8.UTFMax]byte
		c, size := utf8.DecodeRune(first[:copy(first[:], value)])
		switch value = value[size:]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', byte(c))
		case c < utf8.RuneSelf && plain[c]:
			dst = append(dst, byte(c))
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
