// Package sni reads the server name from the first bytes of a TLS connection,
// without taking part in the handshake.
//
// Read into a buffer and call [Parse] on all that has arrived, for as long as it
// returns [ErrIncomplete]. The bytes are left as they are, to be replayed to
// whoever ends the TLS.
package sni

import (
	"encoding/binary"
	"errors"
	"strings"

	"golang.org/x/crypto/cryptobyte"
)

// MaxSize is the most that a ClientHello may take, with its record headers.
// [Parse] never asks for more.
const MaxSize = 32 << 10

// The errors of [Parse].
var (
	ErrIncomplete = errors.New("the TLS ClientHello is incomplete")
	ErrNotTLS     = errors.New("not a TLS ClientHello")
	ErrTooLarge   = errors.New("the TLS ClientHello is larger than 32 KiB")
)

// From RFC 8446, sections 4 and 5.1, and RFC 6066, section 3.
const (
	recordHeaderSize  = 5
	maxRecordSize     = 1 << 14
	messageHeaderSize = 4

	recordHandshake     = 22
	versionMajor        = 3
	messageClientHello  = 1
	extensionServerName = 0
	nameTypeHost        = 0
)

// Parse returns the server name of the ClientHello that data starts with, or ""
// if it has none. ASCII letters are put in lower case; otherwise the name is
// whatever the client sent, and need not be a valid host name.
//
// The ClientHello may be split over any number of records. Until it is whole,
// Parse reads only their headers and allocates nothing.
func Parse(data []byte) (name string, err error) {
	data = data[:min(len(data), MaxSize)]
	size, err := measure(data)
	if err == ErrIncomplete && len(data) == MaxSize {
		err = ErrTooLarge
	}
	if err != nil {
		return "", err
	}
	return serverName(assemble(data, size)[messageHeaderSize:])
}

// measure returns the size of the first handshake message, once data holds it.
func measure(data []byte) (size int, err error) {
	var header [messageHeaderSize]byte
	for have := 0; ; {
		var payload []byte
		if payload, data, err = nextRecord(data); err != nil {
			return 0, err
		}
		if have < len(header) {
			copy(header[have:], payload)
			if header[0] != messageClientHello {
				return 0, ErrNotTLS
			}
			// While the header is partial this is a lower bound.
			size = len(header) + int(binary.BigEndian.Uint32(header[:])&0xffffff)
			if recordHeaderSize+size > MaxSize {
				return 0, ErrTooLarge
			}
		}
		if have += len(payload); have >= size {
			return size, nil
		}
	}
}

// nextRecord returns as much of the first record's payload as has arrived,
// which is at least a byte.
func nextRecord(data []byte) (payload, rest []byte, err error) {
	if len(data) > 0 && data[0] != recordHandshake || len(data) > 1 && data[1] != versionMajor {
		return nil, nil, ErrNotTLS
	}
	if len(data) < recordHeaderSize {
		return nil, nil, ErrIncomplete
	}
	size := int(data[3])<<8 | int(data[4])
	if size == 0 || size > maxRecordSize {
		return nil, nil, ErrNotTLS
	}
	if data = data[recordHeaderSize:]; len(data) == 0 {
		return nil, nil, ErrIncomplete
	}
	size = min(size, len(data))
	return data[:size], data[size:], nil
}

// assemble returns the message that measure found. It copies only if the
// message spans records.
func assemble(data []byte, size int) []byte {
	payload, data, _ := nextRecord(data)
	if len(payload) >= size {
		return payload[:size]
	}
	message := make([]byte, size)
	for n := copy(message, payload); n < size; n += copy(message[n:], payload) {
		payload, data, _ = nextRecord(data)
	}
	return message
}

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
