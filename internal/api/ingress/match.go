package ingress

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/zonerouter/zonerouter/internal/api/ingress/nginx"
	"github.com/zonerouter/zonerouter/internal/table"
)

const anyPort = table.Clear | table.ClearAgain | table.Secure

// matchHost matches every path.
func matchHost(name string) table.Match {
	if name == "" {
		return table.Match{Host: table.AnyHost, AnyDepth: true, Fallback: true, Normalised: true}
	}
	return table.Match{Host: name, Normalised: true}
}

func matchExact(host, path string) table.Match {
	m := matchHost(host)
	m.Path, m.PathKind = path, table.PathExact
	return m
}

// matchBy ranks a rule by the length of a text.
func matchBy(host, rank string, c table.Condition) table.Match {
	m := matchHost(host)
	m.Path, m.PathKind, m.Conditions = rank, table.PathByCondition, []table.Condition{c}
	return m
}

// matchStart leaves to the index what it can do.
func matchStart(host, start string) table.Match {
	if !strings.HasSuffix(start, "/") {
		return matchBy(host, start, table.Condition{Value: start, Prefix: true})
	}
	m := matchHost(host)
	if start != "/" {
		m.Path = start
	}
	return m
}

// matchPlain matches a path that is no regular expression.
func matchPlain(host string, p *path) table.Match {
	switch p.kind {
	case exact:
		return matchExact(host, p.text)
	case byString:
		return matchStart(host, p.text)
	}
	m := matchHost(host)
	m.Path = strings.TrimRight(p.text, "/")
	return m
}

// pattern is a path as ingress-nginx compiles it: without regard to case, and open at the end.
type pattern struct {
	*regexp.Regexp
	// start is what every match begins with, but for case.
	start string
	err   error
}

func (p *path) compiled() *pattern {
	if p.pattern != nil {
		return p.pattern
	}
	p.pattern = &pattern{}
	if p.pattern.Regexp, p.pattern.err = nginx.Compile("(?i)^" + p.text); p.pattern.err != nil {
		p.pattern.start = p.text[:strings.IndexAny(p.text+"(", `\.+*?()|[]{}^$`)]
	} else if cased, err := regexp.Compile(p.text); err == nil {
		p.pattern.start, _ = cased.LiteralPrefix()
	}
	return p.pattern
}

// matchPattern ranks a pattern by the length of its text and then by the text, as ingress-nginx does.
// Where namespaces share the host, a long one could take another's paths. There it
// ranks by its literal start first, which is as much as it can be said to own.
func (a *API) matchPattern(host, text, start string, pattern *regexp.Regexp) (m table.Match, priority string) {
	if a.cfg.Admission.ShareHosts || host == "" {
		return matchBy(host, cmp.Or(start, "/"), table.Condition{Pattern: pattern}), fmt.Sprintf("/%04d%s", len(text), text)
	}
	return matchBy(host, text, table.Condition{Pattern: pattern}), "/" + text
}

// outranking is longer than any pattern, since nginx tries those of a server-snippet first.
var outranking = "/" + strings.Repeat(" ", 1024)

func (a *API) matchLocation(host string, l *nginx.Location, place int) (m table.Match, priority string) {
	switch {
	case l.Pattern != nil:
		start, _ := l.Pattern.LiteralPrefix()
		// nginx tries them in the order in which they are written.
		return a.matchPattern(host, outranking+fmt.Sprintf("%05d", 99999-place), start, l.Pattern)
	case l.Exact:
		return matchExact(host, l.Path), ""
	}
	return matchStart(host, l.Path), ""
}
