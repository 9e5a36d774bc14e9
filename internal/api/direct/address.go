package direct

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
)

// address is [SCHEME://]HOST:PORT[@ZONE].
type address struct {
	scheme string
	// Either ip is valid or name is set.
	ip   netip.Addr
	name string
	port uint16
	zone string
}

// hostName allows underscores, as container names do.
var hostName = regexp.MustCompile(`^([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}\.?$`)

func isDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

func isHTTPS(text string) bool { return strings.HasPrefix(strings.ToLower(text), "https://") }

func parseAddress(text string) (a address, err error) {
	if scheme, rest, ok := strings.Cut(text, "://"); ok {
		schemes := []string{"http", "https", "h2c"}
		if a.scheme, text = strings.ToLower(scheme), rest; !slices.Contains(schemes, a.scheme) {
			return a, fmt.Errorf("the scheme is not http, https or h2c%s", nearmiss.Hint(scheme, schemes))
		}
	}
	text, zone, zoned := strings.Cut(text, "@")
	if a.zone = zone; zoned && (zone == "" || len(validation.IsValidLabelValue(zone)) > 0) {
		return a, errors.New("expected a zone after @, of letters, digits, '-', '_' and '.'")
	}
	if text = strings.TrimSuffix(text, "/"); strings.Contains(text, "/") {
		return a, errors.New("an address has no path; the rewrite-target annotation changes a request's")
	}
	if isDigits(text) {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if usual := map[string]string{"http": "80", "h2c": "80", "https": "443"}[a.scheme]; err != nil && usual != "" {
		host, port, err = net.SplitHostPort(text + ":" + usual)
	}
	if err != nil || text == "" {
		return a, errors.New("expected HOST:PORT, with an IPv6 address in brackets")
	}
	if a.port, err = parsePort(port); err != nil {
		return a, err
	}
	if a.ip, err = netip.ParseAddr(cmp.Or(host, "127.0.0.1")); err == nil {
		if a.ip = a.ip.Unmap(); a.ip.IsUnspecified() || a.ip.IsMulticast() {
			return a, errors.New("that is no server's address; for this machine, give 127.0.0.1")
		}
		return a, nil
	}
	a.name = strings.ToLower(host)
	// Some resolvers would read 10.1 or 010.0.0.1 as an address.
	if len(a.name) > 254 || !hostName.MatchString(a.name) || isDigits(strings.ReplaceAll(a.name, ".", "")) {
		return a, errors.New("the host is neither an IP address nor a name")
	}
	return a, nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("the port is not a number from 1 to 65535")
	}
	return uint16(port), nil
}

// listenAddress has an invalid ip when it stands for every address.
type listenAddress struct {
	ip   netip.Addr
	port uint16
}

func parseListen(text string) (l listenAddress, err error) {
	if isDigits(text) {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if err == nil && host != "" && host != "*" {
		l.ip, err = netip.ParseAddr(strings.Replace(host, "localhost", "127.0.0.1", 1))
	}
	if err != nil {
		return l, errors.New("expected PORT or IP:PORT to listen on, with an IPv6 address in brackets")
	}
	l.port, err = parsePort(port)
	return l, err
}

// String returns [ip]:port.
func (l listenAddress) String() string {
	if !l.ip.IsValid() {
		return ":" + strconv.Itoa(int(l.port))
	}
	return netip.AddrPortFrom(l.ip, l.port).String()
}

// overlaps reports whether the two cannot both be bound.
func (l listenAddress) overlaps(m listenAddress) bool {
	covers := func(a, b netip.Addr) bool { return !a.IsValid() || a == b || a.IsUnspecified() && a.Is4() == b.Is4() }
	return l.port == m.port && (covers(l.ip, m.ip) || covers(m.ip, l.ip))
}

var serviceReference = regexp.MustCompile(`^([a-z0-9-]+)/([a-z0-9-]+):([a-z0-9-]+)$`)
