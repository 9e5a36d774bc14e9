package direct

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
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

// maxSocketPath is what every system's sockaddr_un can hold.
const maxSocketPath = 103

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
	if path, isUnix := strings.CutPrefix(text, "unix:"); isUnix && !routespec.IsDigits(path) {
		if !filepath.IsAbs(path) || len(path) > maxSocketPath {
			return a, fmt.Errorf("expected an absolute path of at most %d bytes", maxSocketPath)
		}
		a.ip = netio.UnixAddr(filepath.Clean(path)).Addr()
		return a, nil
	}
	if text = strings.TrimSuffix(text, "/"); strings.Contains(text, "/") {
		return a, errors.New("an address has no path; rewrite changes a request's")
	}
	if routespec.IsDigits(text) {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if usual := map[string]string{"http": "80", "h2c": "80", "https": "443"}[a.scheme]; err != nil && usual != "" {
		host, port, err = net.SplitHostPort(text + ":" + usual)
	}
	if err != nil || text == "" {
		return a, errors.New("expected HOST:PORT, with an IPv6 address in brackets")
	}
	if a.port, err = routespec.ParsePort(port); err != nil {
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
	if len(a.name) > 254 || !hostName.MatchString(a.name) || routespec.IsDigits(strings.ReplaceAll(a.name, ".", "")) {
		return a, errors.New("the host is neither an IP address nor a name")
	}
	return a, nil
}

var serviceReference = regexp.MustCompile(`^([a-z0-9-]+)/([a-z0-9-]+):([a-z0-9-]+)$`)
