// Package canary sends the requests that ask for it to another backend.
package canary

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Split is no step of a chain. [Split.Rules] turns it into rules of its own.
type Split struct {
	Backend int
	Name    string
	// Any one of these chooses the canary.
	When []table.Condition
}

// Describe implements a filter.
func (s *Split) Describe() (name, text string) {
	var cases []string
	for _, c := range s.When {
		cases = append(cases, fmt.Sprintf("the %s %s is %q", map[table.Part]string{table.PartHeader: "header", table.PartCookie: "cookie"}[c.Of], c.Name, c.Value))
	}
	return "canary", s.Name + ", if " + strings.Join(cases, " or ")
}

// Phase implements a filter.
func (*Split) Phase() filter.Phase { return filter.Stamp }

// Rules returns copies of a rule that come just before it, and lead to the canary.
func (s *Split) Rules(main table.Rule) (rules []table.Rule) {
	main.Hides, main.Priority, main.Targets = 0, main.Priority+" ", []table.Target{{Weight: 1, Backend: s.Backend}}
	// The client keeps its cookie, and so its pod, for when it comes back.
	main.Filters = slices.DeleteFunc(slices.Clone(main.Filters), func(f table.Filter) bool { return filter.PhaseOf(f) == filter.Pin })
	for _, condition := range s.When {
		rule := main
		rule.Conditions = append(slices.Clip(main.Conditions), condition)
		rules = append(rules, rule)
	}
	return rules
}

// Config is a canary.
type Config struct {
	To     filter.Words `json:"to" required:"" doc:"On a Route, SERVICE or SERVICE:PORT of its namespace. In the config file, addresses."`
	Header string       `json:"header,omitempty" doc:"The header that asks for it."`
	Cookie string       `json:"cookie,omitempty" doc:"The cookie that asks for it."`
	Value  string       `json:"value,omitempty" doc:"What either must be; always by default."`
}

// Build implements [filter.Config].
func (c *Config) Build(site *filter.Site) (table.Filter, error) {
	s := &Split{Name: strings.Join(c.To, ", ")}
	for _, when := range []table.Condition{{Of: table.PartHeader, Name: message.Lower(c.Header)}, {Of: table.PartCookie, Name: c.Cookie}} {
		if when.Value = cmp.Or(c.Value, "always"); message.IsToken(when.Name) {
			s.When = append(s.When, when)
		} else if when.Name != "" {
			return nil, fmt.Errorf("%.60q is not the name of a header or a cookie", when.Name)
		}
	}
	if s.When == nil {
		return nil, errors.New("a header or a cookie is required")
	}
	var err error
	if s.Backend, err = site.Backend(c.To); err != nil {
		return nil, fmt.Errorf("to: %w", err)
	}
	return s, nil
}
