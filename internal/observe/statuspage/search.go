package statuspage

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/observe/live"
	"github.com/zonerouter/zonerouter/internal/table"
)

// term is one word of a search, in each way that it can be read.
type term struct {
	text string
	// host is that of a URL or of host:port, and addr that of a pod, with a port or zero.
	host string
	addr netip.AddrPort
}

// termOf takes a word in lower case, as people paste it.
func termOf(word string) term {
	t := term{text: strings.Trim(word, `"',<>`)}
	authority := t.text
	if _, rest, found := strings.Cut(authority, "://"); found {
		authority = rest
	}
	if end := strings.IndexAny(authority, "/?#"); end >= 0 {
		authority = authority[:end]
	}
	authority = authority[strings.LastIndexByte(authority, '@')+1:]
	t.host = strings.TrimSuffix((&url.URL{Host: authority}).Hostname(), ".")
	if addr, err := netip.ParseAddrPort(authority); err == nil {
		t.addr = addr
	} else if ip, err := netip.ParseAddr(strings.Trim(authority, "[]")); err == nil {
		t.addr = netip.AddrPortFrom(ip, 0)
	}
	t.text = strings.TrimPrefix(t.text, "pod/") // as kubectl prints it
	return t
}

// finds reports whether a route has all the terms.
func finds(terms []term, router *live.Router, v *compile.Verdict) bool {
	if len(terms) == 0 {
		return true
	}
	text := strings.ToLower(v.ID.Kind + " " + v.ID.String() + " " + v.WrittenHost() + v.Path + " " + v.Host + " " + strings.Join(v.Hosts, " ") + " " + v.Termination.String() + " " + string(v.Reason))
	for _, t := range terms {
		if strings.Contains(text, t.text) || t.host != "" && v.AsksFor(t.host) {
			continue
		}
		if _, backends := router.Compiler.Served(v.ID); !slices.ContainsFunc(backends, func(b *table.Backend) bool { return t.inBackend(v, b) }) {
			return false
		}
	}
	return true
}

func (t term) inBackend(v *compile.Verdict, b *table.Backend) bool {
	name := strings.TrimPrefix(t.text, v.ID.Namespace+"/") // as the failovers print it
	for _, s := range b.Services {
		for i := range s.Endpoints {
			e := &s.Endpoints[i]
			if e.Pod != "" && strings.Contains(e.Pod, name) || e.Addr == t.addr || t.addr.Port() == 0 && e.Addr.Addr() == t.addr.Addr() {
				return true
			}
		}
	}
	return false
}
