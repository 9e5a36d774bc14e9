//go:build e2e

package framing

import (
	"fmt"
	"regexp"
	"strings"
)

// verdict is how the router's outcome must relate to HAProxy's.
type verdict struct {
	allows func(theirs, ours string) bool
	// row is from docs/compatibility.md, where a difference is listed with its reason.
	row string
}

var (
	same       = verdict{allows: func(theirs, ours string) bool { return ours != refused && ours == theirs }}
	bothRefuse = verdict{allows: func(theirs, ours string) bool { return ours == refused && ours == theirs }}
	neverWorse = verdict{allows: func(theirs, ours string) bool { return theirs == refused || ours == theirs }}
)

// weRefuse is for a message that some version of HAProxy serves.
func weRefuse(row string) verdict {
	return verdict{func(_, ours string) bool { return ours == refused }, row}
}

// weServe is for a message that some version of HAProxy refuses.
func weServe(row string) verdict {
	return verdict{func(theirs, ours string) bool { return ours != refused && neverWorse.allows(theirs, ours) }, row}
}

// weDrop is for a message that arrives without some text, which HAProxy may pass on.
func weDrop(text, row string) verdict {
	return verdict{func(_, ours string) bool { return ours != refused && !strings.Contains(ours, text) }, row}
}

type scope int

const (
	request1 scope = 1 << iota
	request2
	response1
	response2
	// mixes marks a quirk that undoes no other.
	mixes
	// onlyHTTP1 needs that version at both ends.
	onlyHTTP1

	requests  = request1 | request2
	responses = response1 | response2
	version1  = request1 | response1
	version2  = request2 | response2
	all       = version1 | version2
)

// quirk is one way in which a message departs from the tidiest form.
type quirk struct {
	name    string
	where   scope
	verdict verdict
	apply   func(*draft)
}

func (q quirk) suits(p pairing) bool {
	kind := request1
	if p.response {
		kind = response1
	}
	if p.sendsHTTP2() {
		kind <<= 1
	}
	return q.where&kind != 0 && (q.where&onlyHTTP1 == 0 || !p.clientH2 && !p.podH2)
}

// adds returns the quirk of a field with one of these values.
func adds(name string, values ...string) func(*draft) {
	return func(d *draft) { d.add(name, d.pick(values...)) }
}

// sizedAs returns the quirk of a Content-Length in one of these formats.
func sizedAs(formats ...string) func(*draft) {
	return func(d *draft) { d.withBody(sized); d.length = d.pick(formats...) }
}

// inChunks returns a quirk of a chunked body.
func inChunks(apply func(*draft)) func(*draft) {
	return func(d *draft) { d.withBody(chunked); apply(d) }
}

func chunkLines(formats ...string) func(*draft) {
	return inChunks(func(d *draft) { d.chunkLine = d.pick(formats...) })
}

func trailer(name string, values ...string) func(*draft) {
	return inChunks(func(d *draft) { d.trailers = append(d.trailers, field{name, d.pick(values...)}) })
}

func manyLines(n int) func(*draft) {
	return func(d *draft) {
		for i := range n {
			d.add(fmt.Sprint("n", i), "1")
		}
	}
}

func offers(protocols ...string) func(*draft) {
	return func(d *draft) {
		d.withoutBody()
		d.method = "GET"
		d.add("connection", "Upgrade")
		d.add("upgrade", d.pick(protocols...))
	}
}

// switches returns the quirk of a 101 with these lines, to a request for an upgrade.
func switches(lines ...string) func(*draft) {
	return func(d *draft) {
		d.withoutBody()
		d.method, d.status, d.lines, d.hangUp = "GET", "101", d.pick(lines...), true
		d.asks = []field{{"connection", "Upgrade"}, {"upgrade", "chat"}}
	}
}

func absolute(origins ...string) func(*draft) {
	return func(d *draft) { d.target = fmt.Sprintf(d.pick(origins...), d.host) + d.target }
}

const controls = "\x01\x02\x07\x08\x0b\x0c\x0e\x1b\x1f\x7f"

var quirks = []quirk{
	{"none", all, same, func(*draft) {}},

	// Start lines
	{"empty lines first", version1 | mixes, same, func(d *draft) { d.before = d.pick("\r\n", "\n", "\r\n\r\n\r\n") }},
	{"runs of blanks", version1 | mixes, same, func(d *draft) { d.gap = d.text(" \t", 3) }},
	{"a later version", version1, same, func(d *draft) { d.version = d.pick("HTTP/1.2", "HTTP/2.0", "HTTP/3.0") }},
	{"an earlier version", version1, same, func(d *draft) { d.withBody(sized); d.version = d.pick("HTTP/1.0", "HTTP/0.9") }},
	{"no version", version1, bothRefuse, func(d *draft) { d.version = d.pick("HTTP/2", "http/1.1", "HTTP/1.10", "ICY") }},
	{"another protocol", version1, weRefuse("`RTSP/1.0`"), func(d *draft) { d.version = "RTSP/1.0" }},
	{"a blank first", version1, bothRefuse, func(d *draft) { d.before = " " }},
	{"an unusual method", requests, same, func(d *draft) { d.method = d.pick("PURGE", "get", "M-SEARCH", "a.b_c!", "TRACE") }},
	{"a method that is no token", requests, bothRefuse, func(d *draft) { d.method = d.pick("G@T", "GET /a", "G\xe9T") }},
	{"punctuation in a target", requests | mixes, same, func(d *draft) { d.target += d.text(punctuation, 8) }},
	{"dots and slashes in a target", requests | mixes, same, func(d *draft) { d.target = d.pick("/", "/..", "/.", "/%2F", "/%00") + d.target }},
	{"a target beyond ASCII", requests, weServe("beyond ASCII"), func(d *draft) { d.target += d.pick("é", "\xff") }},
	{"a blank or control byte in a target", requests, bothRefuse, func(d *draft) { d.target += d.text("\x01\x0b\x1f \t\x00", 1) + "a" }},
	{"DEL in a target", requests, weRefuse("DEL"), func(d *draft) { d.target += "\x7f" }},
	{"a fragment", requests, bothRefuse, func(d *draft) { d.target += "#a" }},
	{"a long target", requests, same, func(d *draft) { d.target += strings.Repeat("a", 16000) }},
	{"a target without a slash", requests, bothRefuse, func(d *draft) { d.target = d.pick("a", "?a", "a/b") }},
	{"OPTIONS for the server", requests, same, func(d *draft) { d.method, d.target = "OPTIONS", "*" }},
	{"another method for the server", requests, weRefuse("The target `*`"), func(d *draft) { d.method, d.target = d.pick("GET", "PURGE"), "*" }},
	{"an absolute target", request1, same, absolute("http://%s", "https://%s", "HTTP://%s", "ws://%s", "ftp://%s")},
	{"an absolute target with the default port", request1, same, absolute("http://%s:80", "https://%s:443")},
	{"an absolute target without a path", request1, weServe("without a path"), func(d *draft) { d.target = "http://" + d.host + d.pick("", "?a") }},
	{"an absolute target for OPTIONS", request1, same, func(d *draft) { d.method, d.target = "OPTIONS", "http://"+d.host }},
	{"an absolute target without Host", request1, weServe("without `Host`"), func(d *draft) { absolute("http://%s")(d); d.host = "" }},
	{"an absolute target for another host", request1, bothRefuse, absolute("http://other.%s", "http://%s:81")},
	{"a user in the target", request1, weRefuse("`user@`"), absolute("http://me@%s", "http://me:secret@%s")},
	{"another scheme", request2, same, func(d *draft) { d.scheme = d.pick("https", "HTTP") }},
	{"an unusual reason", response1 | mixes, same, func(d *draft) { d.reason = d.pick("", " ", "\t a ", " très bien", " a\x01b") }},
	{"an unusual status", responses, same, func(d *draft) { d.status = d.pick("299", "600", "999", "205") }},
	{"a status that is not three digits", responses, weRefuse("A status"), func(d *draft) { d.status, d.hangUp = d.pick("2000", "20x", "-20"), true }},
	{"interim responses", responses | mixes, same, func(d *draft) { d.interim = []string{d.pick("102", "103", "199"), "103"} }},

	// Hosts
	{"a host in capitals", requests, same, func(d *draft) { d.host = strings.ToUpper(d.host) }},
	{"a host with a port or a dot", requests, same, func(d *draft) { d.host += d.pick(":8080", ".", ".:81") }},
	{"a host with the default port", requests, same, func(d *draft) { d.host += ":80" }},
	{"no host", requests, bothRefuse, func(d *draft) { d.host = "" }},
	{"the host twice", requests, same, func(d *draft) { d.add("host", strings.ToUpper(d.host)) }},
	{"host in place of :authority", request2, same, func(d *draft) { d.add("host", d.host); d.host = "" }},
	{"host with another port than :authority", request2, same, func(d *draft) { d.add("host", d.host+":8443") }},
	{"two hosts", requests, weRefuse("a `host` beside `:authority`"), adds("host", "other.test")},
	{"a list of hosts", requests, weRefuse("A `Host` may hold"), func(d *draft) { d.host = "other.test," + d.host }},

	// Fields
	{"bare LF in a head", version1 | mixes, same, func(d *draft) { d.eol = "\n" }},
	{"blanks after a colon", version1 | mixes, same, func(d *draft) { d.colon = d.pick(":", ":\t", ":   ") }},
	{"a blank before a colon", version1, bothRefuse, func(d *draft) { d.lines = d.pick("X-A : 1\r\n", "X-A\t: 1\r\n") }},
	{"a folded line", version1 | mixes, same, func(d *draft) { d.lines = d.pick("X-F: a\r\n b\r\n", "X-F:\r\n\tb\r\n", "X-F: a\n \n b\n") }},
	{"a line without a name or colon", version1, bothRefuse, func(d *draft) { d.lines = d.pick(": a\r\n", "X-A\r\n") }},
	{"capitals in a name", version1 | mixes, same, adds("X-Mixed-CASE", "1")},
	{"capitals in a name of HTTP/2", version2, bothRefuse, adds("X-Mixed-CASE", "1")},
	{"punctuation in a name", all | mixes, same, func(d *draft) { d.add("x"+d.text("!#$%&'*+-.^_`|~", 4), "1") }},
	{"a name that is no token", all, bothRefuse, func(d *draft) { d.add("x"+d.text("\"(),/;<=>?@[\\]{} \xe9\x01", 1)+"y", "1") }},
	{"an empty value", all | mixes, same, adds("x-empty", "")},
	{"blanks around a value", all, same, adds("x-blank", "Bearer ", " a", "\ta\t", " ")},
	{"a value beyond ASCII", all | mixes, same, adds("x-text", "café", "caf\xe9", "\xff\x80")},
	{"control bytes in a value", all | mixes, same, func(d *draft) { d.add("x-control", d.text(controls, 9)) }},
	{"NUL in a value", all, weRefuse("NUL"), adds("x-nul", "a\x00b")},
	{"CR in a value", all, bothRefuse, adds("x-cr", "a\rb")},
	{"a folded line that frames", version1, same, func(d *draft) { d.colon = ":\r\n " }},
	{"a blank before the first line", version1, bothRefuse, func(d *draft) { d.eol = "\r\n "; d.hangUp = true }},
	{"a head near the limit", all, same, adds("x-long", strings.Repeat("a", 24000))},
	{"a head over the limit", version1, neverWorse, adds("x-long", strings.Repeat("a", 25000))},
	{"Expect", requests | mixes, same, adds("expect", "100-continue", "other")},
	{"a long value", all, same, adds("x-long", strings.Repeat("a", 20000))},
	{"cookies on several lines", request1 | mixes, same, func(d *draft) { d.add("cookie", "a=1"); d.add("cookie", "b=2; c") }},
	{"cookie crumbs", request2 | mixes, same, func(d *draft) { d.add("cookie", "a=1"); d.add("cookie", "b=2; c") }},
	{"Set-Cookie lines", responses | mixes, same, func(d *draft) { d.add("set-cookie", "a=1, b"); d.add("set-cookie", "a=2") }},
	{"80 lines", all, same, manyLines(80)},
	{"1,000 lines", all, weServe("header lines"), manyLines(1000)},

	// Fields about one connection
	{"Connection options", version1, same, adds("connection", "keep-alive", "Close", "close, keep-alive", "", ", ,")},
	{"a field that Connection names", version1, weDrop("x-hop", "that `Connection` names"), func(d *draft) { d.add("connection", "X-Hop"); d.add("x-hop", "1") }},
	{"Keep-Alive", version1, weDrop("timeout=5", "`Keep-Alive`"), adds("keep-alive", "timeout=5")},
	{"Proxy-Connection", version1, weDrop("proxy-connection", "`Proxy-Connection`"), adds("proxy-connection", "keep-alive")},
	{"those fields in HTTP/2", version2, bothRefuse, func(d *draft) { d.add(d.pick("connection", "keep-alive", "upgrade", "transfer-encoding"), "a") }},
	{"TE for trailers", requests | mixes, same, adds("te", "trailers")},
	{"TE for a coding", request1 | responses, weDrop("deflate", "`TE`"), adds("te", "deflate", "trailers, deflate")},
	{"TE for a coding in HTTP/2", request2, bothRefuse, adds("te", "deflate")},
	{"an upgrade", request1 | onlyHTTP1, same, offers("SPDY/3.1", "tcp", "a, b")},
	{"an upgrade to HTTP/2", request1 | onlyHTTP1, weDrop(`"h2`, "`h2c`"), offers("h2c", "h2", "h2c, chat")},
	{"an upgrade in HTTP/1.0", request1 | onlyHTTP1, weDrop("upgrade", "An HTTP/1.0 request may"), func(d *draft) { offers("chat")(d); d.version = "HTTP/1.0" }},
	{"Upgrade where nothing switches", version1, weDrop("upgrade", "`Upgrade`"), adds("upgrade", "chat")},
	{"a switch", response1 | onlyHTTP1, same, switches("Connection: upgrade\r\nUpgrade: CHAT\r\n", "Connection: upgrade\r\nUpgrade: talk\r\n")},
	{"a switch with a length", response1 | onlyHTTP1, same, switches("Connection: upgrade\r\nUpgrade: chat\r\nContent-Length: 0\r\n")},
	{"a switch without Connection", response1 | onlyHTTP1, weServe("A 101"), switches("Upgrade: chat\r\n")},
	{"a switch to HTTP/2", response1 | onlyHTTP1, weRefuse("`h2c`"), switches("Connection: upgrade\r\nUpgrade: h2c\r\n")},
	{"a switch unasked", response1, bothRefuse, func(d *draft) { switches("Connection: upgrade\r\nUpgrade: chat\r\n")(d); d.asks = nil }},

	// Lengths
	{"a length with zeros first", all, same, sizedAs("0%d", "%030d")},
	{"a length repeated", all, same, sizedAs("%d, %[1]d", "%d,%[1]d,%[1]d")},
	{"a length on two lines", all, same, func(d *draft) { d.withBody(sized); d.add("content-length", d.declaredLength()) }},
	{"blanks around a length", all, same, sizedAs(" %d", "%d\t")},
	{"a length that is no number", all, bothRefuse, sizedAs("+%d", "-%d", "0x%x", "%d.0", "%d,", "%d 1", "%d, 1000", "99999999999999999999%d", "%d\x0b")},
	{"a length beyond the body", requests | response1, weRefuse("shorter than its length"), func(d *draft) { sizedAs("%d0")(d); d.hangUp = true }},
	{"a body on GET", requests, same, func(d *draft) { d.withBody(sized); d.method = d.pick("GET", "DELETE", "HEAD") }},
	{"a body on GET in HTTP/1.0", request1, weServe("HTTP/1.0 GET"), func(d *draft) { d.withBody(sized); d.method, d.version = "GET", "HTTP/1.0" }},
	{"POST without a length", requests, same, func(d *draft) { d.withoutBody(); d.method = "POST" }},
	{"an empty body", all, same, func(d *draft) { d.withBody(sized + framing(d.random.IntN(2))); d.body = "" }},
	{"a body until the close", response1, same, func(d *draft) { d.framing, d.version, d.hangUp = untilClose, d.pick("HTTP/1.0", "HTTP/1.1"), true }},
	{"a line break after the body", version1, same, func(d *draft) { d.after = "\r\n" }},
	{"a length where no body can be", responses, same, func(d *draft) { d.withoutBody(); d.status = d.pick("204", "304"); d.add("content-length", "5") }},
	{"a length for HEAD", responses, same, func(d *draft) { d.withoutBody(); d.method = "HEAD"; d.add("content-length", "5") }},
	{"a body where none can be", response1, same, func(d *draft) { d.status = d.pick("204", "304") }},
	{"chunks where none can be", response1, same, func(d *draft) {
		d.withoutBody()
		d.status = d.pick("204", "304")
		d.add("transfer-encoding", "chunked")
	}},
	{"a body where none can be in HTTP/2", response2, neverWorse, func(d *draft) { d.status = d.pick("204", "304") }},
	{"a body for HEAD", responses, same, func(d *draft) { d.method = "HEAD" }},

	// Chunks
	{"chunked in capitals", version1 | mixes, same, func(d *draft) { d.coding = d.pick("Chunked", "CHUNKED ") }},
	{"chunks in HTTP/1.0", version1, same, inChunks(func(d *draft) { d.version = "HTTP/1.0" })},
	{"chunks and a length", version1, same, inChunks(adds("content-length", "3", "0"))},
	{"another coding", version1, bothRefuse, inChunks(func(d *draft) {
		d.coding, d.hangUp = d.pick("gzip, chunked", "chunked, gzip", "identity", "chunked, chunked", "xchunked", "\x0bchunked"), true
	})},
	{"an empty coding", version1, weRefuse("empty element"), inChunks(func(d *draft) { d.coding, d.hangUp = d.pick("", "chunked,", ",chunked"), true })},
	{"untidy chunk sizes", version1 | mixes, same, func(d *draft) { d.chunkLine = d.pick("%X\r\n", "%020x\r\n", "%x \t\r\n") }},
	{"chunk extensions", version1, same, chunkLines("%x;a\r\n", "%x ; a=b;c\r\n", "%x;a=\"b\\\";\"\r\n", "%x;\r\n", "%x;"+strings.Repeat("a", 5000)+"\r\n")},
	{"a chunk extension left open", version1, weRefuse("unclosed quote"), chunkLines("%x;a=\"b\r\n", "%x;a\x00\r\n")},
	{"a chunk size that is no number", version1, bothRefuse, chunkLines("+%x\r\n", " %x\r\n", "%xg\r\n", "%x 1\r\n", "f%016x\r\n")},
	{"bare LF after a chunk size", version1, weRefuse("bare LF"), chunkLines("%x\n")},
	{"bare LF after a chunk", version1, weRefuse("bare LF"), inChunks(func(d *draft) { d.chunkEnd = "\n" })},
	{"bare LF in a request's trailers", request1, weRefuse("bare LF"), inChunks(func(d *draft) { d.trailerEOL = "\n" })},
	{"bare LF in a response's trailers", response1, same, inChunks(func(d *draft) { d.trailerEOL = "\n" })},
	{"trailers", all, same, trailer("x-sum", "1", "", "caf\xe9", "a\x01b")},
	{"trailers after a length", version2, neverWorse, func(d *draft) { d.withBody(sized); d.trailers = []field{{"x-sum", "1"}} }},
	{"a trailer that is no field", all, weRefuse("a trailer's name"), trailer("x y", "1")},
	{"a host in trailers", requests, weDrop("other.test", "in trailers"), trailer("host", "other.test")},
}

// listedRefusal matches the HTTP/1 messages that show a difference for which a
// quirk says weRefuse, whatever else is wrong with them.
var listedRefusal = regexp.MustCompile(strings.Join([]string{
	`^\s*HTTP/\d\.\d[ \t]+(0\d\d|\d{1,2}|\d{4,})\s`, // a status
	`(?i)\nHost:[^\n]*,`,
	`\x00`,
	`^[^\n]*\x7f.* HTTP/`,
	`(?i)Transfer-Encoding:[ \t]*(,|chunked,\r)`,
	`(?s)chunked\r\n\r\n(.*[^\r])?\n`, // a bare LF
}, "|"))
