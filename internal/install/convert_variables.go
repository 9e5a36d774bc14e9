package install

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file gives each field the variable that the ingress operator gives it.

func (c *conversion) admission() {
	c.put("ROUTE_LABELS", c.selectorText("routeSelector", c.spec.RouteSelector))
	c.put("NAMESPACE_LABELS", c.selectorText("namespaceSelector", c.spec.NamespaceSelector))
	a := c.spec.RouteAdmission
	c.flag("ROUTER_ALLOW_WILDCARD_ROUTES", "routeAdmission.wildcardPolicy", a.WildcardPolicy, "WildcardsDisallowed", "WildcardsAllowed")
	c.flag("ROUTER_DISABLE_NAMESPACE_OWNERSHIP_CHECK", "routeAdmission.namespaceOwnership", a.NamespaceOwnership, "Strict", "InterNamespaceAllowed")
}

const operatorAnnotation = "ingress.operator.openshift.io/"

func (c *conversion) http() {
	s, h := c.spec, c.spec.HTTPHeaders
	text, given := c.ic.Metadata.Annotations[operatorAnnotation+"default-enable-http2"]
	if enabled, _ := strconv.ParseBool(text); !enabled { // To the operator too, a bad value is false.
		c.Env["ROUTER_DISABLE_HTTP2"] = "true"
	}
	if !given {
		c.note("HTTP/2 is off, as for the stock router unless the cluster's Ingress config enables it. To turn it on, give --env ROUTER_DISABLE_HTTP2=false.")
	}
	c.put("ROUTER_SET_FORWARDED_HEADERS", c.word("httpHeaders.forwardedHeaderPolicy", h.ForwardedHeaderPolicy,
		map[string]string{"Append": "append", "Replace": "replace", "IfNone": "if-none", "Never": "never"}))
	c.put("ROUTER_HTTP_REQUEST_HEADERS", joined(h.Actions.Request, ",", headerAction.variable))
	c.put("ROUTER_HTTP_RESPONSE_HEADERS", joined(h.Actions.Response, ",", headerAction.variable))
	c.put("ROUTER_H1_CASE_ADJUST", strings.Join(h.CaseAdjustments, ","))
	if h.UniqueID.Name != "" {
		c.put("ROUTER_UNIQUE_ID_HEADER_NAME", h.UniqueID.Name)
		c.put("ROUTER_UNIQUE_ID_FORMAT", strconv.Quote(cmp.Or(h.UniqueID.Format, "%{+X}o %ci:%cp_%fi:%fp_%Ts_%rt:%pid")))
	}
	if types := s.HTTPCompression.MimeTypes; len(types) > 0 {
		c.put("ROUTER_ENABLE_COMPRESSION", "true")
		c.put("ROUTER_COMPRESSION_MIME", joined(types, " ", func(t string) string {
			if strings.ContainsAny(t, ` "`) {
				return `"` + strings.ReplaceAll(t, `"`, `""`) + `"`
			}
			return t
		}))
	}
	if s.ErrorPages.Name != "" {
		// The ConfigMap that is named is in openshift-config. This is the operator's copy.
		c.configMaps["error-pages"] = c.ic.Metadata.Name + "-errorpages"
		c.put("ROUTER_ERRORFILE_503", mounts+"error-pages/error-page-503.http")
		c.put("ROUTER_ERRORFILE_404", mounts+"error-pages/error-page-404.http")
	}
	c.flag("ROUTER_HTTP_IGNORE_PROBES", "httpEmptyRequestsPolicy", s.EmptyRequests, "Respond", "Ignore")
	c.flag("ROUTER_ABORT_ON_CLOSE", "closedClientConnectionPolicy", s.ClosedClients, "Continue", "Abort")
	c.flag("ROUTER_IDLE_CLOSE_ON_RESPONSE", "idleConnectionTerminationPolicy", s.IdleConnections, "Immediate", "Deferred")
}

func joined[T any](items []T, separator string, text func(T) string) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, text(item))
	}
	return strings.Join(texts, separator)
}

func (a headerAction) variable() string {
	if a.Action.Type == "Set" {
		return url.QueryEscape(a.Name) + ":" + url.QueryEscape(a.Action.Set.Value) + ":Set"
	}
	return url.QueryEscape(a.Name) + ":" + url.QueryEscape(a.Action.Type)
}

func (h capturedHeader) variable() string { return fmt.Sprintf("%s:%d", h.Name, h.MaxLength) }

// positive is empty for a number that stands for the default.
func positive(n int) string {
	if n <= 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// timeText writes a duration in the one unit that a TIME has.
func timeText(d time.Duration) string {
	switch d = min(d, math.MaxInt32*time.Millisecond); {
	case d <= 0:
		return ""
	case d%time.Second == 0:
		return fmt.Sprintf("%ds", d/time.Second)
	}
	return fmt.Sprintf("%dms", (d+time.Millisecond-1)/time.Millisecond)
}

func (c *conversion) tuning() {
	t, overrides := &c.spec.Tuning, c.spec.Overrides
	for variable, d := range map[string]metav1.Duration{
		"ROUTER_DEFAULT_CONNECT_TIMEOUT":    t.ConnectTimeout,
		"ROUTER_DEFAULT_CLIENT_TIMEOUT":     t.ClientTimeout,
		"ROUTER_CLIENT_FIN_TIMEOUT":         t.ClientFinTimeout,
		"ROUTER_DEFAULT_SERVER_TIMEOUT":     t.ServerTimeout,
		"ROUTER_DEFAULT_SERVER_FIN_TIMEOUT": t.ServerFinTimeout,
		"ROUTER_DEFAULT_TUNNEL_TIMEOUT":     t.TunnelTimeout,
		"ROUTER_SLOWLORIS_HTTP_KEEPALIVE":   t.KeepAliveTimeout,
		"ROUTER_INSPECT_DELAY":              t.InspectDelay,
		"ROUTER_BACKEND_CHECK_INTERVAL":     t.HealthCheckInterval,
	} {
		c.put(variable, timeText(d.Duration))
	}
	c.put("ROUTER_BUF_SIZE", positive(t.BufferBytes))
	c.put("ROUTER_MAX_REWRITE_SIZE", positive(t.MaxRewriteBytes))
	if c.put("ROUTER_MAX_CONNECTIONS", positive(t.MaxConnections)); t.MaxConnections == -1 {
		c.put("ROUTER_MAX_CONNECTIONS", "auto")
	}
	// The operator takes any other algorithm for random.
	if overrides.LoadBalancingAlgorithm == "leastconn" {
		c.put("ROUTER_LOAD_BALANCE_ALGORITHM", "leastconn")
		c.put("ROUTER_TCP_BALANCE_SCHEME", "source")
	}
	if dynamic, _ := strconv.ParseBool(overrides.DynamicConfigManager); dynamic || t.ConfigurationManagement == "Dynamic" {
		c.put("ROUTER_HAPROXY_CONFIG_MANAGER", "true")
	}
	if t.ThreadCount > 0 {
		c.lost("spec.tuningOptions.threadCount", "the router uses the CPUs that it is given; --env GOMAXPROCS=N limits that")
	}
	if t.ReloadInterval.Duration > 0 {
		c.lost("spec.tuningOptions.reloadInterval", "there are no reloads")
	}
	if c.ic.Metadata.Annotations[operatorAnnotation+"hard-stop-after"] != "" {
		c.lost("the annotation hard-stop-after", "there are no reloads, so no old processes")
	}
}

var (
	intermediateCiphers = strings.Fields(`ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 ECDHE-ECDSA-AES256-GCM-SHA384
		ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-CHACHA20-POLY1305 ECDHE-RSA-CHACHA20-POLY1305`)
	// oldCiphers are the further ones of that profile which Go has.
	oldCiphers = strings.Fields(`ECDHE-ECDSA-AES128-SHA256 ECDHE-RSA-AES128-SHA256 ECDHE-ECDSA-AES128-SHA ECDHE-RSA-AES128-SHA
		ECDHE-ECDSA-AES256-SHA ECDHE-RSA-AES256-SHA AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-SHA256 AES128-SHA AES256-SHA DES-CBC3-SHA`)
	namedProfiles = map[string]tlsProfile{
		"Modern":       {MinVersion: "VersionTLS13"},
		"Intermediate": {MinVersion: "VersionTLS12", Ciphers: intermediateCiphers},
		"Old":          {MinVersion: "VersionTLS10", Ciphers: slices.Concat(intermediateCiphers, oldCiphers)},
	}
)

func (c *conversion) tls() {
	chosen := c.spec.TLSSecurityProfile
	profile, named := namedProfiles[chosen.Type]
	switch {
	case named:
	case chosen.Type == "Custom":
		profile = chosen.Custom
	case chosen.Type != "":
		c.fail("spec.tlsSecurityProfile.type: %.60q is not one of Old, Intermediate, Modern, Custom", chosen.Type)
	case c.ic.Status.TLSProfile.MinVersion != "":
		profile = c.ic.Status.TLSProfile // It comes from the cluster's APIServer config.
	default:
		profile = namedProfiles["Intermediate"]
	}
	var ciphers, suites []string
	for _, name := range profile.Ciphers {
		if strings.HasPrefix(name, "TLS_") {
			suites = append(suites, name)
		} else {
			ciphers = append(ciphers, name)
		}
	}
	c.put("ROUTER_CIPHERS", strings.Join(ciphers, ":"))
	c.put("ROUTER_CIPHERSUITES", strings.Join(suites, ":"))
	c.put("ROUTER_CURVES", strings.Join(profile.Groups, ":"))
	c.put("SSL_MIN_VERSION", c.word("tlsSecurityProfile.custom.minTLSVersion", profile.MinVersion,
		map[string]string{"VersionTLS10": "TLSv1.1", "VersionTLS11": "TLSv1.1", "VersionTLS12": "TLSv1.2", "VersionTLS13": "TLSv1.3"}))
}

func (c *conversion) clientTLS() {
	client := c.spec.ClientTLS
	c.put("ROUTER_MUTUAL_TLS_HEADER_FILTER", c.spec.Overrides.MutualTLSHeaderFilter)
	if client.Policy == "" {
		return
	}
	c.put("ROUTER_MUTUAL_TLS_AUTH", c.word("clientTLS.clientCertificatePolicy", client.Policy, map[string]string{"Required": "required", "Optional": "optional"}))
	if client.CA.Name == "" {
		c.fail("spec.clientTLS.clientCA.name is missing, so any public CA could vouch for a client")
	}
	c.configMaps["client-ca"] = "router-client-ca-" + c.ic.Metadata.Name
	c.put("ROUTER_MUTUAL_TLS_AUTH_CA", mounts+"client-ca/ca-bundle.pem")
	for _, pattern := range client.Subjects {
		if _, err := regexp.Compile(pattern); err != nil {
			c.fail("spec.clientTLS.allowedSubjectPatterns: the router's patterns are RE2, not PCRE: %w", err)
		}
	}
	if len(client.Subjects) > 0 {
		c.put("ROUTER_MUTUAL_TLS_AUTH_FILTER", "(?:"+strings.Join(client.Subjects, "|")+")")
	}
}

func (c *conversion) logging() {
	access := c.spec.Logging.Access
	if access == nil {
		return
	}
	to := access.Destination
	switch c.word("logging.access.destination.type", to.Type, map[string]string{"Container": "stdout", "Syslog": "syslog"}) {
	case "stdout":
		c.put("ZONEROUTER_ACCESS_LOG", "-")
		c.lost("the layout and maxLength of container logging", "the access log is JSON lines, on the standard output of the router's own container")
	case "syslog":
		c.put("ROUTER_SYSLOG_ADDRESS", net.JoinHostPort(to.Syslog.Address, strconv.Itoa(to.Syslog.Port)))
		c.put("ROUTER_LOG_LEVEL", "info")
		c.put("ROUTER_LOG_FACILITY", to.Syslog.Facility)
		c.put("ROUTER_LOG_MAX_LENGTH", positive(to.Syslog.MaxLength))
		if access.Format != "" {
			c.put("ROUTER_SYSLOG_FORMAT", strconv.Quote(access.Format))
		}
	}
	c.flag("ROUTER_DONT_LOG_NULL", "logging.access.logEmptyRequests", access.EmptyRequests, "Log", "Ignore")
	c.put("ROUTER_CAPTURE_HTTP_REQUEST_HEADERS", joined(access.Headers.Request, ",", capturedHeader.variable))
	c.put("ROUTER_CAPTURE_HTTP_RESPONSE_HEADERS", joined(access.Headers.Response, ",", capturedHeader.variable))
	if len(access.Cookies) > 0 {
		cookie := access.Cookies[0] // The API allows one.
		prefix := c.word("logging.access.httpCaptureCookies[0].matchType", cookie.MatchType, map[string]string{"Exact": cookie.Name + "=", "Prefix": cookie.NamePrefix})
		c.put("ROUTER_CAPTURE_HTTP_COOKIE", fmt.Sprintf("%s:%d", prefix, cmp.Or(cookie.MaxLength, 256)))
	}
}
