package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

func fixture(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
	testkit.Must(t, err)
	return string(text)
}

func convertText(text string, given Options) (Options, error) {
	documents, err := yamldoc.Split("", []byte(text))
	if err != nil {
		return given, err
	}
	return Convert(documents, given)
}

func converted(t *testing.T, text string, given Options) output {
	t.Helper()
	o, err := convertText(text, given)
	testkit.Must(t, err)
	return render(t, o)
}

// mounted returns the Secret or ConfigMap that holds the path in a variable.
func (out output) mounted(variable string) string {
	for _, mount := range out.pod.Containers[0].VolumeMounts {
		for _, v := range out.pod.Volumes {
			switch {
			case v.Name != mount.Name || !strings.HasPrefix(out.env[variable]+"/", mount.MountPath+"/"):
			case v.Secret != nil:
				return v.Secret.SecretName
			default:
				return v.ConfigMap.Name
			}
		}
	}
	return ""
}

func TestConvertAWS(t *testing.T) {
	out := converted(t, fixture(t, "aws"), Options{})
	holds(t, out.env, map[string]string{
		"ROUTER_SERVICE_NAME": "zonerouter", "ROUTER_DOMAIN": "apps.east.example.com", "ROUTER_CANONICAL_HOSTNAME": "router-zonerouter.apps.east.example.com",
		"ROUTER_USE_PROXY_PROTOCOL": "true", "ROUTER_DISABLE_HTTP2": "true", "ZONEROUTER_SINGLE_ENTRY": "",
		"ROUTER_CIPHERS": "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256", "SSL_MIN_VERSION": "TLSv1.2",
	})
	holds(t, out.service.Annotations, map[string]string{awsAnnotation + "proxy-protocol": "*", awsAnnotation + "type": "", awsAnnotation + "internal": ""})
	same(t, "type", out.service.Spec.Type, "LoadBalancer")
	same(t, "certificate", out.mounted("DEFAULT_CERTIFICATE_DIR"), "router-certs-default")
	same(t, "replicas", *out.workloads[0].Spec.Replicas, 2)
	same(t, "nodes", out.pod.NodeSelector, map[string]string{"kubernetes.io/os": "linux", "node-role.kubernetes.io/worker": ""})
	same(t, "losses", strings.Count(out.notes, "Not carried over"), 1)
}

func TestConvertIBM(t *testing.T) {
	out := converted(t, fixture(t, "ibm"), Options{})
	same(t, "annotations", out.service.Annotations, map[string]string{"service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type": "public"})
	same(t, "policy", out.service.Spec.ExternalTrafficPolicy, "Cluster")
	same(t, "PROXY", out.env[proxyVariable], "")
	same(t, "certificate", out.mounted("DEFAULT_CERTIFICATE_DIR"), "shop-0123abcd-0000")
	same(t, "replicas", *out.workloads[0].Spec.Replicas, 3)
	same(t, "tolerations", out.pod.Tolerations, []corev1.Toleration{{Key: "dedicated", Value: "edge"}})

	out = converted(t, strings.Replace(fixture(t, "ibm"), "scope: External", "scope: Internal\n      providerParameters: {type: IBM, ibm: {protocol: PROXY}}", 1), Options{})
	same(t, "PROXY", out.env[proxyVariable], "true")
	holds(t, out.service.Annotations, map[string]string{sendProxy[ibm].key: "proxy-protocol", "service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type": "private"})
}

func TestConvertBareMetal(t *testing.T) {
	out := converted(t, fixture(t, "bare-metal"), Options{})
	same(t, "host network", out.pod.HostNetwork, true)
	holds(t, out.env, map[string]string{httpPortVariable: "8880", httpsPortVariable: "8843", statsPortVariable: "1937", "ZONEROUTER_SINGLE_ENTRY": "true", proxyVariable: ""})
	same(t, "surge", out.workloads[0].Spec.Strategy.RollingUpdate.MaxSurge.IntValue(), 0)
	mentions(t, out.notes, "Not carried over: the host ports", "virtual IP")

	out = converted(t, strings.Replace(fixture(t, "bare-metal"), "statsPort: 1936", "statsPort: 1937", 1), Options{})
	same(t, "stats port", out.env[statsPortVariable], "1938")
}

func TestConvertEveryField(t *testing.T) {
	out := converted(t, fixture(t, "everything"), Options{})
	holds(t, out.env, map[string]string{
		"ROUTER_SERVICE_NAME": "zonerouter-partners", "ROUTER_DOMAIN": "partners.example.com", "ROUTER_DISABLE_HTTP2": "", proxyVariable: "",
		"ROUTE_LABELS": "shard=partners", "NAMESPACE_LABELS": "tier notin (dev,test)",
		"ROUTER_ALLOW_WILDCARD_ROUTES": "true", "ROUTER_DISABLE_NAMESPACE_OWNERSHIP_CHECK": "true",
		"ROUTER_CIPHERS": "ECDHE-RSA-AES256-GCM-SHA384", "ROUTER_CIPHERSUITES": "TLS_AES_128_GCM_SHA256", "SSL_MIN_VERSION": "TLSv1.1",
		"ROUTER_MUTUAL_TLS_AUTH": "required", "ROUTER_MUTUAL_TLS_AUTH_FILTER": "(?:^/CN=a$|/O=Acme)", "ROUTER_MUTUAL_TLS_HEADER_FILTER": "false",
		"ROUTER_SYSLOG_ADDRESS": "[2001:db8::1]:10514", "ROUTER_LOG_LEVEL": "info", "ROUTER_LOG_FACILITY": "local2", "ROUTER_LOG_MAX_LENGTH": "4096",
		"ROUTER_SYSLOG_FORMAT": `"%ci \"%r\" %ST"`, "ROUTER_DONT_LOG_NULL": "true", "ROUTER_CAPTURE_HTTP_COOKIE": "session=:40",
		"ROUTER_CAPTURE_HTTP_REQUEST_HEADERS": "Host:90,Referer:50", "ROUTER_CAPTURE_HTTP_RESPONSE_HEADERS": "Location:70",
		"ROUTER_SET_FORWARDED_HEADERS": "if-none", "ROUTER_H1_CASE_ADJUST": "Host,X-Forwarded-For",
		"ROUTER_UNIQUE_ID_HEADER_NAME": "X-Request-Id", "ROUTER_UNIQUE_ID_FORMAT": `"%{+X}o %ci:%cp_%fi:%fp_%Ts_%rt:%pid"`,
		"ROUTER_HTTP_REQUEST_HEADERS": "X-Debug:Delete", "ROUTER_HTTP_RESPONSE_HEADERS": "Content-Security-Policy:img-src+data%3A%2C+%27self%27:Set",
		"ROUTER_ENABLE_COMPRESSION": "true", "ROUTER_COMPRESSION_MIME": `text/html "text/css; charset=utf-8"`,
		"ROUTER_HTTP_IGNORE_PROBES": "true", "ROUTER_IDLE_CLOSE_ON_RESPONSE": "true", "ROUTER_ABORT_ON_CLOSE": "true",
		"ROUTER_BUF_SIZE": "65536", "ROUTER_MAX_REWRITE_SIZE": "4096", "ROUTER_MAX_CONNECTIONS": "auto",
		"ROUTER_DEFAULT_CONNECT_TIMEOUT": "1500ms", "ROUTER_DEFAULT_CLIENT_TIMEOUT": "90s", "ROUTER_CLIENT_FIN_TIMEOUT": "2s",
		"ROUTER_DEFAULT_SERVER_TIMEOUT": "120s", "ROUTER_DEFAULT_SERVER_FIN_TIMEOUT": "3s", "ROUTER_DEFAULT_TUNNEL_TIMEOUT": "7200s",
		"ROUTER_SLOWLORIS_HTTP_KEEPALIVE": "45s", "ROUTER_INSPECT_DELAY": "4s", "ROUTER_BACKEND_CHECK_INTERVAL": "7s",
		"ROUTER_LOAD_BALANCE_ALGORITHM": "leastconn", "ROUTER_TCP_BALANCE_SCHEME": "source", "ROUTER_HAPROXY_CONFIG_MANAGER": "true",
	})
	for variable, want := range map[string]string{
		"DEFAULT_CERTIFICATE_DIR": "partners-wildcard", "ROUTER_MUTUAL_TLS_AUTH_CA": "router-client-ca-partners",
		"ROUTER_ERRORFILE_503": "partners-errorpages", "ROUTER_ERRORFILE_404": "partners-errorpages",
	} {
		same(t, variable, out.mounted(variable), want)
	}
	holds(t, out.service.Annotations, map[string]string{
		awsAnnotation + "type": "nlb", awsAnnotation + "internal": "true", awsAnnotation + "subnets": "subnet-0123456789abcdef0,edge-b",
	})
	same(t, "sources", out.service.Spec.LoadBalancerSourceRanges, []string{"192.0.2.0/24"})
	same(t, "replicas", *out.workloads[0].Spec.Replicas, 4)
	same(t, "nodes", out.pod.NodeSelector, map[string]string{"kubernetes.io/os": "linux", "edge": "on"})
	same(t, "toleration", *out.pod.Tolerations[0].TolerationSeconds, 60)
	mentions(t, out.text, "operator: DoesNotExist")
	mentions(t, out.notes, "threadCount", "reloadInterval", "hard-stop-after", "spec.unsupportedConfigOverrides.localWithFallback")
}

const minimal = "kind: IngressController\nmetadata: {name: default}\nspec:\n  endpointPublishingStrategy: {type: Private}\n"

func TestConvertContainerLogging(t *testing.T) {
	out := converted(t, minimal+"  logging: {access: {destination: {type: Container}, httpLogFormat: '%ci'}}", Options{})
	holds(t, out.env, map[string]string{"ZONEROUTER_ACCESS_LOG": "-", "ROUTER_SYSLOG_ADDRESS": ""})
	mentions(t, out.notes, "JSON lines")
}

func TestNamedProfilesSuitTheRouter(t *testing.T) {
	for name, version := range map[string]string{"Old": "TLSv1.1", "Intermediate": "TLSv1.2", "Modern": "TLSv1.3"} {
		out := converted(t, minimal+"  tlsSecurityProfile: {type: "+name+"}", Options{})
		same(t, name, out.env["SSL_MIN_VERSION"], version)
		same(t, name+" warnings", strings.Count(out.notes, "The router will say"), 0)
	}
}

func TestInternalStaysInternalOnAnUnknownCloud(t *testing.T) {
	out := converted(t, strings.Replace(minimal, "Private", "LoadBalancerService, loadBalancer: {scope: Internal}", 1), Options{})
	holds(t, out.service.Annotations, map[string]string{"service.beta.kubernetes.io/azure-load-balancer-internal": "true", "cloud.google.com/load-balancer-type": "Internal"})
	mentions(t, out.notes, "give --cloud")
}

func TestFlagsBeatTheFile(t *testing.T) {
	out := converted(t, fixture(t, "aws"), Options{Name: "default", Cloud: aws, Workload: daemonSet, Nodes: infra, Env: map[string]string{"ROUTER_DISABLE_HTTP2": ""}})
	holds(t, out.env, map[string]string{"ROUTER_SERVICE_NAME": "default", proxyVariable: "", "ROUTER_DISABLE_HTTP2": "", "ROUTER_DEFAULT_TUNNEL_TIMEOUT": "349s"})
	same(t, "nodes", out.pod.NodeSelector, map[string]string{"kubernetes.io/os": "linux", "node-role.kubernetes.io/infra": ""})
	mentions(t, out.text, "DaemonSet")
	mentions(t, out.notes, "overwrite each other's status")
}

func TestFormsOfOneFile(t *testing.T) {
	clean := fixture(t, "aws")
	want := converted(t, clean, Options{}).text
	for name, text := range map[string]string{
		"Windows": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"dashes":  "---\n" + clean + "---\n",
		"List":    "kind: List\nitems:\n- " + strings.ReplaceAll(clean, "\n", "\n  "),
	} {
		same(t, name, converted(t, text, Options{}).text, want)
	}
}

func TestBadFiles(t *testing.T) {
	for want, text := range map[string]string{
		"holds 0 objects":           "",
		"holds 2 objects":           minimal + "---\n" + minimal,
		`its kind is "Route"`:       "kind: Route",
		"is no IngressController":   "NAME AGE\ndefault 3d",
		"not valid YAML":            "a: [",
		"metadata.name is missing":  "kind: IngressController",
		"or --publish":              "kind: IngressController\nmetadata: {name: a}",
		"spec.replicas: expected a": minimal + "  replicas: two",
		`did you mean "Required"`:   minimal + "  clientTLS: {clientCertificatePolicy: required, clientCA: {name: a}}",
		"clientCA.name is missing":  minimal + "  clientTLS: {clientCertificatePolicy: Required}",
		"spec.routeSelector":        minimal + "  routeSelector: {matchExpressions: [{key: a, operator: Like}]}",
		"RE2, not PCRE":             minimal + "  clientTLS: {clientCertificatePolicy: Required, clientCA: {name: a}, allowedSubjectPatterns: ['(?!a)']}",
	} {
		o, err := convertText(text, Options{})
		if err == nil {
			_, _, err = Render(o)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func FuzzConvert(f *testing.F) {
	names, _ := filepath.Glob("testdata/*.yaml") // The pattern is valid.
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		o, err := convertText(text, Options{})
		if err == nil {
			_, _, err = Render(o)
		}
		if err == nil {
			same(t, "workloads", len(render(t, o).workloads), 1)
		}
	})
}
