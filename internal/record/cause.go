package record

// Cause is why an exchange or a connection did not end normally. It goes to
// logs and metrics, never to the client.
type Cause uint8

// The causes.
const (
	CauseNone Cause = iota

	// Before any request.
	CauseEmptyConnection
	CauseBadProxyHeader
	CauseClientHandshake
	CauseDottedServerName

	// The client's doing.
	CauseBadRequest
	CauseHeadTooLarge
	CauseClientTimeout
	CauseClientAbort

	// The router's decision.
	CauseNoRoute
	CauseRedirect
	CauseFixedResponse
	CauseClientCertificate
	CauseLogin
	CauseGuardFailed
	CauseBodyTooLarge
	CauseAllowlist
	CauseRateLimit
	CauseMisdirected
	CauseHeadOverflow
	CauseLoop
	CauseOverloaded
	CauseNamespaceLimit
	CauseShed
	CauseShedIdle
	CauseShutdown
	CausePanic

	// The pods' doing.
	CauseNoEndpoint
	CauseQueueTimeout
	CauseConnectFailed
	CausePodHandshake
	CausePodUnreachable
	CausePodClosed
	CausePodTimeout
	CauseBadResponse

	// CauseTunnelTimeout is silence on both sides of a tunnel.
	CauseTunnelTimeout

	// Causes is how many there are.
	Causes
)

var causeNames = [Causes]string{
	CauseEmptyConnection:   "empty_connection",
	CauseBadProxyHeader:    "bad_proxy_header",
	CauseClientHandshake:   "client_handshake",
	CauseBadRequest:        "bad_request",
	CauseHeadTooLarge:      "head_too_large",
	CauseClientTimeout:     "client_timeout",
	CauseClientAbort:       "client_abort",
	CauseNoRoute:           "no_route",
	CauseRedirect:          "redirect",
	CauseClientCertificate: "client_certificate",
	CauseAllowlist:         "allowlist",
	CauseRateLimit:         "rate_limit",
	CauseMisdirected:       "misdirected",
	CauseHeadOverflow:      "head_overflow",
	CauseDottedServerName:  "client_sni_dot",
	CauseFixedResponse:     "fixed_response",
	CauseLogin:             "login",
	CauseGuardFailed:       "guard_failed",
	CauseBodyTooLarge:      "body_too_large",
	CauseLoop:              "loop",
	CauseOverloaded:        "overloaded",
	CauseNamespaceLimit:    "namespace_limit",
	CauseShed:              "shed",
	CauseShedIdle:          "shed_idle",
	CauseShutdown:          "shutdown",
	CausePanic:             "panic",
	CauseNoEndpoint:        "no_endpoint",
	CauseQueueTimeout:      "queue_timeout",
	CauseConnectFailed:     "connect_failed",
	CausePodHandshake:      "pod_handshake",
	CausePodUnreachable:    "pod_unreachable",
	CausePodClosed:         "pod_closed",
	CausePodTimeout:        "pod_timeout",
	CauseBadResponse:       "bad_response",
	CauseTunnelTimeout:     "tunnel_timeout",
}

// String returns the cause as a metric label. It is empty for CauseNone.
func (c Cause) String() string { return causeNames[c] }

// Failure reports whether something went wrong. An answer that the route asks for is no failure.
func (c Cause) Failure() bool { return c != CauseNone && c != CauseRedirect && c != CauseFixedResponse }
