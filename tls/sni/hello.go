package sni

import (
	"strings"

	"golang.org/x/crypto/cryptobyte"
)

// serverName reads the body of a ClientHello. A second name is refused, since
// the server behind a relay might choose the other one.
func serverName(hello cryptobyte.String) (string, error) {
	var session, suites, compression, extensions, name cryptobyte.String
	if !hello.Skip(2+32) || // version, random
		!hello.ReadUint8LengthPrefixed(&session) || !hello.ReadUint16LengthPrefixed(&suites) || !hello.ReadUint8LengthPrefixed(&compression) {
		return "", ErrNotTLS
	}
	// Before TLS 1.3, extensions are optional.
	if !hello.Empty() && (!hello.ReadUint16LengthPrefixed(&extensions) || !hello.Empty()) {
		return "", ErrNotTLS
	}
	for !extensions.Empty() {
		var kind uint16
		var extension, list cryptobyte.String
		if !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&extension) ||
			kind == extensionServerName && (!extension.ReadUint16LengthPrefixed(&list) || !extension.Empty()) {
			return "", ErrNotTLS
		}
		for !list.Empty() {
			var kind uint8
			var value cryptobyte.String
			if !list.ReadUint8(&kind) || !list.ReadUint16LengthPrefixed(&value) || kind == nameTypeHost && (name != nil || value.Empty()) {
				return "", ErrNotTLS
			}
			if kind == nameTypeHost {
				name = value
			}
		}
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
