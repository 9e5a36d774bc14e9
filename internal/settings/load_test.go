package settings

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	config := "--config=" + configFile(t, "httpPort: 1\nrouterZones: [f, f]\n")
	for want, words := range map[string][]string{
		"80 []":     {},
		"1 [f f]":   {"ROUTER_SERVICE_HTTP_PORT=", config},
		"2 [v w]":   {"ROUTER_SERVICE_HTTP_PORT=2", "ZONEROUTER_ROUTER_ZONES=v, w,", config},
		"3 [a a b]": {"ROUTER_SERVICE_HTTP_PORT=nonsense", "ZONEROUTER_ROUTER_ZONES=v", config, "--http-port=9", "--http-port", "3", "--router-zones=a,a", "--router-zones=b"},
	} {
		s := mustLoad(t, words...)
		if got := fmt.Sprint(s.Listen.HTTPPort, s.Zones.RouterZones); got != want {
			t.Errorf("%q gives %s; want %s", words, got, want)
		}
	}
}

func TestBadValuesNameTheSettingAndWhatIsExpected(t *testing.T) {
	for line, want := range map[string]string{
		"ROUTER_SERVICE_HTTP_PORT=http":                `ROUTER_SERVICE_HTTP_PORT: bad value "http": expected a whole number from 0 to 65535, or off`,
		"--https-port=70000":                           `--https-port: bad value "70000"`,
		"ROUTER_DISABLE_HTTP2=yes":                     `ROUTER_DISABLE_HTTP2: bad value "yes": expected true or false`,
		"--balance=round-robin":                        `did you mean "roundrobin"?`,
		"--connect-timeout=1.5s":                       `--connect-timeout: bad value "1.5s"`,
		"--shutdown-delay=45":                          "with its unit",
		"--zone-tolerance=0.5":                         "from 1 to 100",
		"--zone-tolerance=NaN":                         "from 1 to 100",
		"--bind-address=localhost:80":                  "an IP address without a port",
		"ROUTER_LISTEN_ADDR=1936":                      "expected host:port",
		"ROUTER_CANONICAL_HOSTNAME=192.0.2.1":          "not an IP address",
		"ROUTE_LABELS=a==b=(":                          "ROUTE_LABELS \"a==b=(\" is not a label selector",
		"ROUTER_HTTP_REQUEST_HEADERS=X-A:b:Add":        "ROUTER_HTTP_REQUEST_HEADERS: bad value",
		"ROUTER_CAPTURE_HTTP_REQUEST_HEADERS=Host":     "such as Host:64",
		"SSL_MIN_VERSION=1.2":                          `SSL_MIN_VERSION "1.2"`,
		"--tls-min-version=1.2":                        `--tls-min-version "1.2"`,
		"--buffer-size=8":                              "from 1024 to",
		"--http-port=443":                              "need a port each",
		"--zone=c --router-zones=a,b":                  `--router-zones lacks this router's own zone, "c"`,
		"--source=cluster --manifests=x":               "drop one of them",
		"--drain-on-cordon":                            "NODE_NAME",
		"--metrics-tls-cert-file=x":                    "give both or neither",
		"--override-hostname":                          "template",
		"--namespace=a --namespace-labels=b=c":         "--namespace-labels",
		"STATS_PASSWORD_FILE=/nowhere/password":        "STATS_PASSWORD_FILE: open /nowhere/password",
		"--manifest=x":                                 "did you mean --manifests?",
		"-manifests=x":                                 "did you mean --manifests?",
		"--proxy-protocol true":                        `unexpected argument "true"`,
		"--config=/nowhere/router.yaml":                "/nowhere/router.yaml: no such file",
		"--route=shop.test":                            "--route",
		"ROUTER_MAX_CONNECTIONS=-5":                    "or auto",
		"ROUTER_METRICS_HAPROXY_EXPORTED=4,five":       `bad value "five"`,
		"ROUTER_MUTUAL_TLS_AUTH=require":               `did you mean "required"?`,
		"ROUTER_UNIQUE_ID_HEADER_NAME=X-Id:\r\nX-Evil": "expected a header name",
	} {
		t.Run(line, func(t *testing.T) {
			_, err := try(strings.Split(line, " ")...)
			wantError(t, err, want)
		})
	}
}

func TestVariablesThatTheStockRouterForgives(t *testing.T) {
	s := mustLoad(t, "ROUTER_DEFAULT_CLIENT_TIMEOUT=1m30s", "ROUTER_MAX_CONNECTIONS=lots", "ROUTER_BIND_PORTS_AFTER_SYNC=1")
	if s.Timeouts.Client != 30*time.Second || s.Listen.MaxConnections != Auto || s.Listen.AfterSync {
		t.Errorf("got %+v and %+v", s.Timeouts, s.Listen)
	}
	wantNote(t, s, true, "ROUTER_DEFAULT_CLIENT_TIMEOUT", `"1m30s" is ignored in favour of 30s`)
}

func TestWhetherAClusterIsWatched(t *testing.T) {
	const route, tcp = "--route=a.test=127.0.0.1:1", "--tcp=:5432=127.0.0.1:1"
	for line, standalone := range map[string]bool{
		"--name=x":                          false,
		"--source=standalone":               true,
		"--manifests=x --kubeconfig=y":      true,
		route:                               true,
		"KUBECONFIG=y " + route:             true,
		"KUBERNETES_SERVICE_HOST=y " + tcp:  true,
		"--kubeconfig=y " + route:           false,
		"--source=cluster " + route:         false,
		"ROUTER_SERVICE_NAMESPACE=y " + tcp: false,
		"--tcp=:5432=db/postgres:5432":      false,
	} {
		s := mustLoad(t, strings.Fields(line)...)
		delay := map[bool]time.Duration{false: 45 * time.Second}[standalone]
		if s.Standalone != standalone || s.Timeouts.ShutdownDelay != delay {
			t.Errorf("%s: standalone is %t, with a delay of %v; want %t and %v", line, s.Standalone, s.Timeouts.ShutdownDelay, standalone, delay)
		}
	}
}

func TestWhereItListens(t *testing.T) {
	for line, want := range map[string]string{
		"":                                       "[0.0.0.0] 80 443 0.0.0.0:1936",
		"ROUTER_IP_V4_V6_MODE=v6 STATS_PORT=-1":  "[::] 80 443 ",
		"ROUTER_IP_V4_V6_MODE=v4v6 STATS_PORT=0": "[0.0.0.0 ::] 80 443 ",
		"--bind-address=::1,127.0.0.1 --http-port=off": "[::1 127.0.0.1] -1 443 [::1]:1936",
		"STATS_PORT=1 ROUTER_LISTEN_ADDR=localhost:2":  "[0.0.0.0] 80 443 localhost:2",
		"--tcp=:443=127.0.0.1:1":                       "[0.0.0.0 ::] -1 -1 0.0.0.0:1936",
		"--tcp=:443=127.0.0.1:1 --http-port=8080":      "[0.0.0.0 ::] 8080 -1 0.0.0.0:1936",
	} {
		s := mustLoad(t, strings.Fields(line)...)
		if got := fmt.Sprintf("%v %d %d %s", s.Listen.Addresses, s.Listen.HTTPPort, s.Listen.HTTPSPort, s.Admin.Address); got != want {
			t.Errorf("%q gives %q; want %q", line, got, want)
		}
	}
}

func TestHalfASettingIsPointedOut(t *testing.T) {
	s := mustLoad(t, "ROUTER_UNIQUE_ID_HEADER_NAME=X-Id", "ROUTER_SYSLOG_ADDRESS=127.0.0.1:514", "STATS_USERNAME=me", "--client-ca=ca.pem")
	wantNote(t, s, true, "ROUTER_UNIQUE_ID_HEADER_NAME", "without --unique-id-format")
	wantNote(t, s, true, "ROUTER_SYSLOG_ADDRESS", "to info")
	wantNote(t, s, true, "STATS_USERNAME", "basic authentication is off")
	wantNote(t, s, true, "--client-ca", "without --client-auth")
	if s.HTTP.UniqueIDHeader != "" || s.Access.SyslogAddress != "" || s.Admin.Username != "" {
		t.Errorf("a half is in force: %+v", s)
	}
}

func TestMisspeltVariables(t *testing.T) {
	s := mustLoad(t, "ZONEROUTER_MANIFEST=x", "ZONEROUTER_HTTP_PORT=1", "ZONEROUTER_ZONE=a",
		"ZONEROUTER_SERVICE_HOST=192.0.2.1", "ZONEROUTER_PORT=tcp://192.0.2.1:80", "ZONEROUTER_PORT_80_TCP_PORT=80")
	wantNote(t, s, true, "ZONEROUTER_MANIFEST", "did you mean ZONEROUTER_MANIFESTS?")
	wantNote(t, s, true, "ZONEROUTER_HTTP_PORT", "did you mean ROUTER_SERVICE_HTTP_PORT?")
	if len(s.Notes) != 2 {
		t.Errorf("got further notes: %+v", s.Notes)
	}
}

func TestStatsFilesWinAndAreNotTrimmed(t *testing.T) {
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "password"), " secret\n")
	s := mustLoad(t, "STATS_USERNAME=me", "STATS_PASSWORD_FILE="+file, "--stats-password=other")
	if s.Admin.Username != "me" || s.Admin.Password != " secret\n" {
		t.Errorf("got %q and %q", s.Admin.Username, s.Admin.Password)
	}
}

func TestTheStatsPortOffersOnlySecureCiphersByDefault(t *testing.T) {
	var config tls.Config
	mustLoad(t).Admin.Profile.Apply(&config)
	var want []uint16
	for _, suite := range tls.CipherSuites() {
		if slices.Contains(suite.SupportedVersions, tls.VersionTLS12) {
			want = append(want, suite.ID)
		}
	}
	slices.Sort(want)
	if got := slices.Sorted(slices.Values(config.CipherSuites)); !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}
