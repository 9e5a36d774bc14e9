package table

import (
	"slices"
	"strings"
)

// Parent returns host without its first label.
func Parent(host string) string {
	_, parent, _ := strings.Cut(host, ".")
	return parent
}

// WildcardOver returns the one wildcard that stands for host.
func WildcardOver(host string) string { return "*." + Parent(host) }

// Covers reports whether one of the certificate's DNS names stands for host,
// which may itself be a wildcard.
func Covers(c *Certificate, host string) bool {
	return slices.Contains(c.Names, host) || slices.Contains(c.Names, WildcardOver(host))
}
