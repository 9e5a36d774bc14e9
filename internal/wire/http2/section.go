package http2

import (
	"errors"
	"slices"
	"strings"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

type sectionKind uint8

const (
	unwantedSection sectionKind = iota
	requestSection
	responseSection
	trailerSection
)

// The pseudo-headers, as indexes of Section.pseudo.
const (
	pseudoMethod = iota
	pseudoScheme
	pseudoAuthority
	pseudoPath
	pseudoStatus
	pseudoCount
)

// Section is a header block as it is decoded and checked (RFC 9113, 8.2 and
// 8.3). Nothing gets into it that could change the framing of HTTP/1.1.
//
// HTTP/3 has the same rules (RFC 9114, 4.2 and 4.3), and uses the exported
// methods. Their errors wrap [message.ErrMalformed].
type Section struct {
	kind    sectionKind
	fromPod bool
	room    int // bytes left of MaxHead
	fault   *violation

	pseudo     [pseudoCount]string
	hasPseudo  [pseudoCount]bool
	pastPseudo bool

	fields          message.Fields
	lines           int
	length          int64
	host            string
	hasHost         bool
	acceptsTrailers bool
	cookieAt        int    // one more than the index of the cookie in fields
	crumbs          []byte // the cookie's value, once it has a second crumb
	neverIndexed    []string
}

var (
	errHeadTooLarge  = excess("header section too large")
	errTargetTooLong = excess("request target too long")
)

// decode reads a block, with its regular fields in the memory of fields. The result
// is valid until the block has been handled.
func (c *conn) decode(b *headerBlock, kind sectionKind, fields message.Fields) (*Section, error) {
	sec := &c.section
	sec.kind, sec.fromPod, sec.room = kind, c.client, c.cfg.MaxHead
	sec.fields, sec.length = fields.Emptied(), message.UnknownLength
	c.decoder.SetEmitEnabled(kind != unwantedSection)
	_, err := c.decoder.Write(b.encoded)
	if err == nil {
		err = c.decoder.Close()
	}
	if err != nil {
		return nil, &violation{h2.ErrCodeCompression, "invalid header block"}
	}
	if sec.joinCrumbs(); sec.neverIndexed != nil {
		sec.fields = slices.Insert(sec.fields, 0, message.NeverIndexedLine(sec.neverIndexed))
	}
	if b.selfDependent {
		sec.fault = errSelfDependent
	}
	return sec, nil
}

func (sec *Section) add(f hpack.HeaderField) {
	switch {
	case sec.fault != nil:
	case f.IsPseudo():
		sec.fault = sec.addPseudo(f.Name, f.Value)
	default:
		sec.pastPseudo = true
		sec.fault = sec.addRegular(f.Name, f.Value)
	}
	// Many clients mark their credentials, which the encoder protects unasked.
	if f.Sensitive && sec.fault == nil && !isSecret(f.Name, f.Value) {
		sec.neverIndexed = append(sec.neverIndexed, f.Name)
	}
}

func (sec *Section) addPseudo(name, value string) *violation {
	index, kind, valid := 0, requestSection, false
	switch name {
	case ":method":
		index, valid = pseudoMethod, message.IsToken(value)
	case ":scheme":
		index, valid = pseudoScheme, message.IsToken(value)
	case ":authority":
		index, valid = pseudoAuthority, message.IsHost(value)
	case ":path":
		index, valid = pseudoPath, message.IsTarget(value) && (value[0] == '/' || value == "*")
	case ":status":
		index, kind, valid = pseudoStatus, responseSection, len(value) == 3
	default:
		return protocolError("unknown pseudo-header")
	}
	switch sec.room -= len(value); {
	case kind != sec.kind || sec.pastPseudo || sec.hasPseudo[index]:
		return protocolError("misplaced or repeated " + name)
	case !valid:
		return protocolError("invalid " + name)
	case sec.room < 0 && index == pseudoPath:
		return errTargetTooLong
	case sec.room < 0:
		return errHeadTooLarge
	}
	sec.pseudo[index], sec.hasPseudo[index] = value, true
	return nil
}

func (sec *Section) addRegular(name, value string) *violation {
	if sec.kind == requestSection && name == "cookie" && sec.cookieAt != 0 {
		sec.room -= len("; ") + len(value)
	} else {
		sec.room -= len(name) + len(": \r\n") + len(value)
		sec.lines++
	}
	if sec.room < 0 || sec.lines > message.MaxFields {
		return errHeadTooLarge
	}
	if !isLowerToken(name) {
		return protocolError("invalid header name")
	}
	if !message.IsRelayable(value) {
		return protocolError("invalid header value")
	}
	// RFC 9113, 8.2.1 forbids outer blanks, but clients send "Bearer " and gRPC
	// servers leave them in grpc-message. HTTP/1.1 would drop them too.
	value = message.TrimBlanks(value)

	switch {
	case message.IsHopByHop(name):
		return sec.addHopByHop(name, value)
	case name == "host" && !sec.fromPod:
		if !message.IsHost(value) || sec.hasHost && !message.EqualFold(value, sec.host) {
			return protocolError("invalid or ambiguous host")
		}
		sec.host, sec.hasHost = value, true
	case name == "cookie" && sec.kind == requestSection:
		sec.addCrumb(value)
	default:
		sec.fields.Add(name, value)
	}
	return nil
}

func (sec *Section) addHopByHop(name, value string) *violation {
	switch name {
	case "content-length":
		n, ok := message.MergeLength(sec.length, value)
		if !ok {
			return protocolError("invalid or ambiguous content-length")
		}
		sec.length = n
	case "te":
		if !sec.fromPod && !message.EqualFold(value, "trailers") {
			return protocolError("te is not trailers")
		}
		sec.acceptsTrailers = true
	case "http2-settings":
	default:
		return protocolError("connection header " + name)
	}
	return nil
}

// addCrumb joins cookie fields into the one line that HTTP/1.1 allows (RFC 9113, 8.2.3).
func (sec *Section) addCrumb(value string) {
	if sec.cookieAt == 0 {
		sec.fields.Add("cookie", value)
		sec.cookieAt = len(sec.fields)
		return
	}
	if value == "" {
		return
	}
	if sec.crumbs == nil {
		sec.crumbs = append(make([]byte, 0, 512), sec.fields[sec.cookieAt-1].Value...)
	}
	if len(sec.crumbs) > 0 {
		sec.crumbs = append(sec.crumbs, "; "...)
	}
	sec.crumbs = append(sec.crumbs, value...)
}

func (sec *Section) joinCrumbs() {
	if sec.crumbs != nil {
		sec.fields[sec.cookieAt-1].Value = string(sec.crumbs)
	}
}

func isLowerToken(s string) bool {
	for i := range len(s) {
		if c := s[i]; c == 0 || message.LowerToken(c) != c {
			return false
		}
	}
	return s != ""
}

func (sec *Section) head(last bool) message.Head {
	return message.Head{Version: message.HTTP2, Fields: sec.fields, Length: sec.length, HasBody: !last}
}

// request fills r with whatever was understood, and says what is wrong with it.
func (sec *Section) request(r *message.Request, last bool) *violation {
	*r = message.Request{
		Head:            sec.head(last),
		Method:          sec.pseudo[pseudoMethod],
		Target:          sec.pseudo[pseudoPath],
		Host:            message.TrimDefaultPort(sec.pseudo[pseudoScheme], sec.pseudo[pseudoAuthority]),
		AcceptsTrailers: sec.acceptsTrailers,
	}
	if !sec.hasPseudo[pseudoAuthority] {
		r.Host = sec.host
	}
	switch hasScheme := sec.hasPseudo[pseudoScheme]; {
	case sec.fault != nil:
		return sec.fault
	case sec.hasHost && !message.EqualFold(withoutPort(sec.host), withoutPort(r.Host)):
		return protocolError("host differs from :authority")
	case r.Method == "CONNECT":
		if hasScheme || r.Target != "" || r.Host == "" {
			return protocolError("malformed CONNECT")
		}
	case r.Method == "" || r.Target == "" || !hasScheme:
		return protocolError("missing pseudo-header")
	case r.Target == "*" && r.Method != "OPTIONS":
		return protocolError("invalid :path")
	case last && r.Length > 0:
		return errLengthMismatch
	}
	return nil
}

var errConnect = errors.New("CONNECT is not supported")

// rejection returns the status for a request that cannot be served, or zero.
func rejection(r *message.Request, fault *violation) (status int, cause error) {
	switch {
	case fault == errHeadTooLarge:
		return 431, fault
	case fault == errTargetTooLong:
		return 414, fault
	case fault != nil:
		return 400, fault
	case r.Method == "CONNECT":
		return 405, errConnect
	}
	return 0, nil
}

// withoutPort returns the part of an authority that chooses a route.
func withoutPort(authority string) string {
	if name, found := strings.CutSuffix(strings.TrimRight(authority, "0123456789"), ":"); found {
		return name
	}
	return authority
}

// response fills r, which with toHead is the answer to a HEAD request.
func (sec *Section) response(r *message.Response, toHead, last bool) *violation {
	status, _ := message.ParseLength(sec.pseudo[pseudoStatus])
	*r = message.Response{Head: sec.head(last), Status: int(status)}
	allowsBody := !toHead && message.AllowsBody("", r.Status)
	r.HasBody = r.HasBody && allowsBody
	switch {
	case sec.fault != nil:
		return sec.fault
	case r.Status < 100 || r.Status == 101:
		return protocolError("missing or invalid :status")
	case last && r.Interim():
		return protocolError("an interim response ends the stream")
	case last && allowsBody && r.Length > 0:
		return errLengthMismatch
	}
	return nil
}

// Begin starts a head, in the memory of fields, or a trailer section.
func (sec *Section) Begin(trailers bool, maxHead int, fields message.Fields) {
	*sec = Section{kind: requestSection, room: maxHead, fields: fields.Emptied(), length: message.UnknownLength}
	if trailers {
		sec.kind = trailerSection
	}
}

// Add takes the next field, and reports whether the section is still valid.
func (sec *Section) Add(name, value string) bool {
	sec.add(hpack.HeaderField{Name: name, Value: value})
	return sec.fault == nil
}

// Request fills r with whatever was understood. If it cannot be served, it
// returns the status to reject it with. Last means that nothing follows the head.
func (sec *Section) Request(r *message.Request, last bool) (status int, cause error) {
	sec.joinCrumbs()
	fault := sec.request(r, last)
	if status, cause = rejection(r, fault); fault != nil {
		cause = fault.plain()
	}
	return status, cause
}

// Trailers returns a trailer section.
func (sec *Section) Trailers() (message.Fields, error) {
	if sec.fault != nil {
		return nil, sec.fault.plain()
	}
	return sec.fields, nil
}

// Cost returns the memory that the section takes.
func (sec *Section) Cost(maxHead int) int { return maxHead - sec.room + fieldCost*len(sec.fields) }
