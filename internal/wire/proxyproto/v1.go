package proxyproto

import (
	"bytes"
	"net/netip"
	"strconv"
	"strings"
)

// Version 1 is a line: PROXY TCP4 <source> <destination> <port> <port> CRLF.
const (
	signatureV1 = "PROXY "
	maxSizeV1   = 107
)

var (
	errLineLength = invalid("the line is longer than 107 bytes")
	errLineEnd    = invalid("the line does not end in CRLF")
	errProtocol   = invalid("the protocol is not TCP4, TCP6 or UNKNOWN")
	errEndpoints  = invalid("expected two addresses of the stated family, and two ports")
)

func parseV1(data []byte) (Header, int, error) {
	end := bytes.IndexByte(data[:min(len(data), maxSizeV1)], '\n')
	switch {
	case end < 0 && len(data) < maxSizeV1:
		return Header{}, 0, ErrIncomplete
	case end < 0:
		return Header{}, 0, errLineLength
	case data[end-1] != '\r':
		return Header{}, 0, errLineEnd
	}

	protocol, rest, _ := strings.Cut(string(data[len(signatureV1):end-1]), " ")
	if protocol == "UNKNOWN" {
		return Header{}, end + 1, nil
	}
	if protocol != "TCP4" && protocol != "TCP6" {
		return Header{}, 0, errProtocol
	}
	source, rest, _ := strings.Cut(rest, " ")
	destination, rest, _ := strings.Cut(rest, " ")
	sourcePort, destinationPort, _ := strings.Cut(rest, " ")
	v4 := protocol == "TCP4"
	h := Header{endpointV1(source, sourcePort, v4), endpointV1(destination, destinationPort, v4)}
	if !h.Source.IsValid() || !h.Destination.IsValid() {
		return Header{}, 0, errEndpoints
	}
	return h, end + 1, nil
}

// endpointV1 returns zero for anything malformed.
func endpointV1(address, port string, v4 bool) netip.AddrPort {
	addr, err := netip.ParseAddr(address)
	if err != nil || addr.Is4() != v4 || addr.Zone() != "" {
		return netip.AddrPort{}
	}
	// The specification forbids leading zeros, which could be read as octal.
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || len(port) > 1 && port[0] == '0' {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr.Unmap(), uint16(number))
}

func appendV1(dst []byte, h Header) []byte {
	dst = append(dst, signatureV1...)
	switch {
	case !h.Source.IsValid():
		return append(dst, "UNKNOWN\r\n"...)
	case h.Source.Addr().Is4():
		dst = append(dst, "TCP4 "...)
	default:
		dst = append(dst, "TCP6 "...)
	}
	dst = append(h.Source.Addr().AppendTo(dst), ' ')
	dst = append(h.Destination.Addr().AppendTo(dst), ' ')
	dst = append(strconv.AppendUint(dst, uint64(h.Source.Port()), 10), ' ')
	return append(strconv.AppendUint(dst, uint64(h.Destination.Port()), 10), "\r\n"...)
}
