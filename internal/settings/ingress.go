package settings

import (
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/grammar"
)

// Ingress says which Ingresses are served, and how.
type Ingress struct {
	Off, Classless bool
	Classes        []string
	// Defaults is text, which only the API can judge.
	Defaults string
	// Addresses and Service say what goes into their status.
	Addresses []string
	Service   string
}

func (s *Settings) ingressRows() []row {
	in := &s.Ingress
	return []row{
		{"ingress-class", "ZONEROUTER_INGRESS_CLASS", "zonerouter", list(&in.Classes, "CLASSES", parseIngressName),
			"Classes whose Ingresses are served, such as nginx. The class zonerouter also stands for all whose controller is zonerouter.io/ingress-controller."},
		{"ingress-without-class", "ZONEROUTER_INGRESS_WITHOUT_CLASS", "false", boolean(&in.Classless),
			"Serve the Ingresses that name no class, even if the default class is another's. From files they are always served."},
		{"ingress-defaults", "ZONEROUTER_INGRESS_DEFAULTS", "", text(&in.Defaults, "ANNOTATIONS"),
			"Annotations of ingress-nginx for the Ingresses that lack them, such as proxy-body-size=50m. Blanks or line ends separate them."},
		{"ingress-addresses", "ZONEROUTER_INGRESS_ADDRESSES", "", list(&in.Addresses, "ADDRESSES", parseIngressAddress),
			"Addresses or names for the status of Ingresses. By default those of --ingress-service, or else the canonical hostname."},
		{"ingress-service", "ZONEROUTER_INGRESS_SERVICE", "", parsed(&in.Service, "NAMESPACE/NAME", parseIngressService),
			"The Service in front of the routers. By default the one with the router's name, in its namespace."},
		{"disable-ingress", "ZONEROUTER_DISABLE_INGRESS", "false", boolean(&in.Off), "Read no Ingress."},
	}
}

var parseIngressName = grammar.Text("a name of lower-case letters, digits, '-' and '.'", isSubdomain)

func isSubdomain(text string) bool { return len(validation.IsDNS1123Subdomain(text)) == 0 }

func parseIngressAddress(text string) (string, error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return ip.String(), nil
	}
	return parseIngressName(text)
}

var parseIngressService = grammar.Text("NAMESPACE/NAME", func(text string) bool {
	namespace, name, _ := strings.Cut(text, "/")
	return len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) == 0
})
