//go:build e2e

package observe_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func monitoring(t *testing.T, name string) string {
	return filepath.Join(testkit.Root(t), "deploy", "monitoring", name)
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	testkit.Run(t, "promtool", "test", "rules", monitoring(t, "alerts_test.yaml"))
	tests := readFile(t, monitoring(t, "alerts_test.yaml"))
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(readFile(t, monitoring(t, "alerts.yaml")), -1) {
		if !strings.Contains(tests, "- alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestPrometheus(t *testing.T) {
	t.Parallel()
	d := startDemo(t)
	// A second router is scraped as in a cluster, over TLS with credentials. It
	// has the series that the demo lacks.
	ca, dir := testpki.NewCA("metrics"), t.TempDir()
	r := testkit.StartRouter(t, "STATS_USERNAME=stats", "STATS_PASSWORD=sesame",
		"ROUTER_METRICS_TLS_CERT_FILE="+testkit.WriteFile(t, filepath.Join(dir, "tls.pem"), ca.Issue("router.test").PEM()),
		"ROUTER_METRICS_TLS_KEY_FILE="+filepath.Join(dir, "tls.pem"),
		"--route", "shop.test="+routertest.NewPod(t, "blue").Addr.String(),
		"--acme", "--acme-directory", "https://"+testkit.FreeAddr(t), "--state-dir", filepath.Join(dir, "state"),
		"--metrics-route-histograms", "--access-log", filepath.Join(dir, "access.log"))
	routertest.Connect(t, r.HTTP).Get("shop.test", "/").WantStatus(200)

	p := prometheus{testkit.FreeAddr(t), &http.Client{Timeout: testkit.Patience, Transport: &http.Transport{DisableKeepAlives: true}}}
	config := testkit.WriteFile(t, filepath.Join(dir, "prometheus.yaml"), fmt.Sprintf(`
global: {scrape_interval: 500ms}
rule_files: [%q]
scrape_configs:
- {job_name: demo, static_configs: [{targets: [%q]}]}
- job_name: secured
  scheme: https
  tls_config: {ca_file: %q, server_name: router.test}
  basic_auth: {username: stats, password: sesame}
  static_configs: [{targets: [%q]}]
`, monitoring(t, "alerts.yaml"), d.Admin, testkit.WriteFile(t, filepath.Join(dir, "ca.pem"), ca.CertPEM), r.Admin))
	server := testkit.Start(t, exec.Command(testkit.Tool(t, "prometheus"), "--config.file", config,
		"--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", p.address))
	server.Await(func() error { return p.finds(`haproxy_up{job="secured"} == 1`) })
	server.Await(func() error { return p.finds(`haproxy_up{job="demo"} == 1`) })

	// Some panels show only trouble.
	d.add(`{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: empty}, spec: {host: empty.localhost, to: {name: none}}}
---
{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: thief, namespace: other}, spec: {host: shop.localhost, to: {name: none}}}
`)
	client := d.Client(t, nil)
	failed, err := client.Post("http://zones.localhost/a/fail", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	failed.Body.Close()
	variables := strings.NewReplacer("$job", "demo", "$instance", ".+", "$__rate_interval", "2m")
	for _, query := range dashboardQueries(t) {
		server.Await(func() error {
			routertest.Fetch(t, client, "http://empty.localhost/").WantStatus(503)
			return p.finds(variables.Replace(query))
		})
	}
	for _, name := range regexp.MustCompile(`(zonerouter|haproxy)_\w+`).FindAllString(readFile(t, monitoring(t, "alerts.yaml")), -1) {
		server.Await(func() error { return p.finds(name) })
	}

	var families []string
	for _, target := range []string{"http://" + d.Admin, "http://stats:sesame@" + r.Admin} {
		families = append(families, lintOwnMetrics(t, routertest.Fetch(t, p.client, target+"/metrics").WantStatus(200).Text)...)
	}
	manual := readFile(t, filepath.Join(testkit.Root(t), "docs", "metrics.md"))
	for _, name := range families {
		if !strings.Contains(manual, "`"+strings.TrimPrefix(name, "zonerouter_")+"`") {
			t.Errorf("docs/metrics.md lacks %s", name)
		}
	}
}

// lintOwnMetrics leaves out the stock names, which break the conventions, and returns ours.
func lintOwnMetrics(t *testing.T, scrape string) (families []string) {
	t.Helper()
	own := regexp.MustCompile(`(?m)^(# \w+ )?zonerouter_.*\n`).FindAllString(scrape, -1)
	lint := exec.Command(testkit.Tool(t, "promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(strings.Join(own, ""))
	if output, err := lint.CombinedOutput(); err != nil || len(own) == 0 {
		t.Errorf("promtool, given %d lines: %v\n%s", len(own), err, output)
	}
	for _, line := range own {
		if strings.HasPrefix(line, "# TYPE") {
			families = append(families, strings.Fields(line)[2])
		}
	}
	return families
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(readFile(t, monitoring(t, "dashboard.json"))), &dashboard); err != nil {
		t.Fatal(err)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	return queries
}

type prometheus struct {
	address string
	client  *http.Client
}

// finds returns nil if a query gives at least one number.
func (p prometheus) finds(query string) error {
	response, err := p.client.PostForm("http://"+p.address+"/api/v1/query", url.Values{"query": {"(" + query + ") > -Inf"}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Data.Result) == 0 {
		return fmt.Errorf("%s finds nothing: %s %v", query, answer.Error, err) //nolint:errorlint // It may be nil.
	}
	return nil
}
