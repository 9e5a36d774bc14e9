// Package allowlist admits clients by their address.
package allowlist

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
)

// List admits the clients inside its prefixes. With none, it admits no one.
type List struct {
	// Prefixes are as written, the IPv4 ones in their unmapped form.
	Prefixes []netip.Prefix
	// Status is what the others get. With zero the router hangs up.
	Status int
	// Written is what the operator wrote, where Prefixes had to be worked out.
	Written string
}

// Describe implements a filter.
func (l *List) Describe() (name, text string) {
	const most = 8
	switch text = strings.Trim(fmt.Sprint(l.Prefixes[:min(len(l.Prefixes), most)]), "[]"); {
	case l.Written != "":
		text = l.Written
	case len(l.Prefixes) == 0:
		text = "admits no one, since it has no valid entry"
	case len(l.Prefixes) > most:
		text += fmt.Sprintf(" and %d more", len(l.Prefixes)-most)
	}
	return "allowlist", text
}

// Phase implements a filter.
func (*List) Phase() filter.Phase { return filter.Admit }

// sorted has prefixes that do not overlap, in order.
type sorted List

// Start implements [filter.Stateful].
func (l *List) Start(*filter.State) filter.Request {
	prefixes := make([]netip.Prefix, len(l.Prefixes))
	for i, p := range l.Prefixes {
		prefixes[i] = p.Masked()
	}
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	})
	s := &sorted{Status: l.Status}
	for _, p := range prefixes {
		if n := len(s.Prefixes); n == 0 || !s.Prefixes[n-1].Contains(p.Addr()) {
			s.Prefixes = append(s.Prefixes, p)
		}
	}
	return s
}

func (s *sorted) Request(f *filter.Flow) filter.Outcome {
	ip := f.ClientAddr().Addr()
	i, found := slices.BinarySearchFunc(s.Prefixes, ip, func(p netip.Prefix, ip netip.Addr) int { return p.Addr().Compare(ip) })
	if found || i > 0 && s.Prefixes[i-1].Contains(ip) {
		return filter.Outcome{}
	}
	return filter.Outcome{Cause: record.CauseAllowlist, Status: s.Status}
}
