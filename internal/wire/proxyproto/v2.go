package proxyproto

import (
	"encoding/binary"
	"net/netip"
)

// Version 2 is the signature, a byte of version and command, a byte of family
// and transport, and the length of the rest: addresses, ports and TLVs.
const (
	signatureV2 = "\r\n\r\n\x00\r\nQUIT\n"
	fixedSizeV2 = len(signatureV2) + 4

	commandLocal = 0x20
	commandProxy = 0x21

	protocolUnspecified = 0x00
	protocolTCP4        = 0x11
	protocolTCP6        = 0x21
	lastFamily          = 3 // UNIX
	lastTransport       = 2 // DGRAM
)

var (
	errCommand  = invalid("unknown version or command")
	errFamily   = invalid("unknown address family or transport")
	errTooShort = invalid("its length leaves no room for the addresses")
	errTooLarge = invalid("it is larger than 16 KiB")
)

func parseV2(data []byte) (Header, int, error) {
	if len(data) < fixedSizeV2 {
		return Header{}, 0, ErrIncomplete
	}
	command, protocol := data[12], data[13]
	size := fixedSizeV2 + int(binary.BigEndian.Uint16(data[14:]))
	width := 0 // of an address, if there are any to read
	switch {
	case command == commandLocal:
	case command != commandProxy:
		return Header{}, 0, errCommand
	case protocol == protocolTCP4:
		width = 4
	case protocol == protocolTCP6:
		width = 16
	case protocol>>4 > lastFamily || protocol&0xf > lastTransport:
		return Header{}, 0, errFamily
	}
	switch {
	case size > MaxSize:
		return Header{}, 0, errTooLarge
	case width > 0 && size < fixedSizeV2+2*width+4:
		return Header{}, 0, errTooShort
	case len(data) < size:
		return Header{}, 0, ErrIncomplete
	case width == 0:
		return Header{}, size, nil
	}
	addresses, ports := data[fixedSizeV2:], data[fixedSizeV2+2*width:]
	return Header{endpointV2(addresses[:width], ports), endpointV2(addresses[width:2*width], ports[2:])}, size, nil
}

func endpointV2(address, port []byte) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(address)
	return netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(port))
}

func appendV2(dst []byte, h Header) []byte {
	dst = append(dst, signatureV2...)
	if !h.Source.IsValid() {
		return append(dst, commandLocal, protocolUnspecified, 0, 0)
	}
	protocol, width := byte(protocolTCP6), 16
	if h.Source.Addr().Is4() {
		protocol, width = protocolTCP4, 4
	}
	source, destination := h.Source.Addr().As16(), h.Destination.Addr().As16()
	dst = append(dst, commandProxy, protocol, 0, byte(2*width+4))
	dst = append(dst, source[16-width:]...)
	dst = append(dst, destination[16-width:]...)
	dst = binary.BigEndian.AppendUint16(dst, h.Source.Port())
	return binary.BigEndian.AppendUint16(dst, h.Destination.Port())
}
