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
	if len(line) < len("HTTP/1.1 200") || line[8] != ' ' || len(line) > 12 && line[12] != ' ' {
		return c, errStatusLine
	}
	version, versionOK := parseVersion(line[:8])
	status, statusOK := message.ParseLength(line[9:12])
	reason := line[min(13, len(line)):]
	if !versionOK || !statusOK || status < 100 || !message.IsFieldValue(reason) {
		return c, errStatusLine
	}
	resp.Version, resp.Status, resp.Reason, resp.Spellings = version, int(status), reason, nil
	if resp.Fields, err = parseFields(resp.Fields[:0], rest); err != nil {
		return c, err
	}
	if status != 101 && status != 426 {
		return takeControl(&resp.Head)
	}
	protocol, _ := resp.Fields.Last("upgrade") // some servers forget "Connection: upgrade"
	c, err = takeControl(&resp.Head)
	resp.Upgrade = protocol
	return c, err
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
	const start = "HTTP/1."
	if !strings.HasPrefix(start, message.Borrow(data[:min(len(data), len(start))])) {
		return errStatusLine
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
