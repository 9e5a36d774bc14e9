package proxy

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/routeindex"
)

// scope holds the rules and certificates of some listeners, apart from all others'.
type scope struct {
	indexes atomic.Pointer[indexes]
	// sites is nil unless it has any.
	sites atomic.Pointer[routeindex.Index[*site]]
	certificates

	// The rest is guarded by routes.mu.
	editors [indexCount]*routeindex.Editor[*rule]
	entries int            // the rules, certificates and listeners that name it
	guarded map[string]int // the guarded rules of each host

	siteEditor *routeindex.Editor[*site]
	siteCount  int
}

// indexes are one version of a scope's rules.
type indexes [indexCount]*routeindex.Index[*rule]

const (
	byPath = iota
	// byCondition has the rules whose path is a condition.
	byCondition
	// byAlias is for guard.go.
	byAlias
	indexCount
)

type entry = routeindex.Entry[*rule]

// editRule adds a rule at the next publish, or with -1 takes it away.
func (s *scope) editRule(r *rule, delta int) {
	s.entries += delta
	if r.Serves&table.Relay != 0 {
		s.countRelayed(r.Host, delta)
	}
	if e := (entry{Classes: uint8(r.Serves | r.Hides), Value: r}); r.PathKind == table.PathByCondition {
		s.editEntry(byCondition, r.Host, e, delta)
	} else {
		e.Path = r.Path
		s.editEntry(byPath, r.Host, e, delta)
	}
	s.editAliases(r, delta)
}

func (s *scope) editEntry(index int, host string, e entry, delta int) {
	if s.editors[index] == nil {
		s.editors[index] = cmp.Or(s.indexes.Load(), &indexes{})[index].Edit()
	}
	s.editors[index].Update(host, e.Path, func(same []entry) []entry {
		if delta < 0 {
			return slices.DeleteFunc(same, func(other entry) bool { return other == e })
		}
		i, _ := slices.BinarySearchFunc(same, e, func(other, e entry) int { return precedence(e.Value.Rule, other.Value.Rule) })
		return slices.Insert(same, i, e)
	})
}

// precedence is positive if a comes before b, where both are at one place of an index.
func precedence(a, b *table.Rule) int {
	length := 0
	if a.PathKind == table.PathByCondition {
		length = len(a.Path) - len(b.Path)
	}
	return cmp.Or(length, cmp.Compare(a.PathKind, b.PathKind), strings.Compare(a.Priority, b.Priority))
}

func (s *scope) publish() {
	next := *cmp.Or(s.indexes.Load(), &indexes{})
	for i, editor := range s.editors {
		if editor != nil {
			next[i], s.editors[i] = editor.Index(), nil
		}
	}
	s.indexes.Store(&next)
	s.publishCertificates()
	s.publishSites()
}

// find returns the best rule of a stage, which may be one that hides. The
// request is nil for a connection.
func (in *indexes) find(stage table.Stage, host, path string, req *message.Request) *rule {
	if in == nil {
		return nil
	}
	var labels int
	accept := func(r *rule, n int) bool {
		labels = n
		return r.accepts(n, path, req)
	}
	best, _ := in[byPath].Find(host, path, uint8(stage), accept)
	nearest := labels
	if r, ok := in[byCondition].Find(host, "", uint8(stage), accept); ok &&
		(best == nil || labels < nearest || labels == nearest && best.PathKind != table.PathExact && len(r.Path) > len(best.Path)) {
		best = r
	}
	if best != nil && !best.plain && best.Fallback && (in.has(host) || in.has(table.WildcardOver(host))) {
		return nil
	}
	return best
}

// accepts checks what the index has not, for a wildcard that stands for so many labels.
func (r *rule) accepts(labels int, path string, req *message.Request) bool {
	return (labels <= 1 || r.AnyDepth) && (r.plain || (r.PathKind != table.PathExact || r.Path == path) && holds(r.Conditions, path, req))
}

// has reports whether any rule is for exactly that host.
func (in *indexes) has(host string) bool {
	return host != table.AnyHost && (in[byPath].Entries(host) != nil || in[byCondition].Entries(host) != nil)
}

// relayed returns the rule that takes a connection unopened, if any.
func (s *scope) relayed(serverName string) *rule {
	if r := s.indexes.Load().find(table.Relay, serverName, "", nil); r != nil && r.serves&table.Relay != 0 {
		return r
	}
	return nil
}
