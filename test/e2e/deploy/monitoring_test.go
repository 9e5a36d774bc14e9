//go:build e2e

package deploy_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// writeRules makes a rule file of the PrometheusRule.
func writeRules(t *testing.T, folder, objects string) string {
	return testkit.WriteFile(t, filepath.Join(folder, "alerts.yaml"), string(find[struct{ Spec json.RawMessage }](t, objects, "PrometheusRule").Spec))
}

const stockPodTest = `
- name: one pod is ours and one is not
  interval: 1m
  input_series:
  - {series: 'haproxy_up{job="j", instance="ours", pod="a"}', values: 1x70}
  - {series: 'zonerouter_ready{job="j", instance="ours", pod="a"}', values: 1x70}
  - {series: 'haproxy_up{job="j", instance="stock", pod="b"}', values: 1x70}
  - {series: 'haproxy_up{job="router-internal-other", instance="stock", pod="c"}', values: 1x70}
  alert_rule_test:
  - {alertname: ZonerouterStockPodRunning, eval_time: 50m}
  - alertname: ZonerouterStockPodRunning
    eval_time: 65m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, instance: stock, pod: b}
      exp_annotations: {summary: 'The pod b runs the stock router. Run "zonerouter switch" with --all to replace it.'}
`

// The printed rules fire as the file's do, for their own job only.
func TestPrintedRules(t *testing.T) {
	folder := t.TempDir()
	writeRules(t, folder, manifests(t, "--under-operator default --admission policy --image "+ourImage))
	tests := strings.NewReplacer(`job="j"`, `job="router-internal-default"`, "job: j", "job: router-internal-default").
		Replace(read(t, testkit.Root(t), "deploy/monitoring/alerts_test.yaml") + stockPodTest)
	tool(t, "promtool", "test", "rules", testkit.WriteFile(t, filepath.Join(folder, "test.yaml"), tests))
}

// monitor has Prometheus scrape the router as its operator would by the
// ServiceMonitor, and evaluate the printed rules.
func (k kubelet) monitor(t *testing.T, objects string) {
	for _, namespace := range []string{"shop", "bank"} {
		route := fmt.Sprintf("{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: web, namespace: %s}, spec: {host: UPPER.test, to: {kind: Service, name: web}}}", namespace)
		k.MustApply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}", route)
		defer k.MustDelete(t, route)
	}
	type serviceMonitor struct {
		Spec struct {
			JobLabel  string
			Endpoints []struct {
				Scheme      string
				HonorLabels bool
				TLSConfig   struct{ ServerName string }
			}
		}
	}
	spec, service, folder := find[serviceMonitor](t, objects, "ServiceMonitor").Spec, find[corev1.Service](t, objects, "Service"), t.TempDir()
	config := testkit.WriteFile(t, filepath.Join(folder, "prometheus.yaml"), fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
- job_name: serviceMonitor
  scheme: %s
  honor_labels: %t
  authorization: {credentials: %q}
  tls_config: {ca_file: %q, server_name: %s}
  static_configs:
  - targets: ["127.0.0.1:1936"]
    labels: {job: %s, namespace: %s, service: %s, pod: router-b, endpoint: metrics}
`, writeRules(t, folder, objects), spec.Endpoints[0].Scheme, spec.Endpoints[0].HonorLabels, k.token(t, "default", "prometheus"),
		testkit.WriteFile(t, filepath.Join(folder, "ca.crt"), k.ca.CertPEM), spec.Endpoints[0].TLSConfig.ServerName,
		service.Labels[spec.JobLabel], service.Namespace, service.Name))
	address := testkit.FreeAddr(t)
	server := testkit.Start(t, exec.Command(testkit.Tool(t, "prometheus"), "--config.file", config, "--storage.tsdb.path", filepath.Join(folder, "data"), "--web.listen-address", address))

	for query, want := range map[string]string{
		`ALERTS{alertname="ZonerouterRouteRejected", route="web"}`: "bank//web shop//web",
		// These are the stock router's labels, on which OpenShift's console relies.
		`haproxy_backend_up{route="shop"}`: "openshift-ingress/default/shop",
	} {
		server.Await(func() error {
			var answer struct {
				Data struct {
					Result []struct{ Metric map[string]string }
				}
			}
			body, err := testkit.Get(&http.Client{Timeout: testkit.Patience}, "http://"+address+"/api/v1/query?query="+url.QueryEscape(query), nil)
			if err != nil {
				return err
			}
			testkit.Must(t, json.Unmarshal([]byte(body), &answer))
			var got []string
			for _, r := range answer.Data.Result {
				got = append(got, r.Metric["namespace"]+"/"+r.Metric["exported_namespace"]+"/"+r.Metric["route"])
			}
			if slices.Sort(got); strings.Join(got, " ") != want {
				return fmt.Errorf("%s gives %q, want %q", query, got, want)
			}
			return nil
		})
	}
}
