// Package proxyproto reads and writes the header of HAProxy's PROXY protocol,
// versions 1 and 2, by which a load balancer passes on a client's address.
//
// Read into a buffer and call [Parse] on all that has arrived, for as long as it
// returns [ErrIncomplete]. What follows the header belongs to the client.
package proxyproto

import (
	"errors"
	"fmt"
	"net/netip"
)

// MaxSize is the size of the largest header, with its TLVs. [Parse] never asks
// for more.
const MaxSize = 16 << 10

var (
	// ErrIncomplete means that the bytes so far may yet become a header.
	ErrIncomplete = errors.New("the PROXY header is incomplete")
	// ErrInvalid is wrapped by every other error of [Parse].
	ErrInvalid = errors.New("invalid PROXY header")

	errMissing = invalid("the connection starts with something else")
)

func invalid(cause string) error { return fmt.Errorf("%w: %s", ErrInvalid, cause) }

// Header names the two ends of the client's connection. Both are zero when the
// sender speaks for itself (LOCAL) or the connection is not TCP (UNKNOWN): the
// socket's own addresses then stand.
type Header struct{ Source, Destination netip.AddrPort }

// Parse reads the header that data starts with, and returns its length. TLVs
// are skipped. IPv4 addresses are returned as such, also if they came mapped
// into IPv6.
func Parse(data []byte) (h Header, n int, err error) {
	switch {
	case couldStart(data, signatureV2):
		return parseV2(data)
	case couldStart(data, signatureV1):
		return parseV1(data)
	}
	return Header{}, 0, errMissing
}

// couldStart reports whether data agrees with the signature as far as it goes.
func couldStart(data []byte, signature string) bool {
	n := min(len(data), len(signature))
	return string(data[:n]) == signature[:n]
}

// Append writes h in version 1, or else in version 2. A header that lacks an
// address is written as UNKNOWN or LOCAL.
func Append(dst []byte, version uint8, h Header) []byte {
	if version == 1 {
		return appendV1(dst, h.inOneFamily())
	}
	return appendV2(dst, h.inOneFamily())
}

// inOneFamily returns both ends as IPv4, both as IPv6 without a zone, or both
// as zero, which is all that the protocol can express.
func (h Header) inOneFamily() Header {
	if !h.Source.IsValid() || !h.Destination.IsValid() {
		return Header{}
	}
	source, destination := h.Source.Addr().Unmap(), h.Destination.Addr().Unmap()
	if !source.Is4() || !destination.Is4() {
		source, destination = netip.AddrFrom16(source.As16()), netip.AddrFrom16(destination.As16())
	}
	return Header{netip.AddrPortFrom(source, h.Source.Port()), netip.AddrPortFrom(destination, h.Destination.Port())}
}
