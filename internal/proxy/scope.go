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
	certificates

	// The rest is guarded by routes.mu.
	editors [2]*routeindex.Editor[*rule]
	entries int // the rules, certificates and listeners that name it
}

// indexes has the rules by their path, and then those whose path is a condition.
type indexes [2]*routeindex.Index[*rule]

// editRule adds a rule at the next publish, or with -1 takes it away.
func (s *scope) editRule(r *rule, delta int) {
	s.entries += delta
	if r.Serves&table.Relay != 0 {
		s.countRelayed(r.Host, delta)
	}
	which, path := 0, r.Path
	if r.PathKind == table.PathByCondition {
		which, path = 1, ""
	}
	if s.editors[which] == nil {
		s.editors[which] = cmp.Or(s.indexes.Load(), &indexes{})[which].Edit()
	}
	type entry = routeindex.Entry[*rule]
	s.editors[which].Update(r.Host, path, func(same []entry) []entry {
		if delta < 0 {
			return slices.DeleteFunc(same, func(e entry) bool { return e.Value == r })
		}
		i, _ := slices.BinarySearchFunc(same, r, func(e entry, r *rule) int { return precedence(r.Rule, e.Value.Rule) })
		return slices.Insert(same, i, entry{Path: path, Classes: uint8(r.Serves | r.Hides), Value: r})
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
}

// find returns the best rule of a stage, which may be one that hides. The
// request is nil for a connection.
func (s *scope) find(stage table.Stage, host, path string, req *message.Request) *rule {
	in := s.indexes.Load()
	if in == nil {
		return nil
	}
	var labels int
	accept := func(r *rule, n int) bool {
		labels = n
		return (n <= 1 || r.AnyDepth) && (r.PathKind != table.PathExact || r.Path == path) && holds(r.Conditions, path, req)
	}
	best, _ := in[0].Find(host, path, uint8(stage), accept)
	nearest := labels
	if r, ok := in[1].Find(host, "", uint8(stage), accept); ok &&
		(best == nil || labels < nearest || labels == nearest && best.PathKind != table.PathExact && len(r.Path) > len(best.Path)) {
		return r
	}
	return best
}

// relayed returns the rule that takes a connection unopened, if any.
func (s *scope) relayed(serverName string) *rule {
	if r := s.find(table.Relay, serverName, "", nil); r != nil && r.Serves&table.Relay != 0 {
		return r
	}
	return nil
}
