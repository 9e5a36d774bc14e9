package accesslog

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Capture names a header or cookie to be logged, and the length at which it is cut.
type Capture struct {
	Name      string
	MaxLength int
}

type side uint8

const (
	requestSide side = iota
	responseSide
)

// captures copies values out of heads before policies edit them. They go into
// Record.Notes in a fixed order, each after its length: the request's cookie and
// headers, then the response's.
type captures struct {
	headers [2][]Capture // by side, with names in lower case
	cookie  Capture
}

func newCaptures(config *Config) captures {
	c := captures{cookie: config.Cookie}
	for side, list := range [][]Capture{requestSide: config.RequestHeaders, responseSide: config.ResponseHeaders} {
		for _, header := range list {
			c.headers[side] = append(c.headers[side], Capture{strings.ToLower(header.Name), header.MaxLength})
		}
	}
	return c
}

func (c *captures) any() bool {
	return c.cookie.Name != "" || len(c.headers[requestSide])+len(c.headers[responseSide]) > 0
}

func note(r *record.Record, value string, limit int) {
	value = value[:min(len(value), limit, math.MaxUint16)]
	r.Notes = append(binary.LittleEndian.AppendUint16(r.Notes, uint16(len(value))), value...)
}

func (c *captures) request(r *record.Record) {
	note(r, c.findCookie(r.Request.Fields, "cookie"), c.cookie.MaxLength)
	for _, header := range c.headers[requestSide] {
		note(r, requestHeader(r, header.Name), header.MaxLength)
	}
}

func (c *captures) response(r *record.Record, response *message.Response) {
	note(r, c.findCookie(response.Fields, "set-cookie"), c.cookie.MaxLength)
	for _, header := range c.headers[responseSide] {
		note(r, headerOf(&response.Head, header.Name), header.MaxLength)
	}
}

func requestHeader(r *record.Record, name string) string {
	switch {
	case r.Request == nil:
		return ""
	case name == "host":
		return r.Host
	}
	return headerOf(&r.Request.Head, name)
}

// headerOf also finds the headers that codecs keep apart from the fields.
func headerOf(head *message.Head, name string) string {
	switch {
	case name == "content-length" && head.Length != message.UnknownLength:
		return strconv.FormatInt(head.Length, 10)
	case name == "upgrade":
		return head.Upgrade
	}
	value, _ := head.Fields.Last(name)
	return value
}

// findCookie returns the first "name=value" that starts with the captured name.
func (c *captures) findCookie(fields message.Fields, header string) string {
	if c.cookie.Name == "" {
		return ""
	}
	for _, line := range fields {
		if line.Name != header {
			continue
		}
		for pair := range strings.SplitSeq(line.Value, ";") {
			if pair = message.TrimBlanks(pair); strings.HasPrefix(pair, c.cookie.Name) {
				return pair
			}
			if header == "set-cookie" {
				break // the rest are attributes
			}
		}
	}
	return ""
}

// cookieSlot stands for the cookie where a header's index is expected.
const cookieSlot = -1

// value returns a captured header, or nothing if its head never came.
func (c *captures) value(r *record.Record, s side, index int) []byte {
	skip := 1 + index
	if s == responseSide {
		skip += 1 + len(c.headers[requestSide])
	}
	for notes := r.Notes; len(notes) >= 2; skip-- {
		end := 2 + int(binary.LittleEndian.Uint16(notes))
		if skip == 0 {
			return notes[2:end]
		}
		notes = notes[end:]
	}
	return nil
}

func capturedCookie(s side) variable {
	return variable{render: func(dst []byte, v view) []byte {
		return append(dst, v.format.env.captures.value(v.Record, s, cookieSlot)...)
	}}
}

func capturedHeader(s side, argument string) (variable, error) {
	index, err := strconv.Atoi(argument)
	if err != nil || index < 0 {
		return variable{}, fmt.Errorf("%q is not the number of a capture", argument)
	}
	return variable{render: func(dst []byte, v view) []byte {
		if c := &v.format.env.captures; index < len(c.headers[s]) {
			dst = append(dst, c.value(v.Record, s, index)...)
		}
		return dst
	}}, nil
}

func (v view) appendCapture(dst []byte, s side, index int) []byte {
	return encode(append(dst, v.format.env.captures.value(v.Record, s, index)...), len(dst), v.escape, true)
}

func (v view) appendQuote(dst []byte) []byte {
	if v.quote {
		return append(dst, '"')
	}
	return dst
}

// capturedHeaders prints {a|b}.
func capturedHeaders(s side) variable {
	return variable{kind: kindBare, render: func(dst []byte, v view) []byte {
		headers := v.format.env.captures.headers[s]
		if len(headers) == 0 || !wasRead(v.Record) {
			return dst
		}
		dst = append(v.appendQuote(dst), '{')
		for i := range headers {
			dst = append(v.appendCapture(dst, s, i), '|')
		}
		dst[len(dst)-1] = '}'
		return v.appendQuote(dst)
	}}
}

// capturedList prints each header as a field of its own.
func capturedList(s side) variable {
	return variable{kind: kindBare, render: func(dst []byte, v view) []byte {
		if !wasRead(v.Record) {
			return dst
		}
		for i := range v.format.env.captures.headers[s] {
			if i > 0 {
				dst = append(dst, ' ')
			}
			start := len(dst)
			if dst = v.appendQuote(v.appendCapture(v.appendQuote(dst), s, i)); len(dst) == start {
				dst = append(dst, '-')
			}
		}
		return dst
	}}
}
