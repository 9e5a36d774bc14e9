package routespec

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// ParsePort reads a port number.
func ParsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("the port is not a number from 1 to 65535")
	}
	return uint16(port), nil
}

// ListenAddress has an invalid IP when it stands for every address.
type ListenAddress struct {
	IP   netip.Addr
	Port uint16
}

// ParseListen reads PORT or IP:PORT.
func ParseListen(text string) (l ListenAddress, err error) {
	if IsDigits(text) {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if err == nil && host != "" && host != "*" {
		l.IP, err = netip.ParseAddr(strings.Replace(host, "localhost", "127.0.0.1", 1))
	}
	if err != nil {
		return l, errors.New("expected PORT or IP:PORT to listen on, with an IPv6 address in brackets")
	}
	l.Port, err = ParsePort(port)
	return l, err
}

// String returns [ip]:port.
func (l ListenAddress) String() string {
	if !l.IP.IsValid() {
		return ":" + strconv.Itoa(int(l.Port))
	}
	return netip.AddrPortFrom(l.IP, l.Port).String()
}

// Overlaps reports whether the two cannot both be bound.
func (l ListenAddress) Overlaps(m ListenAddress) bool {
	covers := func(a, b netip.Addr) bool { return !a.IsValid() || a == b || a.IsUnspecified() && a.Is4() == b.Is4() }
	return l.Port == m.Port && (covers(l.IP, m.IP) || covers(m.IP, l.IP))
}

// IsDigits reports whether s is a bare number.
func IsDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
