package sni

import "strings"

// serverName reads the body of a ClientHello. A second name is refused, since
// the server behind a relay might choose the other one.
func serverName(body []byte) (string, error) {
	hello := cursor{rest: body}
	hello.take(2 + 32) // version, random
	hello.vector(1)    // session ID
	hello.vector(2)    // cipher suites
	hello.vector(1)    // compression methods
	if hello.done() {
		return "", nil // Before TLS 1.3, extensions are optional.
	}

	var name []byte
	extensions := cursor{rest: hello.vector(2)}
	for len(extensions.rest) > 0 {
		kind, extension := number(extensions.take(2)), cursor{rest: extensions.vector(2)}
		if kind != extensionServerName {
			continue
		}
		list := cursor{rest: extension.vector(2)}
		for len(list.rest) > 0 {
			kind, value := number(list.take(1)), list.vector(2)
			if kind != nameTypeHost {
				continue
			}
			if name != nil || len(value) == 0 {
				return "", ErrNotTLS
			}
			name = value
		}
		if !list.done() || !extension.done() {
			return "", ErrNotTLS
		}
	}
	if !extensions.done() || !hello.done() {
		return "", ErrNotTLS
	}
	return lowerASCII(name), nil
}

// lowerASCII leaves other bytes alone: Unicode's rules would turn the Kelvin
// sign into a "k", and so one name into another.
func lowerASCII(name []byte) string {
	var lower strings.Builder
	lower.Grow(len(name))
	for _, c := range name {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		lower.WriteByte(c)
	}
	return lower.String()
}

// cursor reads TLS's presentation language. Reading past the end yields nothing
// and is remembered, so that it need be checked only once.
type cursor struct {
	rest    []byte
	overrun bool
}

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.rest, c.overrun = nil, true
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

// vector takes bytes that are preceded by their length.
func (c *cursor) vector(lengthSize int) []byte { return c.take(number(c.take(lengthSize))) }

// done reports whether exactly all the bytes were read.
func (c *cursor) done() bool { return len(c.rest) == 0 && !c.overrun }

func number(bigEndian []byte) (n int) {
	for _, b := range bigEndian {
		n = n<<8 | int(b)
	}
	return n
}
