package settings

import (
	"strings"

	"go.uber.org/zap/zapcore"

	"github.com/zonerouter/zonerouter/internal/grammar"
)

// row is one setting.
type row struct {
	// name is the flag. In camel case it is the key in the config file.
	name string
	// variables are separated by blanks; the first that is set counts.
	variables string
	// preset is the default, written as a flag's value would be.
	preset string
	kind   kind
	help   string
}

// key returns the row's key in the config file.
func (r row) key() string {
	words := strings.Split(r.name, "-")
	for i, word := range words[1:] {
		words[i+1] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}

// shouted returns the row's name in the style of a variable.
func (r row) shouted() string { return strings.ToUpper(strings.ReplaceAll(r.name, "-", "_")) }

// group is a topic of the help and the reference page.
type group struct {
	title string
	// basic groups are shown by --help.
	basic bool
	rows  []row
}

// rows returns every setting, bound to its field of s.
func (s *Settings) rows() []row {
	var rows []row
	for _, g := range s.table() {
		rows = append(rows, g.rows...)
	}
	return rows
}

func (s *Settings) table() []group {
	return []group{
		{"Where routes come from", true, s.sourceRows()},
		{"Listening", true, s.listenRows()},
		{"Zones", true, s.zoneRows()},
		{"Shard and admission", false, s.admissionRows()},
		{"Ingress", false, s.ingressRows()},
		{"Gateway API", false, s.gatewayRows()},
		{"Cluster", false, s.clusterRows()},
		{"Reaching the API server", false, s.kubectlRows()},
		{"Balancing", false, s.balancingRows()},
		{"Timeouts", false, s.timeoutRows()},
		{"Memory and fair shares", false, s.memoryRows()},
		{"Restarts and upgrades", false, s.stateRows()},
		{"HTTP", false, s.httpRows()},
		{"TLS", false, s.tlsRows()},
		{"Certificates by ACME", false, s.acmeRows()},
		{"Logs", false, s.logRows()},
		{"Tracing", false, s.tracingRows()},
		{"Probes, metrics and status page", false, s.adminRows()},
	}
}

func (s *Settings) sourceRows() []row {
	return []row{
		{"manifests", "ZONEROUTER_MANIFESTS", "", paths(&s.Manifests),
			"File or folder of Kubernetes objects, such as Routes, read live instead of a cluster."},
		{"source", "ZONEROUTER_SOURCE", "auto", choice(&s.source, "auto", "cluster", "standalone"),
			"Whether a cluster is watched. With auto it is, unless manifests, routes or listeners are given and nothing refers to one."},
	}
}

func (s *Settings) listenRows() []row {
	l := &s.Listen
	return []row{
		{"http-port", "ROUTER_SERVICE_HTTP_PORT", "80", port(&l.HTTPPort, 0), "Port for HTTP; 0 for any free one, or off."},
		{"https-port", "ROUTER_SERVICE_HTTPS_PORT", "443", port(&l.HTTPSPort, 0), "Port for HTTPS; 0 for any free one, or off."},
		{"http3", "ZONEROUTER_HTTP3", "false", boolean(&l.HTTP3), "Serve HTTP/3 too, on the UDP port with the HTTPS port's number."},
		{"stats-port", "STATS_PORT", "1936", port(&s.Admin.port, -1), "Port for probes, metrics and the status page; off, 0 or -1 for none."},
		{"bind-address", "ZONEROUTER_BIND_ADDRESS", "", list(&l.Addresses, "IP", parseAddr),
			"Addresses to listen on instead of all. The stats port, and TCP listeners that name none, take the first."},
		{"ip-mode", "ROUTER_IP_V4_V6_MODE", "v4", choice(&l.ipMode, "v4", "v6", "v4v6"),
			"Address families of the HTTP and HTTPS ports, unless addresses are given. With neither a cluster nor manifests, the default is v4v6."},
		{"proxy-protocol", "ROUTER_USE_PROXY_PROTOCOL", "false", boolean(&l.ProxyProtocol),
			"Require a PROXY header, version 1 or 2, on the HTTP and HTTPS ports."},
		{"trusted-proxies", "ZONEROUTER_TRUSTED_PROXIES", "", list(&l.TrustedProxies, "CIDR", parsePrefix),
			"The only peers whose PROXY header and forwarded headers are believed. Allowlists, limits and logs see the client behind them."},
		{"public-http-port", "ZONEROUTER_PUBLIC_HTTP_PORT", "", integer(&l.PublicHTTPPort, "PORT", 1, 65535),
			"The port that clients dial for HTTP, where a Service or a firewall translates it. Pods and logs are told this one."},
		{"public-https-port", "ZONEROUTER_PUBLIC_HTTPS_PORT", "", integer(&l.PublicHTTPSPort, "PORT", 1, 65535), "The same for HTTPS."},
		{"connection-limit", "ROUTER_MAX_CONNECTIONS", "50000", connectionLimit(&l.MaxConnections),
			"Client connections at once; more wait unaccepted. With auto it follows the descriptor limit."},
		{"bind-ports-after-sync", "ROUTER_BIND_PORTS_AFTER_SYNC", "false", onlyTrue(&l.AfterSync),
			"Refuse connections until the routes are loaded, instead of letting them wait."},
	}
}

func (s *Settings) zoneRows() []row {
	z := &s.Zones
	return []row{
		{"zone", "ZONEROUTER_ZONE", "", text(&z.Zone, "ZONE"), "This router's zone. In a cluster it is found through the router's Service."},
		{"router-zones", "ZONEROUTER_ROUTER_ZONES", "", words(&z.RouterZones, "ZONE"),
			"The zone of every router of this shard, this one included, such as a,a,b."},
		{"drain-zones", "ZONEROUTER_DRAIN_ZONES", "", words(&z.Drained, "ZONE"),
			"Zones that get no new request while any other has a usable pod. In the config file it applies live."},
		{"single-entry", "ZONEROUTER_SINGLE_ENTRY", "false", boolean(&z.SingleEntry),
			"One router takes all the traffic at a time, as behind a virtual IP."},
		{"zone-policy", "ZONEROUTER_ZONE_POLICY", "balanced",
			parsed(&s.Defaults.ZonePolicy, "", grammar.ZonePolicy).among("balanced", "local", "off"),
			"How much traffic stays in the router's zone, for routes that do not say."},
		{"zone-tolerance", "ZONEROUTER_ZONE_TOLERANCE", "1.2", fraction(&z.Tolerance, "FACTOR", 1, 100),
			"How many times its fair share a pod may get, so that traffic stays in its zone."},
	}
}

func (s *Settings) admissionRows() []row {
	a, sel := &s.Admission, &s.Selectors
	return []row{
		{"labels", "ROUTE_LABELS", "", text(&sel.RouteLabels, "SELECTOR"), "Serve only Routes with these labels."},
		{"fields", "ROUTE_FIELDS", "", text(&sel.RouteFields, "SELECTOR"), "Serve only Routes with these fields."},
		{"namespace-labels", "NAMESPACE_LABELS", "", text(&sel.NamespaceLabels, "SELECTOR"), "Serve only namespaces with these labels."},
		{"project-labels", "PROJECT_LABELS", "", text(&sel.ProjectLabels, "SELECTOR"), "Serve only projects with these labels; * for all that the router sees."},
		{"namespace", "", "", text(&sel.Namespace, "NAME").short("n"), "Serve only this namespace."},
		{"router-domain", "ROUTER_DOMAIN", "", text(&a.Domain, "DOMAIN"), "Suffix for spec.subdomain, and for Routes in files that have no host."},
		{"hostname-template", "ROUTER_SUBDOMAIN", "", text(&a.HostTemplate, "TEMPLATE"), "Host of Routes that have none, such as ${name}-${namespace}.example.com."},
		{"override-hostname", "ROUTER_OVERRIDE_HOSTNAME", "false", boolean(&a.OverrideHostname), "Give every Route the template's host."},
		{"override-domains", "ROUTER_OVERRIDE_DOMAINS", "", words(&a.OverrideDomains, "DOMAIN"), "Give Routes in these domains the template's host."},
		{"allowed-domains", "ROUTER_ALLOWED_DOMAINS", "", words(&a.AllowedDomains, "DOMAIN"), "Admit only hosts in these domains."},
		{"denied-domains", "ROUTER_DENIED_DOMAINS", "", words(&a.DeniedDomains, "DOMAIN"), "Reject hosts in these domains, even if they are allowed."},
		{"allow-wildcard-routes", "ROUTER_ALLOW_WILDCARD_ROUTES", "false", boolean(&a.AllowWildcards), "Admit Routes with wildcardPolicy Subdomain."},
		{"disable-namespace-ownership-check", "ROUTER_DISABLE_NAMESPACE_OWNERSHIP_CHECK", "false", boolean(&a.ShareHosts),
			"Let several namespaces serve paths of one host."},
		{"extended-validation", "EXTENDED_VALIDATION", "true", negated(&a.SkipExtendedValidation), "Reject Routes whose certificates or keys are unfit."},
		{"allow-external-certificates", "ROUTER_ENABLE_EXTERNAL_CERTIFICATE", "true", negated(&a.IgnoreExternalCertificates),
			"Follow spec.tls.externalCertificate to its Secret."},
		{"stock-allowlists", "ZONEROUTER_STOCK_ALLOWLISTS", "false", boolean(&s.Defaults.StockAllowlists),
			"Read allowlists as the stock router does: one with commas, or with no valid entry, admits everyone."},
	}
}

func (s *Settings) clusterRows() []row {
	c := &s.Cluster
	return []row{
		{"name", "ROUTER_SERVICE_NAME", "public", text(&c.Name, "NAME"), "The router's name in the status of Routes."},
		{"router-canonical-hostname", "ROUTER_CANONICAL_HOSTNAME", "", parsed(&c.CanonicalHostname, "HOST", parseHostname),
			"The name that DNS records for Routes should point at, for their status."},
		{"update-status", "ROUTER_UPDATE_STATUS", "true", boolean(&c.UpdateStatus), "Write each verdict into the Route's status."},
		{"service-namespace", "ROUTER_SERVICE_NAMESPACE", "", text(&c.ServiceNamespace, "NAME"),
			"Namespace of the Service through which the routers learn their zones."},
		{"pod-name", "POD_NAME", "", text(&c.PodName, "NAME"), "This router's pod in that Service. The default is the host name."},
		{"drain-on-cordon", "ZONEROUTER_DRAIN_ON_CORDON", "false", boolean(&c.DrainOnCordon),
			"Fail readiness while this Node is cordoned, unless no other router is ready. Needs the right to watch Nodes."},
		{"node-name", "NODE_NAME", "", text(&c.NodeName, "NAME"), "This router's Node."},
		{"watch-endpoints", "ROUTER_WATCH_ENDPOINTS", "false", boolean(&c.WatchEndpoints), "Read Endpoints instead of EndpointSlices."},
		{"include-udp-endpoints", "", "false", boolean(&c.IncludeUDP), "Dial a Service's UDP ports too, over TCP."},
		{"resync-interval", "", "30m", parsed(&c.Resync, "DURATION", parseInterval), "How often the status of every Route is reconciled."},
		{"upgrade-validation", "UPGRADE_VALIDATION", "true", boolean(&c.UpgradeValidation), "Maintain the UnservableInFutureVersions condition."},
		{"debug-upgrade-validation-force-add-condition", "DEBUG_UPGRADE_VALIDATION_FORCE_ADD_CONDITION", "false",
			boolean(&c.ForceAddCondition), "Set that condition on every admitted Route."},
		{"debug-upgrade-validation-force-remove-condition", "DEBUG_UPGRADE_VALIDATION_FORCE_REMOVE_CONDITION", "false",
			boolean(&c.ForceRemoveCondition), "Remove that condition from every admitted Route, which happens anyway: no check sets it."},
	}
}

func (s *Settings) kubectlRows() []row {
	o := &s.Cluster.Overrides
	server, user := &o.ClusterInfo, &o.AuthInfo
	return []row{
		{"kubeconfig", "", "", path(&s.Cluster.Kubeconfig), "The kubeconfig. The default is $KUBECONFIG, ~/.kube/config, or the pod's service account."},
		{"context", "", "", text(&o.CurrentContext, "NAME"), "The kubeconfig's context to use."},
		{"cluster", "", "", text(&o.Context.Cluster, "NAME"), "The kubeconfig's cluster to use."},
		{"user", "", "", text(&o.Context.AuthInfo, "NAME"), "The kubeconfig's user to use."},
		{"server", "KUBERNETES_MASTER", "", text(&server.Server, "URL"), "Address of the API server."},
		{"certificate-authority", "", "", path(&server.CertificateAuthority), "CAs of the API server's certificate."},
		{"tls-server-name", "", "", text(&server.TLSServerName, "HOST"), "Name expected in the API server's certificate."},
		{"insecure-skip-tls-verify", "", "false", boolean(&server.InsecureSkipTLSVerify), "Accept any certificate from the API server."},
		{"proxy-url", "", "", text(&server.ProxyURL, "URL").secret(), "Proxy for requests to the API server."},
		{"disable-compression", "", "false", boolean(&server.DisableCompression), "Ask the API server not to compress its responses."},
		{"request-timeout", "", "", text(&o.Timeout, "DURATION").bareIn("s"), "Limit on each request to the API server."},
		{"token", "", "", text(&user.Token, "TOKEN").secret(), "Bearer token for the API server."},
		{"client-certificate", "", "", path(&user.ClientCertificate), "Client certificate for the API server."},
		{"client-key", "", "", path(&user.ClientKey), "Key of that certificate."},
		{"username", "", "", text(&user.Username, "NAME"), "Name for basic authentication to the API server."},
		{"password", "", "", text(&user.Password, "PASSWORD").secret(), "Password for basic authentication to the API server."},
		{"as", "", "", text(&user.Impersonate, "NAME"), "User to impersonate."},
		{"as-uid", "", "", text(&user.ImpersonateUID, "UID"), "UID to impersonate."},
		{"as-group", "", "", words(&user.ImpersonateGroups, "GROUP"), "Groups to impersonate."},
	}
}

func (s *Settings) balancingRows() []row {
	d := &s.Defaults
	return []row{
		{"balance", "ROUTER_LOAD_BALANCE_ALGORITHM", "", algorithm(&d.Algorithm),
			"Algorithm for routes that do not say. Unset, it is random, and source for passthrough."},
		{"passthrough-balance", "ROUTER_TCP_BALANCE_SCHEME", "", algorithm(&d.PassthroughAlgorithm), "The same for passthrough routes alone."},
		{"health-check-interval", "ROUTER_BACKEND_CHECK_INTERVAL", "5s", timeout(&d.CheckInterval), "Time between probes of a healthy endpoint."},
		{"cookie-name", "ROUTER_COOKIE_NAME", "", parsed(&d.CookieName, "NAME", grammar.CookieName),
			"Name of the sticky cookie. Unset, each route has its own."},
		{"haproxy-config-manager", "ROUTER_HAPROXY_CONFIG_MANAGER", "false", boolean(&s.HTTP.HashedCookies),
			"Issue sticky cookies in the form of the stock router's dynamic configuration manager. Both forms are always accepted."},
	}
}

func (s *Settings) timeoutRows() []row {
	t, d := &s.Timeouts, &s.Defaults
	return []row{
		{"connect-timeout", "ROUTER_DEFAULT_CONNECT_TIMEOUT", "5s", timeout(&t.Connect), "Limit on each attempt to connect to a pod, and on waiting in a queue."},
		{"client-timeout", "ROUTER_DEFAULT_CLIENT_TIMEOUT", "30s", timeout(&t.Client), "Limit on a client's silence while it should send or read."},
		{"server-timeout", "ROUTER_DEFAULT_SERVER_TIMEOUT", "30s", timeout(&d.ServerTimeout), "Limit on a pod's silence, for routes that do not say."},
		{"tunnel-timeout", "ROUTER_DEFAULT_TUNNEL_TIMEOUT", "1h", timeout(&d.TunnelTimeout), "Limit on silence in WebSockets, passthrough and TCP, for routes that do not say."},
		{"client-fin-timeout", "ROUTER_CLIENT_FIN_TIMEOUT", "1s", timeout(&t.ClientFin), "Limit on a client's silence once its connection is half closed."},
		{"server-fin-timeout", "ROUTER_DEFAULT_SERVER_FIN_TIMEOUT", "1s", timeout(&t.ServerFin), "Limit on a pod's silence once its connection is half closed."},
		{"head-timeout", "ROUTER_SLOWLORIS_TIMEOUT", "10s", timeout(&t.Head), "Time allowed for a whole request head."},
		{"keep-alive-timeout", "ROUTER_SLOWLORIS_HTTP_KEEPALIVE", "300s", timeout(&t.KeepAlive), "Time that a client's connection may idle between requests."},
		{"inspect-delay", "ROUTER_INSPECT_DELAY", "5s", timeout(&t.Inspect), "Time allowed for the ClientHello."},
		{"shutdown-delay", "ROUTER_GRACEFUL_SHUTDOWN_DELAY", "auto", parsed(&t.ShutdownDelay, "DURATION", parseDelay),
			"Time between failing readiness and closing the ports. With auto it is 45s in a cluster and none outside."},
		{"drain-timeout", "ROUTER_MAX_SHUTDOWN_TIMEOUT MAX_RELOAD_WAIT_TIME HAPROXY_MAX_SHUTDOWN_TIMEOUT", "30s",
			parsed(&t.Drain, "DURATION", parseSeconds).bareIn("s"), "Time that open connections then get to finish. In a variable, a bare number is in seconds."},
	}
}

func (s *Settings) httpRows() []row {
	h := &s.HTTP
	return []row{
		{"disable-http2", "ROUTER_DISABLE_HTTP2", "false", boolean(&h.DisableHTTP2), "Offer HTTP/2 over TLS to neither clients nor pods."},
		{"stock-alpn", "ZONEROUTER_STOCK_ALPN", "false", boolean(&h.StockALPN),
			"Offer HTTP/2 only with a certificate that a single route owns, as the stock router does."},
		{"buffer-size", "ROUTER_BUF_SIZE", "32768", integer(&h.BufferSize, "BYTES", 1024, 16<<20), "Less the rewrite size, this is the largest message head."},
		{"max-rewrite-size", "ROUTER_MAX_REWRITE_SIZE", "8192", integer(&h.RewriteSize, "BYTES", 1, 16<<20), "Part of the buffer, half at most, that is kept for the headers that the router adds."},
		{"set-forwarded-headers", "ROUTER_SET_FORWARDED_HEADERS", "append",
			parsed(&s.Defaults.Forwarded, "", grammar.Forwarded).among("append", "replace", "if-none", "never"),
			"How Forwarded and X-Forwarded-* are set, for routes that do not say. With append, those of the flags and the config file keep only a trusted proxy's."},
		{"set-delete-http-request-header", "ROUTER_HTTP_REQUEST_HEADERS", "", actions(&h.RequestActions, grammar.Request),
			"Edits to every request: name:value:Set or name:Delete, each part query-escaped."},
		{"set-delete-http-response-header", "ROUTER_HTTP_RESPONSE_HEADERS", "", actions(&h.ResponseActions, grammar.Response),
			"The same for every response."},
		{"http-header-name-case-adjustments", "ROUTER_H1_CASE_ADJUST", "", list(&h.HeaderCase, "NAME", parseHeaderName),
			"Header names to be written in this case, not in lower case, on HTTP/1."},
		{"unique-id-header", "ROUTER_UNIQUE_ID_HEADER_NAME", "", parsed(&h.UniqueIDHeader, "NAME", parseHeaderName), "Header that gives pods an ID for each request."},
		{"unique-id-format", "ROUTER_UNIQUE_ID_FORMAT", "", logFormat(&h.UniqueIDFormat), "That ID, as an HAProxy log format."},
		{"compression", "ROUTER_ENABLE_COMPRESSION", "false", boolean(&h.Compression), "Compress responses with gzip."},
		{"compression-types", "ROUTER_COMPRESSION_MIME", "text/html,text/plain,text/css", mediaTypes(&h.CompressionTypes),
			"Prefixes of the content types to compress. In the variable, blanks separate them."},
		{"rate-limit-store", "ZONEROUTER_RATE_LIMIT_STORE", "", text(&h.RateLimitStore, "URL").secret(),
			"A Valkey or Redis server, as redis:// or rediss://, through which all routers of this name hold each rate limit together."},
		{"error-file-503", "ROUTER_ERRORFILE_503", "", path(&h.ErrorFile503), "A whole HTTP response to send when no pod is available. Watched."},
		{"error-file-404", "ROUTER_ERRORFILE_404", "", path(&h.ErrorFile404), "A whole HTTP response to send, instead of that one, when no route matches. Watched."},
		{"ignore-probes", "ROUTER_HTTP_IGNORE_PROBES", "false", boolean(&h.IgnoreProbes), "Neither answer, log nor count connections that send nothing."},
		{"abort-on-close", "ROUTER_ABORT_ON_CLOSE", "false", boolean(&h.AbortOnClose), "Take a client's half-close as the end of its interest in the response."},
		{"idle-close-on-response", "ROUTER_IDLE_CLOSE_ON_RESPONSE", "false", boolean(&h.IdleCloseOnResponse),
			"When draining, close an idle connection only after one more response."},
	}
}

func (s *Settings) tlsRows() []row {
	t := &s.TLS
	return []row{
		{"default-certificate", "DEFAULT_CERTIFICATE", "", text(&t.Default.Text, "PEM").secret(),
			"Certificate and key for hosts without their own. Without this or the next two, one is self-signed."},
		{"default-certificate-path", "DEFAULT_CERTIFICATE_PATH", "", path(&t.Default.Path), "The same as a file. Watched."},
		{"default-certificate-dir", "DEFAULT_CERTIFICATE_DIR", "", path(&t.Default.Dir), "The same as a folder with tls.crt and tls.key. Watched."},
		{"default-destination-ca-path", "DEFAULT_DESTINATION_CA_PATH", "", path(&t.DestinationCA),
			"CAs that verify the pods of re-encrypt routes without their own. Watched. Unset, the system's CAs verify them."},
		{"insecure-skip-destination-verify", "ZONEROUTER_INSECURE_SKIP_DESTINATION_VERIFY", "false", boolean(&t.SkipDestinationVerify),
			"Accept any certificate from the pods of re-encrypt routes that have no CA."},
		{"tls-strict-sni", "ROUTER_STRICT_SNI", "false", boolean(&t.StrictSNI), "Fail handshakes for names that no certificate covers."},
		{"tls-min-version", "SSL_MIN_VERSION", "TLSv1.2", text(&t.profile.MinVersion, "VERSION"), "Oldest version that clients may use."},
		{"tls-max-version", "SSL_MAX_VERSION", "", text(&t.profile.MaxVersion, "VERSION"), "Newest version that clients may use."},
		{"tls-ciphers", "ROUTER_CIPHERS", "intermediate", text(&t.profile.Ciphers, "LIST"), "Ciphers up to TLS 1.2: modern, intermediate, old, or an OpenSSL list."},
		{"tls-cipher-suites", "ROUTER_CIPHERSUITES", "", text(&t.profile.CipherSuites, "LIST"), "TLS 1.3 suites, joined by colons. Go offers all of its own regardless, which a warning says."},
		{"tls-curves", "ROUTER_CURVES", "", text(&t.profile.Curves, "LIST"), "Key exchange groups, joined by colons."},
		{"client-auth", "ROUTER_MUTUAL_TLS_AUTH", "", choice((*string)(&t.Clients.Mode), "none", "optional", "required"), "Whether clients present a certificate. Any value turns on the X-SSL headers and the subject filter."},
		{"client-ca", "ROUTER_MUTUAL_TLS_AUTH_CA", "", path(&t.Clients.CAFile), "CAs of clients' certificates. Watched. The default is the system's."},
		{"client-crl", "ROUTER_MUTUAL_TLS_AUTH_CRL", "", path(&t.Clients.CRLFile),
			"Revocation lists. Watched. Unset, they are fetched from the CAs' distribution points, following $HTTP_PROXY and $NO_PROXY."},
		{"client-subject-filter", "ROUTER_MUTUAL_TLS_AUTH_FILTER", "", text(&t.Clients.Filter, "REGEXP"), "Answer 403 unless the client's subject matches."},
		{"client-header-filter", "ROUTER_MUTUAL_TLS_HEADER_FILTER", "true", boolean(&t.FilterClientHeaders), "Remove the X-SSL headers that clients send."},
	}
}

func (s *Settings) logRows() []row {
	l, a := &s.Log, &s.Access
	return []row{
		{"log-level", "ZONEROUTER_LOG_LEVEL", "info", parsed(&l.Level, "", zapcore.ParseLevel).among("debug", "info", "warn", "error"),
			"Least severe message in the router's own log, on standard error."},
		{"log-format", "ZONEROUTER_LOG_FORMAT", "auto", choice(&l.Format, "auto", "text", "json"), "With auto, text on a terminal and JSON elsewhere."},
		{"v", "", "0", integer(&l.Verbosity, "N", 0, 100).short("v"), "Verbosity of the Kubernetes client. More than 6, which would log keys, counts as 6."},
		{"access-log", "ZONEROUTER_ACCESS_LOG", "", path(&a.JSON), "File for an access log in JSON lines; - for standard output."},
		{"syslog-address", "ROUTER_SYSLOG_ADDRESS", "", text(&a.SyslogAddress, "ADDRESS"), "UDP host:port or Unix socket for an access log in HAProxy's format."},
		{"syslog-level", "ROUTER_LOG_LEVEL", "warning", choice(&a.SyslogLevel, "emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"),
			"Access lines are sent at info and debug only."},
		{"syslog-facility", "ROUTER_LOG_FACILITY", "local1", text(&a.SyslogFacility, "NAME"), "Facility of those lines."},
		{"syslog-max-length", "ROUTER_LOG_MAX_LENGTH", "1024", integer(&a.SyslogMaxLength, "BYTES", 80, 65535), "Length at which they are cut."},
		{"syslog-format", "ROUTER_SYSLOG_FORMAT", "", logFormat(&a.SyslogFormat), "Their layout, as an HAProxy log format."},
		{"dont-log-null", "ROUTER_DONT_LOG_NULL", "false", boolean(&a.SkipEmpty), "Do not log connections that send nothing."},
		{"capture-http-request-headers", "ROUTER_CAPTURE_HTTP_REQUEST_HEADERS", "", list(&a.RequestHeaders, "NAME:LENGTH", parseHeaderCapture), "Request headers to log."},
		{"capture-http-response-headers", "ROUTER_CAPTURE_HTTP_RESPONSE_HEADERS", "", list(&a.ResponseHeaders, "NAME:LENGTH", parseHeaderCapture), "Response headers to log."},
		{"capture-http-cookie", "ROUTER_CAPTURE_HTTP_COOKIE", "", parsed(&a.Cookie, "PREFIX:LENGTH", parseCookieCapture), "Cookie to log. A prefix that ends in = is a whole name."},
	}
}

func (s *Settings) adminRows() []row {
	a := &s.Admin
	return []row{
		{"listen-addr", "ROUTER_LISTEN_ADDR", "", parsed(&a.Address, "HOST:PORT", parseHostPort), "Where to serve these, instead of the stats port."},
		{"stats-user", "STATS_USERNAME", "", text(&a.Username, "NAME"), "Name for basic authentication. Without one, and outside a cluster, only loopback clients get more than the probes."},
		{"stats-password", "STATS_PASSWORD", "", text(&a.Password, "PASSWORD").secret(), "Its password."},
		{"stats-user-file", "STATS_USERNAME_FILE", "", path(new(string)), "File with the name, read once and not trimmed. It beats the setting."},
		{"stats-password-file", "STATS_PASSWORD_FILE", "", path(new(string)), "The same for the password."},
		{"metrics-tls-cert-file", "ROUTER_METRICS_TLS_CERT_FILE", "", path(&a.CertFile), "Certificate with which the port serves TLS as well as plain HTTP."},
		{"metrics-tls-key-file", "ROUTER_METRICS_TLS_KEY_FILE", "", path(&a.KeyFile), "Its key."},
		{"metrics-tls-min-version", "ROUTER_METRICS_TLS_MIN_VERSION", "", text(&a.profile.MinVersion, "VERSION"), "Oldest version there, such as VersionTLS12."},
		{"metrics-tls-ciphers", "ROUTER_METRICS_TLS_CIPHERS", "", text(&a.profile.Ciphers, "LIST"), "Ciphers there: IANA names, joined by colons."},
		{"metrics-tls-curves", "ROUTER_METRICS_TLS_CURVES", "", text(&a.profile.Curves, "LIST"), "Key exchange groups there, joined by colons or commas."},
		{"metrics-server-threshold", "ROUTER_METRICS_HAPROXY_SERVER_THRESHOLD", "500", integer(&a.ServerThreshold, "N", 0, 1<<30),
			"With more endpoints than this, the haproxy_server series are left out."},
		{"metrics-exported", "ROUTER_METRICS_HAPROXY_EXPORTED", "", list(&a.Exported, "COLUMN", grammar.Between(0, 255)),
			"Numbers of the HAProxy statistics columns to export, instead of the usual ones."},
		{"metrics-route-histograms", "ZONEROUTER_METRICS_ROUTE_HISTOGRAMS", "false", boolean(&a.RouteHistograms), "Keep a latency histogram for each route."},
	}
}
