package netio

import "net/netip"

// UnixAddr returns the address that stands for a Unix socket wherever a TCP address
// is expected. It is the unspecified one, which cannot be dialled, with the path as its zone.
func UnixAddr(path string) netip.AddrPort {
	return netip.AddrPortFrom(netip.IPv6Unspecified().WithZone(path), 0)
}

// UnixPath undoes [UnixAddr]. It returns nothing for a TCP address.
func UnixPath(addr netip.AddrPort) string {
	if addr.Port() != 0 {
		return ""
	}
	return addr.Addr().Zone()
}
