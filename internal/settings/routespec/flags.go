package routespec

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/source/object"
)

// Flags are the values of --route, --tcp and --route-ca.
type Flags struct {
	Routes, TCP []string
	CAFile      string
}

// notText refuses what --write-config could not write as it is.
const notText = "it is not UTF-8; in a path, write other bytes as %%XX"

// FromFlags parses the flags. Each error is a line that starts with the flag.
func FromFlags(flags Flags) (Spec, error) {
	var s Spec
	for _, value := range flags.Routes {
		r := Route{place: place{Place{Origin: object.Origin{File: "--route"}, flag: value}}}
		if !utf8.ValidString(value) {
			return Spec{}, r.at.Errorf("", notText)
		}
		// A path may hold an equals sign, and an address may not.
		if IsDigits(value) {
			value = "*=" + value
		}
		i := strings.LastIndexByte(value, '=')
		if i < 0 || strings.Contains(value[:i], "://") {
			return Spec{}, r.at.Errorf("", "expected HOST[/PATH]=ADDR[@ZONE],..., as in shop.test=127.0.0.1:3000")
		}
		host := strings.TrimSpace(value[:i])
		if slash := strings.IndexByte(host, '/'); slash >= 0 {
			host, r.Path = host[:slash], host[slash:]
		}
		r.Host, r.To = filter.SplitWords(host), addresses(value[i+1:])
		if slices.ContainsFunc(r.To, isHTTPS) {
			r.CA.Value = secret.Value{File: flags.CAFile}.In(".")
		}
		s.Routes = append(s.Routes, r)
	}
	for _, value := range flags.TCP {
		l := Listener{place: place{Place{Origin: object.Origin{File: "--tcp"}, flag: value}}}
		if !utf8.ValidString(value) {
			return Spec{}, l.at.Errorf("", notText)
		}
		listen, to, ok := strings.Cut(value, "=")
		if !ok {
			return Spec{}, l.at.Errorf("", "expected LISTEN=ADDR[@ZONE],... or LISTEN=NAMESPACE/SERVICE:PORT, as in 5432=10.0.0.7:5432")
		}
		if l.Listen = strings.TrimSpace(listen); strings.Contains(to, "/") && !strings.Contains(to, "://") && !strings.Contains(to, "unix:") {
			l.Service = strings.TrimSpace(to)
		} else {
			l.To = addresses(to)
		}
		s.Listeners = append(s.Listeners, l)
	}
	return s, nil
}

func isHTTPS(a Address) bool { return strings.HasPrefix(strings.ToLower(a.Address), "https://") }
