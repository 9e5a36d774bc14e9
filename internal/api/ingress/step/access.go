package step

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Access is nginx's allow and deny. The first entry that has the client decides,
// and a client in none is admitted.
type Access struct{ Entries []Entry }

// Entry with a zero Prefix stands for all clients.
type Entry struct {
	netip.Prefix
	Allow bool
}

// Describe implements a filter.
func (a *Access) Describe() (name, text string) {
	const most = 8
	var parts []string
	for _, e := range a.Entries[:min(len(a.Entries), most)] {
		who := "all"
		if e.IsValid() {
			who = e.String()
		}
		parts = append(parts, map[bool]string{true: "allow ", false: "deny "}[e.Allow]+who)
	}
	if len(a.Entries) > most {
		parts = append(parts, fmt.Sprint("and ", len(a.Entries)-most, " more"))
	}
	return "access", strings.Join(parts, ", ")
}

// Phase implements a filter.
func (*Access) Phase() filter.Phase { return filter.Admit }

// Request implements [filter.Request].
func (a *Access) Request(f *filter.Flow) filter.Outcome {
	ip := f.ClientAddr().Addr()
	if i := slices.IndexFunc(a.Entries, func(e Entry) bool { return !e.IsValid() || e.Contains(ip) }); i >= 0 && !a.Entries[i].Allow {
		return filter.Outcome{Cause: record.CauseAllowlist, Status: 403}
	}
	return filter.Outcome{}
}

// Unless spares some clients a filter of requests.
type Unless struct {
	Clients []netip.Prefix
	Filter  table.Filter
	// Vouched are the headers that the filter sets, which a spared client must not send.
	Vouched []string
}

// Describe implements a filter.
func (u *Unless) Describe() (name, text string) {
	name, text = u.Filter.Describe()
	return name, fmt.Sprintf("%s; not for the clients in %d ranges", text, len(u.Clients))
}

// Phase implements a filter.
func (u *Unless) Phase() filter.Phase { return filter.PhaseOf(u.Filter) }

// Start implements [filter.Stateful].
func (u *Unless) Start(state *filter.State) filter.Request {
	return &sparing{u, filter.NewChain(state, func(filter.Phase) bool { return true }, []table.Filter{u.Filter})}
}

type sparing struct {
	spec  *Unless
	chain filter.Chain
}

func (s *sparing) Request(f *filter.Flow) filter.Outcome {
	ip := f.ClientAddr().Addr()
	if !slices.ContainsFunc(s.spec.Clients, func(p netip.Prefix) bool { return p.Contains(ip) }) {
		return s.chain.Request(f)
	}
	for _, name := range s.spec.Vouched {
		f.SetOwn(name)
	}
	return filter.Outcome{}
}
