package upstream

import (
	"math/rand/v2"
	"slices"

	"github.com/zonerouter/zonerouter/lb"
)

// first returns the member that a new exchange should try, or nil if there is none.
// With peek it advances no rotation.
func (l *Lease) first(peek bool) *member {
	v := l.backend.view.Load()
	l.view, l.loyalTo, l.bound = v, nil, true
	if l.want.Cookie != "" {
		if m := v.memberFor(l.want.Cookie); m != nil && m.rank(true) <= v.rank {
			l.loyalTo = m
		}
	}
	if p := l.want.Private; p != nil && p.inUse.Load() {
		if m := p.memberOn(l.backend); m != nil && m.rank(true) <= v.rank {
			return m
		}
	}
	if l.loyalTo != nil || v.picker == nil {
		return l.loyalTo
	}

	var m *member
	switch l.bound = v.bySource; {
	case v.sole != nil:
		m, l.reason = v.sole, v.soleReason
	case peek:
		m, l.reason = v.picker.Peek(l.hash())
	default:
		m, l.reason = v.picker.Pick(l.hash())
		for _, hint := range m.footprint() {
			hint.Fetch()
		}
	}
	if m.rank(v.bySource) > v.rank { // the view is about to be rebuilt
		if other := l.other(rankUnreachable); other != nil {
			return other
		}
	}
	return m
}

func (l *Lease) hash() uint64 {
	if !l.view.bySource {
		return 0
	}
	return lb.Hash(l.want.Client.Addr())
}

// other returns the best member that this exchange has not tried, in a zone that
// it has not tried if there is one. It returns nil if all are worse than worst.
func (l *Lease) other(worst rank) *member {
	v := l.backend.view.Load()
	if l.view = v; v.picker == nil {
		return nil
	}
	var tried []*member
	if l.trouble != nil {
		tried = l.trouble.tried
	}
	loyal := v.bySource && len(tried) == 0
	sameZone := func(m *member) bool {
		return m.spec.Zone != "" && slices.ContainsFunc(tried, func(t *member) bool { return t.spec.Zone == m.spec.Zone })
	}
	good := func(m *member) bool { return m.rank(loyal) <= min(v.rank, worst) && !l.hasTried(m) }
	if m, ok := v.picker.PickWhere(l.hash(), func(m *member) bool { return good(m) && !sameZone(m) }); ok {
		return m
	}
	if m, ok := v.picker.PickWhere(l.hash(), good); ok {
		return m
	}

	// The picker has only the best rank, and that is used up.
	var best *member
	bestScore := 2 * (int(worst) + 1)
	for i, start := 0, rand.IntN(len(v.members)); i < len(v.members); i++ {
		m := &v.members[(start+i)%len(v.members)]
		score := 2 * int(m.rank(loyal))
		if sameZone(m) {
			score++
		}
		if score < bestScore && m.service.Weight > 0 && !l.hasTried(m) {
			best, bestScore = m, score
		}
	}
	return best
}

func (l *Lease) hasTried(m *member) bool {
	return l.trouble != nil && slices.ContainsFunc(l.trouble.tried, func(t *member) bool { return t.seat == m.seat })
}
