package http1

import (
	"strings"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// parseRequest parses a whole head into req, whose strings then alias data.
func parseRequest(req *message.Request, data []byte) (c control, err error) {
	line, rest, _ := cutLine(data)
	if err = parseRequestLine(req, line); err != nil {
		return c, err
	}
	if req.Fields, err = parseFields(req.Fields.Emptied(), rest); err != nil {
		return c, err
	}
	if c, err = takeControl(&req.Head); err != nil {
		return c, err
	}
	if err = takeHost(req); err != nil {
		return c, err
	}
	if req.Version == message.HTTP10 { // RFC 9110, 7.8
		req.Upgrade = ""
	} else if req.Upgrade != "" {
		req.Upgrade = withoutHTTP2(req.Upgrade)
	}
	req.HasBody, req.AcceptsTrailers = c.chunked || req.Length > 0, c.acceptsTrailers
	return c, nil
}

// parseRequestLine allows any run of blanks between the three words (RFC 9112, 3).
func parseRequestLine(req *message.Request, line string) error {
	start, end := 0, len(line)
	for start < end && message.LowerToken(line[start]) != 0 {
		start++
	}
	for end > start && !message.IsBlank(line[end-1]) {
		end--
	}
	method, target, version := line[:start], message.TrimBlanks(line[start:end]), line[end:]
	if method == "" || target == "" || !message.IsBlank(line[start]) {
		return errRequestLine
	}
	req.Method = method
	var ok bool
	if req.Version, ok = parseVersion(version); !ok {
		return errVersion
	}
	if !message.IsTarget(target) {
		return errTarget
	}
	req.Target = target
	switch {
	case method == "CONNECT":
		return errConnect
	case target[0] == '/', target == "*" && method == "OPTIONS":
		return nil
	}
	return splitAbsolute(req)
}

// splitAbsolute moves the scheme and authority of a target to req.Origin.
func splitAbsolute(req *message.Request) error {
	scheme, rest, found := strings.Cut(req.Target, "://")
	if !found || !isScheme(scheme) {
		return errTarget
	}
	end := strings.IndexAny(rest, "/?")
	if end < 0 {
		end = len(rest)
	}
	authority := message.TrimDefaultPort(scheme, rest[:end])
	if authority == "" || !message.IsHost(authority) {
		return errTarget
	}
	req.Origin, req.Target = req.Target[:len(scheme)+len("://")+len(authority)], rest[end:]
	if req.Target == "" && req.Method == "OPTIONS" { // RFC 9112, 3.2.4
		req.Target = "*"
	} else if !strings.HasPrefix(req.Target, "/") {
		req.Target = "/" + req.Target
	}
	return nil
}

// isScheme follows RFC 3986, 3.1.
func isScheme(s string) bool {
	for i := range len(s) {
		c := s[i]
		if letter := (c|0x20)-'a' < 26; !letter && (i == 0 || c-'0' > 9 && c != '+' && c != '-' && c != '.') {
			return false
		}
	}
	return s != ""
}

// takeHost moves the Host header to req.Host, once every mention of the host
// is seen to agree.
func takeHost(req *message.Request) (err error) {
	seen := false
	req.Fields.DeleteFunc(func(f message.Field) bool {
		if f.Name != "host" {
			return false
		}
		if seen && !message.EqualFold(f.Value, req.Host) {
			err = errHostConflict
		}
		req.Host, seen = f.Value, true
		return true
	})
	if req.Origin != "" {
		scheme, authority, _ := strings.Cut(req.Origin, "://")
		if req.Host = message.TrimDefaultPort(scheme, req.Host); !seen {
			req.Host = authority
		} else if !message.EqualFold(authority, req.Host) {
			err = errHostConflict
		}
	}
	if !message.IsHost(req.Host) {
		return errHost
	}
	return err
}

// namesHTTP2 reports whether an Upgrade header offers HTTP/2. A tunnel that
// carried it would take requests past every policy.
func namesHTTP2(offer string) bool {
	offer = message.Lower(offer)
	for protocol := range strings.FieldsFuncSeq(offer, func(r rune) bool { return r == ',' || r == ';' || r <= ' ' }) {
		if name, _, _ := strings.Cut(protocol, "/"); name == "h2" || name == "h2c" || name == "http" ||
			strings.HasPrefix(name, "h2c-") {
			return true
		}
	}
	return false
}

// withoutHTTP2 returns the other protocols of an Upgrade header.
func withoutHTTP2(offer string) string {
	if !namesHTTP2(offer) {
		return offer
	}
	var others []string
	for protocol := ""; offer != ""; {
		if protocol, offer = message.NextElement(offer); protocol != "" && !namesHTTP2(protocol) {
			others = append(others, protocol)
		}
	}
	return strings.Join(others, ", ")
}

// checkPartialRequest refuses an unfinished head that cannot become a request,
// so that a client that speaks something else is not kept waiting.
func checkPartialRequest(data []byte) error {
	if data[0] != '\r' && message.LowerToken(data[0]) == 0 {
		return errRequestLine
	}
	return nil
}

func (o *output) appendRequest(req *message.Request) {
	o.begin(&req.Head)
	o.buf = append(append(o.buf, req.Method...), ' ')
	if o.buf = append(o.buf, req.Origin...); req.Origin == "" || req.Target != "*" {
		o.buf = append(o.buf, req.Target...)
	}
	o.buf = append(o.buf, " HTTP/1.1\r\n"...)
	o.appendField("host", req.Host)
	o.appendFields(req.Fields)

	switch {
	case req.HasBody:
		o.appendFraming(&req.Head, true)
	case req.Length >= 0, req.Version.Multiplexed() && message.ExpectsBody(req.Method):
		o.appendLength(0)
	}
	if req.AcceptsTrailers {
		o.appendField("te", "trailers")
	}
	o.appendUpgrade(req.Upgrade)
	o.endHead()
}
