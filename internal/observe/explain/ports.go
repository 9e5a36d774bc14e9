package explain

import (
	"fmt"
	"slices"

	"github.com/zonerouter/zonerouter/internal/observe/live"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/table"
)

// whyClosed returns nothing if the router listens where the probe dials, and for its scheme.
func whyClosed(router *live.Router, probe proxy.Probe, trace *proxy.Trace) (summary, fix string) {
	port := int(probe.Dialled.Port())
	closed := func(l *table.Listener) bool { return l != nil && !router.Offline && !router.Proxy.Listening(l.Address) }
	const retries = "Its log says why. It tries again every few seconds."
	switch at, direct := trace.Listener, trace.Direct; {
	case closed(at):
		return fmt.Sprintf("The router cannot listen on %s for the %s.", at.Address, at.Scope), retries
	case closed(direct):
		return "The router cannot listen on " + direct.Address + ".", retries
	case direct != nil && direct.Protocol != table.ProtocolTCP && probe.Secure != (direct.Protocol == table.ProtocolTLS):
		return wrongScheme(port, probe.Secure)
	case at != nil || direct != nil:
		return "", ""
	case probe.Gateway != table.ID{}:
		return fmt.Sprintf("This router serves no %s with the port %d for this scheme.", called(probe.Gateway), port),
			"See the Gateway's status, or \"zonerouter check\"."
	}

	own, other := router.Ports()
	usual, flag := 80, "--public-http-port"
	if probe.Secure {
		own, other, usual, flag = other, own, 443, "--public-https-port"
	}
	switch {
	case slices.Contains(own, port):
	case slices.Contains(other, port):
		return wrongScheme(port, probe.Secure)
	case own == nil:
		return "The router does not listen for this scheme.", "Open the port with --http-port or --https-port."
	case port != usual: // That one is taken to be a load balancer's.
		return fmt.Sprintf("The router does not listen on the port %d for this scheme, but on %d.", port, own[0]),
			"If a load balancer leads from the one to the other, leave the port out of the URL, or tell the router with " + flag + "."
	}
	return "", ""
}

func wrongScheme(port int, secure bool) (summary, fix string) {
	if secure {
		return fmt.Sprintf("The TLS handshake fails: the port %d speaks plain HTTP.", port), "Use http://, or the HTTPS port."
	}
	return fmt.Sprintf("The request fails: the port %d expects TLS.", port), "Use https://, or the HTTP port."
}
