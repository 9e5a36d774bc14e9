package acme

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/table"
)

// Config says from whom certificates come.
type Config struct {
	Directory string
	// Public means that the CA signs only names of the public DNS.
	Public bool
	// CAFile, if set, has the roots of the directory's HTTPS.
	CAFile string
	Email  string
	// BindingID and BindingKey tie a new account to one that the CA knows.
	BindingID, BindingKey string
	// Challenges are the types to try, in order.
	Challenges []string
	// NewHosts is how many hosts without a certificate a namespace may try in a week.
	NewHosts int
	// Standalone means that every route is the operator's, and that there is a local CA.
	Standalone bool
}

// localDirectory stands for the local CA.
const localDirectory = "local"

// localDomains are those that will never be in the public DNS.
var localDomains = []string{"localhost", "local", "internal", "home.arpa", "test", "example", "invalid", "home", "corp", "lan"}

func isUnder(host string, domains ...string) bool {
	return slices.ContainsFunc(domains, func(domain string) bool { return strings.HasSuffix("."+host, "."+domain) })
}

// directoryFor returns the CA that signs for a host, or why none does.
func (c *Config) directoryFor(host string) (string, error) {
	name, wildcard := strings.CutPrefix(host, "*.")
	_, notAddress := netip.ParseAddr(name)
	local := isUnder(name, "localhost") || c.Public && isUnder(name, localDomains...)
	switch {
	case host == table.AnyHost:
		return "", errors.New("the listener needs a hostname")
	case notAddress == nil || len(validation.IsDNS1123Subdomain(name)) > 0:
		return "", errors.New("it is not a DNS name")
	case local && c.Standalone:
		return localDirectory, nil
	case local || c.Public && !strings.Contains(name, "."):
		return "", errors.New("no public CA signs such a name")
	case wildcard:
		return "", errors.New("a wildcard needs the DNS challenge, which the router does not answer")
	}
	return c.Directory, nil
}
