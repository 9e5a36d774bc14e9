package explain

import (
	"cmp"

	"github.com/zonerouter/zonerouter/internal/record"
)

//go:generate go test -run TestTroubleshootingPage -update

// Advice says what a cause means, and what to do about it.
type Advice struct {
	Meaning string `json:"meaning"`
	Fix     string `json:"fix,omitempty"`
}

// Advise returns the advice for a cause.
func Advise(c record.Cause) Advice { return Advice{causes[c].meaning, causes[c].fix} }

// causeName gives a name to the pod's own 5xx too, which is no failure of the router's.
func causeName(c record.Cause) string { return cmp.Or(c.String(), "pod_error") }

// causes is also the table in docs/troubleshooting.md.
var causes = [record.Causes]struct{ sees, meaning, fix string }{
	record.CauseNone: {"", "The pod itself answered with a 5xx.", "See the pod's own log."},
	record.CauseEmptyConnection: {
		"400, 408 or nothing", "The client connected and sent nothing.",
		"This is usually a load balancer's TCP probe. Set ROUTER_HTTP_IGNORE_PROBES to leave those out.",
	},
	record.CauseBadProxyHeader: {
		"closed", "The connection did not start with a valid PROXY header.",
		"Have the load balancer send one, or unset ROUTER_USE_PROXY_PROTOCOL.",
	},
	record.CauseClientHandshake: {
		"TLS error", "The client's TLS handshake failed.",
		"Check that the client speaks TLS, trusts the certificate, shares a version and cipher, and has any client certificate required.",
	},
	record.CauseDottedServerName: {
		"TLS error", "The TLS server name ends in a dot, which RFC 6066 forbids and the router's TLS refuses.",
		"Leave the dot out of the https URL.",
	},
	record.CauseBadRequest: {
		"400", "The request is malformed, or its framing is ambiguous.",
		"Mend the client. If a load balancer sends PROXY headers, set ROUTER_USE_PROXY_PROTOCOL.",
	},
	record.CauseHeadTooLarge: {
		"414 or 431", "The request's head is larger than the limit.",
		"Look for oversized cookies, or raise ROUTER_BUF_SIZE.",
	},
	record.CauseClientTimeout: {
		"408 or cut off", "The client was too slow to send its request or to read the response.",
		"Raise ROUTER_SLOWLORIS_TIMEOUT for heads, or ROUTER_DEFAULT_CLIENT_TIMEOUT for bodies.",
	},
	record.CauseClientAbort: {
		"nothing", "The client went away before the exchange ended.",
		"A few are normal. Many mean that clients give up on a slow pod.",
	},
	record.CauseNoRoute: {
		"503, or the 404 page", "No admitted route has this host and path on this port.",
		"Create a route for it, or check that its route is admitted, is in this router's shard and serves this scheme.",
	},
	record.CauseRedirect:      {"3xx", "The route redirects, as from plain HTTP to HTTPS.", ""},
	record.CauseFixedResponse: {"as the route says", "The route has a fixed response or a maintenance page, or this is a CORS preflight.", ""},
	record.CauseLogin: {
		"401, 403 or a redirect", "The route needs a login, and the request has none that is valid.",
		"Send valid credentials. The access log says what was wrong with them.",
	},
	record.CauseGuardFailed: {
		"500 or 503", "One of the route's guards cannot be applied or checked, so the request is refused.",
		"See the route's warnings for a mistake or a missing Secret, and check that its auth server or key URL answers.",
	},
	record.CauseBodyTooLarge: {
		"413", "The request's body is larger than the route's limit.",
		"Raise the route's body limit.",
	},
	record.CauseClientCertificate: {
		"403", "The client has no certificate whose subject is allowed.",
		"Present a certificate that matches ROUTER_MUTUAL_TLS_AUTH_FILTER.",
	},
	record.CauseAllowlist: {
		"closed, or 403", "The client's address is not in the route's allowlist.",
		"Add it to the ip_allowlist annotation. If the address is a load balancer's, turn on the PROXY protocol.",
	},
	record.CauseRateLimit: {
		"closed, or 429", "The client is over one of the route's rate limits.",
		"Raise the limit. Clients behind one address share a limit.",
	},
	record.CauseMisdirected: {
		"421", "An HTTP/2 connection made for another host asked for a passthrough host. Also a stream that is reset because NTLM needs HTTP/1.1, which browsers then use.",
		"The client should retry on a new connection. To avoid it, use a certificate that does not cover the passthrough host.",
	},
	record.CauseHeadOverflow: {
		"500", "The headers that the router adds make the head too large.",
		"Shorten the header actions, or raise ROUTER_BUF_SIZE and ROUTER_MAX_REWRITE_SIZE.",
	},
	record.CauseLoop: {
		"508 or closed", "The route leads back into this router, or round and round through several.",
		"Remove the routers' own addresses from the route's endpoints.",
	},
	record.CauseOverloaded: {
		"503 or closed", "Memory or connections ran short, and this route held more than its share.",
		"Look for clients that stall on this route, or give the router more memory.",
	},
	record.CauseNamespaceLimit: {
		"503 or closed", "The route's namespace was at the limit that the operator has set.",
		"Raise the limit, or find what keeps so much of the namespace's work in flight.",
	},
	record.CauseShed: {
		"cut off", "Memory or connections ran short, and the router reset this stalled transfer.",
		"Look for clients that stall on this route, or give the router more memory.",
	},
	record.CauseShedIdle: {
		"closed", "Memory or connections ran short, and the router closed this idle connection.",
		"Clients connect again. If it happens often, give the router more memory.",
	},
	record.CauseShutdown: {
		"cut off", "The router stopped before the exchange ended.",
		"Raise ROUTER_MAX_SHUTDOWN_TIMEOUT, or have long-lived clients reconnect.",
	},
	record.CausePanic: {
		"cut off", "A fault in the router ended this exchange, and no other.",
		"Report it, with the stack trace from the router's log.",
	},
	record.CauseNoEndpoint: {
		"503", "The route has no pod to send it to.",
		"Check that the service has ready pods and a weight above 0, and that spec.port.targetPort is a port's name or the pod's port number.",
	},
	record.CauseQueueTimeout: {
		"503", "Every pod was at its limit for as long as the connect timeout.",
		"Add pods, or raise the pod-concurrent-connections annotation.",
	},
	record.CauseConnectFailed: {
		"503", "Each attempt to connect to a pod was refused or timed out.",
		"Check that the pods listen on that port on all addresses, and that no NetworkPolicy shuts the router out.",
	},
	record.CausePodHandshake: {
		"503", "TLS to the pod failed, or its certificate was not trusted.",
		"Check that the port speaks TLS, and that destinationCACertificate or the service CA signed the pod's certificate. Without either, the system's CAs apply; zonerouter.io/insecure-skip-verify turns the check off.",
	},
	record.CausePodUnreachable: {
		"502 or 503", "The pod stopped answering altogether, and the request could not go elsewhere.",
		"Look for a lost node or zone. Only a GET, HEAD or OPTIONS without a body is sent a second time.",
	},
	record.CausePodClosed: {
		"502 or cut off", "The pod closed the connection before its response was complete.",
		"Look for crashes and restarts, for pods that exit without draining, and for a TLS port behind a route that is not re-encrypt.",
	},
	record.CausePodTimeout: {
		"504 or cut off", "The pod was silent for longer than the route's timeout.",
		"Make it answer sooner, or raise the timeout annotation.",
	},
	record.CauseBadResponse: {
		"502 or cut off", "The pod's response is malformed, or its head is too large.",
		"Check that the port speaks HTTP, and that appProtocol is h2c exactly where it speaks HTTP/2. For large heads, raise ROUTER_BUF_SIZE.",
	},
	record.CauseTunnelTimeout: {
		"closed", "A WebSocket or relayed connection was silent both ways for the tunnel timeout.",
		"Send pings, or raise the timeout-tunnel annotation.",
	},
}
