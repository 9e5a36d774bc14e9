package settings

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
)

// Gateway says which Gateways are served, and where.
type Gateway struct {
	Controller string
	Addresses  []netip.Prefix
	// Ports are the first and the last of a range.
	Ports       [2]uint16
	ServiceType string
}

func (s *Settings) gatewayRows() []row {
	g := &s.Gateway
	return []row{
		{"gateway-controller-name", "ZONEROUTER_GATEWAY_CONTROLLER_NAME", "zonerouter.io/gateway-controller", text(&g.Controller, "NAME"),
			"Serve the GatewayClasses that have this controllerName. Routers of different shards need different ones."},
		{"gateway-addresses", "ZONEROUTER_GATEWAY_ADDRESSES", "", list(&g.Addresses, "CIDR", parsePrefix),
			"Local addresses, of which each Gateway gets one of its own."},
		{"gateway-ports", "ZONEROUTER_GATEWAY_PORTS", "20000-29999", parsed(&g.Ports, "FIRST-LAST", parsePortRange),
			"The router's ports to which the Services of Gateways lead."},
		{"gateway-service-type", "ZONEROUTER_GATEWAY_SERVICE_TYPE", "LoadBalancer", choice(&g.ServiceType, "LoadBalancer", "NodePort", "ClusterIP"),
			"The type of each Gateway's Service."},
	}
}

func parsePortRange(text string) ([2]uint16, error) {
	from, to, _ := strings.Cut(text, "-")
	first, err := strconv.ParseUint(from, 10, 16)
	last, err2 := strconv.ParseUint(to, 10, 16)
	if err != nil || err2 != nil || first == 0 || last < first {
		return [2]uint16{}, errors.New("expected a range of ports, such as 20000-29999")
	}
	return [2]uint16{uint16(first), uint16(last)}, nil
}
