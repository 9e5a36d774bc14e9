package settings

import (
	"strings"
)

// inert is a group of stock settings that are accepted and have no effect.
type inert struct {
	// names are flags, with their dashes, and variables, separated by blanks.
	// A flag that needs no value ends in a question mark.
	names string
	// warning marks those that somebody may be relying on.
	warning bool
	reason  string
}

// stockTemplate is what the stock image sets TEMPLATE_FILE to.
const stockTemplate = "/var/lib/haproxy/conf/haproxy-config.template"

var inerts = []inert{
	{"--ciphers", true, "the stock router ignores this flag too, and enforcing it could break clients; use --tls-ciphers or ROUTER_CIPHERS"},
	{"--strict-sni?", true, "the stock router ignores this flag too, and enforcing it could break clients; use --tls-strict-sni or ROUTER_STRICT_SNI"},
	{"--max-connections", true, "the stock router ignores this flag too, and enforcing it could break clients; use --connection-limit or ROUTER_MAX_CONNECTIONS"},
	{"TEMPLATE_FILE --template", true, "there is no HAProxy template, so whatever a custom one adds is missing"},
	{"RELOAD_SCRIPT --reload RELOAD_INTERVAL --interval COMMIT_INTERVAL --commit-interval ROUTER_HARD_STOP_AFTER", false,
		"changes apply at once, without a reload"},
	{"ROUTER_MAX_DYNAMIC_SERVERS --max-dynamic-servers ROUTER_BLUEPRINT_ROUTE_NAMESPACE --blueprint-route-namespace " +
		"ROUTER_BLUEPRINT_ROUTE_LABELS --blueprint-route-labels ROUTER_BLUEPRINT_ROUTE_POOL_SIZE --blueprint-route-pool-size", false,
		"routes and endpoints need no slots set aside"},
	{"ROUTER_THREADS", false, "the number of threads follows the CPU limit, or GOMAXPROCS"},
	{"ROUTER_BACKEND_PROCESS_ENDPOINTS", false, "endpoints are kept in one order, so that all routers hash a client to the same pod"},
	{"ROUTER_BIND_PORTS_BEFORE_SYNC", false, "that is the default; see --bind-ports-after-sync"},
	{"ROUTER_METRICS_TYPE --metrics-type", false, "the stats port always serves Prometheus metrics"},
	{"ROUTER_HAPROXY_CONTSTATS ROUTER_HAPROXY_ADMIN_UNIX_SOCKET ROUTER_METRICS_READY_HTTP_URL ROUTER_METRICS_HAPROXY_TIMEOUT " +
		"ROUTER_METRICS_HAPROXY_BASE_SCRAPE_INTERVAL ROUTER_METRICS_HAPROXY_SCRAPE_URI ROUTER_METRICS_HAPROXY_PID_FILE", false,
		"there is no HAProxy process to ask; metrics and readiness are always current"},
	{"--working-dir", false, "the router saves its state only in --state-dir"},
	{"--enable-ingress?", false, "the stock router ignores it too; see --ingress-class"},
	{"OPENSHIFT_ON_PANIC", false, "a panic is logged, and ends one connection"},
	{"OPENSHIFT_PROFILE", false, "profiles are served at /debug/pprof/ on the stats port"},
	{"--add-dir-header? --alsologtostderr? --alsologtostderrthreshold --legacy-stderr-threshold-behavior? --log-backtrace-at --log-dir --log-file " +
		"--log-file-max-size --log-flush-frequency --logtostderr? --one-output? --skip-headers? --skip-log-headers? --stderrthreshold --vmodule", false,
		"the log goes to standard error; see --log-level, --log-format and --v"},
}

// list returns the names without their question marks.
func (i inert) list() []string { return strings.Fields(strings.ReplaceAll(i.names, "?", "")) }

// noteInert adds a note for each group of which something was given.
func (s *Settings) noteInert(flags *Flags, env environment) {
	for _, group := range inerts {
		var given []string
		warning := group.warning
		for _, name := range group.list() {
			value := env[name]
			if flag, ok := strings.CutPrefix(name, "--"); ok {
				value = strings.Join(flags.given[flag], ",")
			}
			if value != "" {
				given = append(given, name)
				warning = warning && value != stockTemplate
			}
		}
		if given != nil {
			s.Notes = append(s.Notes, Note{warning, strings.Join(given, ", "), "has no effect: " + group.reason})
		}
	}
}
