package settings

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// Every flag and variable of openshift-router, but for klog's and kubectl's flags.
const stockNames = `
ROUTER_SERVICE_NAME --name ROUTER_SERVICE_NAMESPACE ROUTER_CANONICAL_HOSTNAME --router-canonical-hostname
ROUTER_DOMAIN --router-domain ROUTER_SUBDOMAIN --hostname-template ROUTER_OVERRIDE_HOSTNAME ROUTER_OVERRIDE_DOMAINS
--override-hostname --override-domains ROUTER_ALLOWED_DOMAINS ROUTER_DENIED_DOMAINS --allowed-domains --denied-domains
ROUTE_LABELS --labels NAMESPACE_LABELS --namespace-labels ROUTE_FIELDS PROJECT_LABELS --fields --project-labels
ROUTER_ALLOW_WILDCARD_ROUTES --allow-wildcard-routes ROUTER_DISABLE_NAMESPACE_OWNERSHIP_CHECK
--disable-namespace-ownership-check ROUTER_UPDATE_STATUS --update-status EXTENDED_VALIDATION UPGRADE_VALIDATION
--extended-validation --upgrade-validation DEBUG_UPGRADE_VALIDATION_FORCE_ADD_CONDITION
DEBUG_UPGRADE_VALIDATION_FORCE_REMOVE_CONDITION --debug-upgrade-validation-force-add-condition
--debug-upgrade-validation-force-remove-condition ROUTER_ENABLE_EXTERNAL_CERTIFICATE --allow-external-certificates
ROUTER_WATCH_ENDPOINTS --watch-endpoints --resync-interval --include-udp-endpoints KUBERNETES_MASTER --config --namespace

ROUTER_SERVICE_HTTP_PORT ROUTER_SERVICE_HTTPS_PORT ROUTER_IP_V4_V6_MODE ROUTER_USE_PROXY_PROTOCOL
ROUTER_BIND_PORTS_AFTER_SYNC --bind-ports-after-sync ROUTER_MAX_CONNECTIONS --max-connections ROUTER_BUF_SIZE
ROUTER_MAX_REWRITE_SIZE ROUTER_DEFAULT_CONNECT_TIMEOUT ROUTER_DEFAULT_CLIENT_TIMEOUT ROUTER_DEFAULT_SERVER_TIMEOUT
ROUTER_CLIENT_FIN_TIMEOUT ROUTER_DEFAULT_SERVER_FIN_TIMEOUT ROUTER_DEFAULT_TUNNEL_TIMEOUT ROUTER_SLOWLORIS_TIMEOUT
ROUTER_SLOWLORIS_HTTP_KEEPALIVE ROUTER_INSPECT_DELAY ROUTER_BACKEND_CHECK_INTERVAL ROUTER_LOAD_BALANCE_ALGORITHM
ROUTER_TCP_BALANCE_SCHEME ROUTER_BACKEND_PROCESS_ENDPOINTS ROUTER_COOKIE_NAME ROUTER_HAPROXY_CONFIG_MANAGER
--haproxy-config-manager ROUTER_DISABLE_HTTP2 ROUTER_SET_FORWARDED_HEADERS ROUTER_HTTP_REQUEST_HEADERS
ROUTER_HTTP_RESPONSE_HEADERS --set-delete-http-request-header --set-delete-http-response-header ROUTER_H1_CASE_ADJUST
--http-header-name-case-adjustments ROUTER_UNIQUE_ID_HEADER_NAME ROUTER_UNIQUE_ID_FORMAT ROUTER_ENABLE_COMPRESSION
ROUTER_COMPRESSION_MIME ROUTER_ERRORFILE_503 ROUTER_ERRORFILE_404 ROUTER_HTTP_IGNORE_PROBES ROUTER_ABORT_ON_CLOSE
ROUTER_IDLE_CLOSE_ON_RESPONSE ROUTER_GRACEFUL_SHUTDOWN_DELAY ROUTER_MAX_SHUTDOWN_TIMEOUT MAX_RELOAD_WAIT_TIME
HAPROXY_MAX_SHUTDOWN_TIMEOUT

DEFAULT_CERTIFICATE DEFAULT_CERTIFICATE_PATH DEFAULT_CERTIFICATE_DIR --default-certificate --default-certificate-path
--default-certificate-dir DEFAULT_DESTINATION_CA_PATH --default-destination-ca-path ROUTER_STRICT_SNI --strict-sni
SSL_MIN_VERSION SSL_MAX_VERSION ROUTER_CIPHERS --ciphers ROUTER_CIPHERSUITES ROUTER_CURVES ROUTER_MUTUAL_TLS_AUTH
ROUTER_MUTUAL_TLS_AUTH_CA ROUTER_MUTUAL_TLS_AUTH_CRL ROUTER_MUTUAL_TLS_AUTH_FILTER ROUTER_MUTUAL_TLS_HEADER_FILTER

ROUTER_SYSLOG_ADDRESS ROUTER_LOG_LEVEL ROUTER_LOG_FACILITY ROUTER_LOG_MAX_LENGTH ROUTER_SYSLOG_FORMAT ROUTER_DONT_LOG_NULL
ROUTER_CAPTURE_HTTP_REQUEST_HEADERS ROUTER_CAPTURE_HTTP_RESPONSE_HEADERS --capture-http-request-headers
--capture-http-response-headers ROUTER_CAPTURE_HTTP_COOKIE --capture-http-cookie STATS_PORT --stats-port ROUTER_LISTEN_ADDR
--listen-addr STATS_USERNAME STATS_PASSWORD STATS_USERNAME_FILE STATS_PASSWORD_FILE --stats-user --stats-password
--stats-user-file --stats-password-file ROUTER_METRICS_TYPE --metrics-type ROUTER_METRICS_TLS_CERT_FILE
ROUTER_METRICS_TLS_KEY_FILE ROUTER_METRICS_TLS_CIPHERS ROUTER_METRICS_TLS_MIN_VERSION ROUTER_METRICS_TLS_CURVES
ROUTER_METRICS_HAPROXY_SERVER_THRESHOLD ROUTER_METRICS_HAPROXY_EXPORTED

TEMPLATE_FILE --template RELOAD_SCRIPT --reload RELOAD_INTERVAL --interval COMMIT_INTERVAL --commit-interval --working-dir
--enable-ingress ROUTER_THREADS ROUTER_HARD_STOP_AFTER ROUTER_HAPROXY_CONTSTATS ROUTER_HAPROXY_ADMIN_UNIX_SOCKET
ROUTER_MAX_DYNAMIC_SERVERS --max-dynamic-servers ROUTER_BLUEPRINT_ROUTE_NAMESPACE ROUTER_BLUEPRINT_ROUTE_LABELS
ROUTER_BLUEPRINT_ROUTE_POOL_SIZE --blueprint-route-namespace --blueprint-route-labels --blueprint-route-pool-size
ROUTER_BIND_PORTS_BEFORE_SYNC ROUTER_METRICS_READY_HTTP_URL ROUTER_METRICS_HAPROXY_TIMEOUT
ROUTER_METRICS_HAPROXY_BASE_SCRAPE_INTERVAL ROUTER_METRICS_HAPROXY_SCRAPE_URI ROUTER_METRICS_HAPROXY_PID_FILE
OPENSHIFT_ON_PANIC OPENSHIFT_PROFILE`

func TestEveryStockSettingIsKnownOnce(t *testing.T) {
	count := map[string]int{}
	for _, r := range slices.Concat(new(Settings).rows(), flagsOnly) {
		for _, name := range append(strings.Fields(r.variables), "--"+r.name) {
			count[name]++
		}
	}
	for _, group := range inerts {
		for _, name := range group.list() {
			count[name]++
		}
	}
	names := strings.Fields(stockNames)
	kubectl := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&clientcmd.ConfigOverrides{}, kubectl, clientcmd.RecommendedConfigOverrideFlags(""))
	klogs := flag.NewFlagSet("", flag.ContinueOnError)
	klog.InitFlags(klogs)
	kubectl.AddGoFlagSet(klogs)
	kubectl.VisitAll(func(f *pflag.Flag) { names = append(names, "--"+strings.ReplaceAll(f.Name, "_", "-")) })
	for _, name := range names {
		if count[name] != 1 {
			t.Errorf("%s is declared %d times", name, count[name])
		}
	}
}

func TestTheOperatorsEnvironment(t *testing.T) {
	s := mustLoad(t,
		"ROUTER_SERVICE_NAME=default", "ROUTER_SERVICE_NAMESPACE=openshift-ingress", "ROUTER_MAX_CONNECTIONS=auto",
		"ROUTER_LOG_LEVEL=info", "ROUTER_SYSLOG_ADDRESS=/var/lib/rsyslog/rsyslog.sock", `ROUTER_SYSLOG_FORMAT="%ci \"%r\""`,
		"ROUTER_UNIQUE_ID_HEADER_NAME=X-Id", `ROUTER_UNIQUE_ID_FORMAT="%{+X}o %ci:%cp"`,
		`ROUTER_COMPRESSION_MIME=text/html "text/css; charset=utf-8"  application/json`,
		"ROUTER_CAPTURE_HTTP_REQUEST_HEADERS=Host:15,Referer:90", "ROUTER_CAPTURE_HTTP_COOKIE=id=:64",
		"ROUTER_HTTP_RESPONSE_HEADERS=X-A:a%2Cb:Set,Server:Delete", "ROUTER_H1_CASE_ADJUST=Host,X-Id",
		"ROUTER_DEFAULT_TUNNEL_TIMEOUT=349s", "ROUTER_BACKEND_CHECK_INTERVAL=2000", "HAPROXY_MAX_SHUTDOWN_TIMEOUT=20",
		"ROUTER_THREADS=4", "RELOAD_INTERVAL=5s", "TEMPLATE_FILE="+stockTemplate, "EXTENDED_VALIDATION=false",
		"--v=2", "--log_dir", "/tmp", "--logtostderr", "-n", "shop")
	for _, c := range [][2]string{
		{s.Access.SyslogFormat, `%ci "%r"`},
		{s.HTTP.UniqueIDFormat, "%{+X}o %ci:%cp"},
		{strings.Join(s.HTTP.CompressionTypes, "|"), "text/html|text/css; charset=utf-8|application/json"},
		{fmt.Sprint(s.Access.RequestHeaders, s.Access.Cookie), "[{Host 15} {Referer 90}] {id= 64}"},
		{fmt.Sprintln(s.HTTP.ResponseActions[0].Value[0].Text, s.HTTP.ResponseActions[1].Name), "a,b server\n"},
		{fmt.Sprint(s.Defaults.TunnelTimeout, s.Defaults.CheckInterval, s.Timeouts.Drain), "5m49s 2s 20s"},
		{fmt.Sprint(s.HTTP.BufferSize, s.Listen.MaxConnections, s.Log.Verbosity), "32768 -1 2"},
		{fmt.Sprint(s.Admission.SkipExtendedValidation, s.Admission.IgnoreExternalCertificates), "true false"},
		{s.Selectors.Namespace, "shop"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q; want %q", c[0], c[1])
		}
	}
	wantNote(t, s, false, "ROUTER_THREADS", "has no effect")
	wantNote(t, s, false, "--log-dir", "has no effect")
	if slices.ContainsFunc(s.Notes, func(n Note) bool { return n.Warning }) {
		t.Errorf("got warnings: %+v", s.Notes)
	}
}

func TestFlagsThatTheStockRouterIgnoresWarn(t *testing.T) {
	s := mustLoad(t, "TEMPLATE_FILE=/custom/template", "--strict-sni", "--ciphers=nonsense", "--max-connections=1")
	if s.TLS.StrictSNI || s.Listen.MaxConnections != 50000 {
		t.Errorf("got %+v and %+v", s.TLS, s.Listen)
	}
	for _, name := range []string{"TEMPLATE_FILE", "--strict-sni", "--ciphers", "--max-connections"} {
		wantNote(t, s, true, name, "has no effect")
	}
}

func TestVerbosityStopsShortOfBodies(t *testing.T) {
	if v := mustLoad(t, "-v=10").Log.Verbosity; v != 6 {
		t.Errorf("got %d; want 6", v)
	}
}
