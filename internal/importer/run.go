package importer

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter/headers"
)

// run is the way of one class of requests through a frontend and a backend.
type run struct {
	*importer
	class

	// ending is the rule that answered or refused. Without one there may be a backend.
	ending  *rule
	backend *proxy
	// byClient is the first rule that asked who the client is.
	byClient *rule
	// closedBy is the line of a guard that may apply, and cannot be carried over.
	closedBy          int
	request, response headers.Config
	rewrite           string
}

// refused reports whether these clients get nothing but an error.
func (x *run) refused() bool {
	if x.ending != nil {
		return x.ending.action != answer
	}
	return x.backend == nil || len(x.backend.servers) == 0
}

func (im *importer) run(front *proxy, c class) *run {
	x := &run{importer: im, class: c}
	if x.through(front, onConnection, onSwitch); x.ending != nil {
		return x
	}
	if x.backend == nil && front.defaultBackend != nil {
		x.backend = im.backends[front.defaultBackend.name]
	}
	if x.backend == nil && front.isBackend {
		x.backend = front
	}
	if x.backend == nil || x.backend.disabled {
		x.backend = nil
		return x
	}
	if x.backend.used = true; x.backend != front {
		x.through(x.backend, onConnection, onRedirect)
	}
	if x.ending == nil {
		x.unknown |= 1<<ofHost | 1<<ofPath | 1<<ofLogin // HAProxy no longer has the request
		if x.through(x.backend, onResponse, onResponse); x.backend != front {
			x.through(front, onResponse, onResponse)
		}
	}
	return x
}

func (x *run) through(p *proxy, first, last phase) {
	for when := first; when <= last && x.ending == nil; when++ {
		// These rules see the peer, and not the client that its PROXY header names.
		ofPeer := when == onConnection && x.bind.acceptProxy
		if ofPeer {
			x.unknown |= 1 << ofClient
		}
		for _, r := range p.rules[when] {
			if x.apply(r, when, p.http && !x.relayed) {
				break
			}
		}
		if ofPeer {
			x.unknown &^= 1 << ofClient
		}
	}
}

// apply reports whether the rule ends its phase.
func (x *run) apply(r *rule, when phase, http bool) (last bool) {
	isGuard := r.action == deny || r.action == challenge || r.action == unknownGuard || r.status >= 400
	holds := x.holds(r.condition, isGuard)
	for t := range r.condition.tests {
		if t.subject == ofClient && x.byClient == nil {
			x.byClient = r
		}
	}
	switch {
	case holds == no:
		return false
	case r.action == change:
		x.unknown |= 1 << r.changes
	case r.action == unknownGuard:
		x.close(r, "")
	case !http && when >= onMonitor && r.action != useBackend:
		x.lose(r, isGuard, "it needs mode http, here and in the frontend")
	case holds == maybe:
		x.lose(r, isGuard || x.diverts(r), x.whyUnknown(r))
		if r.action == rewritePath {
			x.unknown |= 1 << ofPath
		} else if when == onRequest && r.action >= setHeader && r.action <= deleteHeader && !strings.EqualFold(r.name, "host") {
			x.skip(r.line, "the header is always removed, so that no client can send it")
			edit(&x.request, &rule{action: deleteHeader, name: r.name})
		}
	case r.lost != nil:
		x.skip(r.line, "%v; these requests get an error", r.lost)
		x.ending = &rule{line: r.line, action: deny, status: max(r.status, 404)}
		return true
	default:
		return x.act(r, when)
	}
	return false
}

func (x *run) act(r *rule, when phase) (last bool) {
	switch r.action {
	case accept:
		return true
	case useBackend:
		x.backend = x.backends[r.name]
		return true
	case rewritePath:
		if !strings.HasPrefix(x.path.text, r.rewrite.from) {
			return false
		}
		if value, ok := r.rewrite.on(x.path); ok && x.unknown&(1<<ofPath) == 0 {
			x.rewrite = value
		} else {
			x.skip(r.line, onlyPrefixes)
		}
		x.unknown |= 1 << ofPath
	case setHeader, addHeader, deleteHeader:
		side := &x.response
		if when != onResponse {
			if side = &x.request; strings.EqualFold(r.name, "host") {
				x.unknown |= 1 << ofHost
			}
		}
		if replaced := edit(side, r); replaced && r.action == addHeader {
			x.skip(r.line, "it replaces the value that an earlier rule gave")
		}
	default:
		x.ending = r
		return true
	}
	return false
}

func edit(c *headers.Config, r *rule) (replaced bool) {
	same := func(name string) bool { return strings.EqualFold(name, r.name) }
	before := len(c.Set)
	maps.DeleteFunc(c.Set, func(name, _ string) bool { return same(name) })
	replaced, c.Delete = len(c.Set) < before, slices.DeleteFunc(c.Delete, same)
	if r.action == deleteHeader {
		c.Delete = append(c.Delete, r.name)
		return replaced
	}
	if c.Set == nil {
		c.Set = map[string]string{}
	}
	c.Set[r.name] = r.value
	return replaced
}

// lose lists a rule that is skipped for this class.
func (x *run) lose(r *rule, isGuard bool, why string) {
	if isGuard {
		x.close(r, why)
	} else {
		x.skip(r.line, "%s", why)
	}
}

func (x *run) close(r *rule, why string) {
	x.skipGuard(r.line, "%s", why)
	x.closedBy = cmp.Or(x.closedBy, r.line.number)
}

func (x *run) whyUnknown(r *rule) string {
	for t := range r.condition.tests {
		switch {
		case x.passes(t, true) != maybe:
		case t.why != "":
			return t.why
		case x.unknown&(1<<t.subject) != 0:
			return "the router cannot see " + t.fetch + " as HAProxy does at this point"
		case t.subject == ofHost || t.subject == ofHello || t.subject == ofTLSName:
			return "it is carried over only for hosts that are spelt out; name them with --hosts"
		case t.subject == ofPath:
			return "a route matches only a whole path or its start"
		case strings.Contains(t.fetch, "_rate"):
			return "a route cannot depend on " + t.fetch + "; see rateLimit"
		default:
			return "a route cannot depend on " + t.fetch
		}
	}
	return noEquivalent
}

var (
	// aboutTheRequest are the samples that say what is asked for, or how the servers are.
	aboutTheRequest = regexp.MustCompile(`(?i)^((path|url|base)(_(beg|end|dom|sub|dir|reg))?(,|$)|(req\.)?hdr\w*\((host|upgrade|connection)\)|req.ssl_|ssl_fc_(sni|alpn)|nbsrv|srv_is_up)`)
	// chosenFreely are the samples that a client can leave out at will, so that no guard rests on their presence.
	chosenFreely = regexp.MustCompile(`^((req\.)?(f?hdr|cook)|url_?p|method|METH_|query)`)
)

// diverts reports whether a rule may be there to send unwanted clients elsewhere.
func (x *run) diverts(r *rule) bool {
	if r.action != answer && r.action != useBackend {
		return false
	}
	if b := x.backends[r.name]; b != nil && r.action == useBackend {
		isGuard := func(r *rule) bool {
			return r.action == deny || r.action == challenge || r.action == unknownGuard || r.action == answer && r.condition.anyOf != nil
		}
		if len(b.servers) == 0 && b.stats == nil || slices.ContainsFunc(slices.Concat(b.rules[:]...), isGuard) {
			return true
		}
	}
	for t, negated := range r.condition.tests {
		if x.passes(t, false) == maybe && !aboutTheRequest.MatchString(t.fetch) && (negated || !chosenFreely.MatchString(t.fetch)) {
			return true
		}
	}
	return false
}
