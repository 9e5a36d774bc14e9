package grammar

import (
	"net/netip"
	"strings"
	"unicode"

	"github.com/zonerouter/zonerouter/internal/filter/allowlist"
)

// Allowlist parses addresses and ranges separated by blanks, line breaks or
// commas, and returns the entries that it skipped. A blank text gives nil,
// which admits everyone; any other text without a valid entry admits no one.
func Allowlist(s string) (list *allowlist.List, skipped []string) {
	if strings.TrimSpace(s) == "" {
		return nil, nil
	}
	prefixes, skipped := parsePrefixes(strings.FieldsFunc(s, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }))
	return &allowlist.List{Prefixes: prefixes}, skipped
}

// StockAllowlist reads a list as the stock router does: only inner blanks
// separate, and whatever it cannot read admits everyone.
func StockAllowlist(s string) (list *allowlist.List, skipped []string) {
	if s != strings.TrimSpace(s) || strings.Contains(s, "\n") {
		return nil, []string{s}
	}
	prefixes, skipped := parsePrefixes(strings.Fields(s))
	if len(prefixes) == 0 {
		return nil, skipped
	}
	return &allowlist.List{Prefixes: prefixes}, skipped
}

func parsePrefixes(entries []string) (prefixes []netip.Prefix, skipped []string) {
	for _, entry := range entries {
		if prefix, ok := parsePrefix(entry); ok {
			prefixes = append(prefixes, prefix)
		} else {
			skipped = append(skipped, entry)
		}
	}
	return prefixes, skipped
}

func parsePrefix(s string) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		addr, err := netip.ParseAddr(s)
		if err != nil || addr.Zone() != "" {
			return netip.Prefix{}, false
		}
		prefix = netip.PrefixFrom(addr, addr.BitLen())
	}
	// Masking leaves a range mapped only if it lies wholly inside ::ffff:0:0/96.
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, true
}
