package http1

import (
	"net/http"
	"strings"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// parseResponse parses a whole head into resp, whose strings then alias data.
// It leaves HasBody to the caller, who knows the request.
func parseResponse(resp *message.Response, data []byte) (c control, err error) {
	line, rest, _ := cutLine(data)
	if err = parseStatusLine(resp, line); err != nil {
		return c, err
	}
	if resp.Fields, err = parseFields(resp.Fields.Emptied(), rest); err != nil {
		return c, err
	}
	if resp.Status != 101 && resp.Status != 426 {
		return takeControl(&resp.Head)
	}
	protocol, _ := resp.Fields.Last("upgrade") // some servers forget "Connection: upgrade"
	c, err = takeControl(&resp.Head)
	resp.Upgrade = protocol
	return c, err
}

// parseStatusLine allows any run of blanks around the status (RFC 9112, 4).
func parseStatusLine(resp *message.Response, line string) error {
	if len(line) < len("HTTP/1.1 200") || !message.IsBlank(line[8]) {
		return ErrStatusLine
	}
	rest := message.TrimBlanks(line[9:])
	if len(rest) < 3 || len(rest) > 3 && !message.IsBlank(rest[3]) {
		return ErrStatusLine
	}
	version, versionOK := parseVersion(line[:8])
	status, statusOK := message.ParseLength(rest[:3])
	reason := message.TrimBlanks(rest[3:])
	if !message.IsFieldValue(reason) {
		if strings.Contains(reason, "\r") { // the pod may have meant it to end the line
			return ErrStatusLine
		}
		reason = ""
	}
	if !versionOK || !statusOK || status < 100 {
		return ErrStatusLine
	}
	resp.Version, resp.Status, resp.Reason, resp.Spellings = version, int(status), reason, nil
	return nil
}

// settleUpgrade leaves in resp.Upgrade what the client is to be told, given what
// it offered.
func settleUpgrade(resp *message.Response, c control, offer string) error {
	switch resp.Status {
	case 101:
		if resp.Upgrade == "" && c.upgrading {
			resp.Upgrade, _ = message.NextElement(offer)
		}
		if offer == "" || resp.Upgrade == "" || namesHTTP2(resp.Upgrade) {
			return errSwitch
		}
	case 426: // it must say to what (RFC 9110, 15.5.22)
		resp.Upgrade = withoutHTTP2(resp.Upgrade)
	default:
		resp.Upgrade = ""
	}
	return nil
}

// ParseResponse parses a response that is wholly in data. Whatever follows the
// head is the body, regardless of the headers. The results alias data.
func ParseResponse(data []byte) (resp *message.Response, body []byte, err error) {
	in := input{buf: data, w: len(data)}
	n := in.headLength()
	if n == 0 {
		return nil, nil, errNoEmptyLine
	}
	resp = new(message.Response)
	c, err := parseResponse(resp, data[:n])
	resp.Close = c.close
	return resp, data[n:], err
}

// checkPartialResponse is checkPartialRequest for a response.
func checkPartialResponse(data []byte) error {
	const start = "HTTP/"
	if !strings.HasPrefix(start, message.Borrow(data[:min(len(data), len(start))])) {
		return ErrStatusLine
	}
	return nil
}

// appendStatus writes a response head up to its hop-by-hop headers.
func (o *output) appendStatus(resp *message.Response) {
	reason := resp.Reason
	if reason == "" {
		reason = http.StatusText(resp.Status)
	}
	o.begin(&resp.Head)
	o.buf = append(o.buf, "HTTP/1.1 "...)
	o.buf = append(o.buf, '0'+byte(resp.Status/100), '0'+byte(resp.Status/10%10), '0'+byte(resp.Status%10), ' ')
	o.buf = append(append(o.buf, reason...), '\r', '\n')
	o.appendFields(resp.Fields)
}
