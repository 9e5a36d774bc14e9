package annotations

import (
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter/allowlist"
	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// reading is one way to understand a route's two allowlist annotations.
type reading struct {
	// name is the annotation that counts.
	name    string
	list    *allowlist.List
	skipped []string
}

func readLeniently(annotations map[string]string) reading {
	r := reading{name: ipAllowlist}
	if strings.TrimSpace(annotations[ipAllowlist]) == "" {
		r.name = oldAllowlist
	}
	r.list, r.skipped = grammar.Allowlist(annotations[r.name])
	return r
}

func readAsStock(annotations map[string]string) reading {
	r := reading{name: ipAllowlist}
	value := annotations[ipAllowlist]
	if annotations[oldAllowlist] != "" && (value == "" || strings.Contains(value, "\n")) {
		r.name = oldAllowlist
	}
	r.list, r.skipped = grammar.StockAllowlist(annotations[r.name])
	return r
}

func (p *parser) resolveAllowlist() {
	given := p.given
	stock := readAsStock(given)
	used := stock
	if !p.defaults.StockAllowlists {
		used = readLeniently(given)
	}
	if p.Policy.Allowlist = used.list; used.list != nil && p.rejectWithStatus {
		used.list.Status = 403
	}

	switch {
	case used.list == nil && len(used.skipped) > 0:
		p.warn(verdict.BadValue, used.name, "%s is ignored, so everyone is admitted: expected addresses or ranges with only blanks between them", quote(given[used.name]))
	case used.list == nil:
		return
	case len(used.list.Prefixes) == 0:
		p.warn(verdict.BadValue, used.name, "%s holds no valid address or range, so no one is admitted", quote(given[used.name]))
	case len(used.skipped) > 0:
		p.warn(verdict.BadValue, used.name, "skips %s: expected addresses or ranges", quote(strings.Join(used.skipped, " ")))
	}
	if used.name == ipAllowlist {
		p.warnIfSet("beside "+ipAllowlist, oldAllowlist)
	}

	switch {
	case p.defaults.StockAllowlists:
	case stock.list == nil:
		p.warn(verdict.Differs, used.name, "is enforced, whereas the stock router cannot read it and admits everyone")
	case !slices.Equal(stock.list.Prefixes, used.list.Prefixes):
		p.warn(verdict.Differs, used.name, "admits other clients than the stock router does, for which commas and line breaks are not separators")
	}
}
