package files

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	routev1 "github.com/openshift/api/route/v1"
	"golang.org/x/text/encoding/unicode"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// route returns a manifest of five lines, with more of its spec if given.
func route(name, host string, spec ...string) string {
	return fmt.Sprintf("apiVersion: route.openshift.io/v1\nkind: Route\nmetadata: {name: %s}\nspec:\n  host: %s\n  to: {name: web}\n", name, host) +
		strings.Join(append(spec, ""), "\n")
}

// read reads a folder of files, given as pairs of name and text.
func read(t *testing.T, files ...string) Contents {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		testkit.WriteFile(t, files[i], files[i+1])
	}
	contents, err := Read(Config{Paths: []string{"."}, Domain: "apps.test"})
	if err != nil {
		t.Fatal(err)
	}
	return contents
}

func summary(events []object.Event) string {
	var lines []string
	for _, e := range events {
		line := describe(e.Key)
		if e.Deleted {
			line = "-" + line
		} else if e.Route != nil {
			line += " " + e.Route.Spec.Host
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, ", ")
}

func messages(problems []object.Problem) string {
	var lines []string
	for _, p := range problems {
		level := "error"
		if p.Warning {
			level = "warning"
		}
		lines = append(lines, fmt.Sprintf("%s: %s: %s", p.Origin, level, p.Message))
	}
	return strings.Join(lines, "\n")
}

func TestDefaults(t *testing.T) {
	got := read(t, "a.yaml", `
apiVersion: v1
kind: Route
metadata: {name: my.shop, creationTimestamp: null, resourceVersion: 12}
spec:
  host: ""
  to: {kind: "", name: web, weight: null}
  alternateBackends: [{name: next, weight: 0}]
  tls: {insecureEdgeTerminationPolicy: redirect}
status: {ingress: nonsense}
---
{apiVersion: v1, kind: Route, metadata: {name: b}, spec: {subdomain: x, to: {name: web}, tls: {termination: Reencrypt}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: s}, data: {tls.crt: YQ==}, stringData: {tls.key: b}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: web}, subsets: [{addresses: [{ip: 127.0.0.1}], ports: [{port: 80}]}]}
`)
	if len(got.Events()) != 6 || got.Problems != nil {
		t.Fatalf("got %s\n%s", summary(got.Events()), messages(got.Problems))
	}
	want := &routev1.Route{Spec: routev1.RouteSpec{
		Host:              "my-shop-default.apps.test",
		To:                routev1.RouteTargetReference{Kind: "Service", Name: "web", Weight: new(int32(100))},
		AlternateBackends: []routev1.RouteTargetReference{{Kind: "Service", Name: "next", Weight: new(int32(0))}},
		TLS:               &routev1.TLSConfig{Termination: "edge", InsecureEdgeTerminationPolicy: "Redirect"},
		WildcardPolicy:    "None",
	}}
	want.Name, want.Namespace = "my.shop", "default"
	if e := got.Events()[0]; !reflect.DeepEqual(e.Route, want) || e.Origin.String() != "a.yaml:2" {
		t.Errorf("at %s: %+v", e.Origin, e.Route)
	}
	if spec := got.Events()[1].Route.Spec; spec.Host != "" || spec.TLS.Termination != "reencrypt" {
		t.Errorf("got %+v", spec)
	}
	if port := got.Events()[2].Service.Spec.Ports[0]; port.Protocol != "TCP" || port.TargetPort.IntVal != 80 {
		t.Errorf("got %+v", port)
	}
	if data := got.Events()[3].Secret.Data; string(data["tls.crt"]) != "a" || string(data["tls.key"]) != "b" {
		t.Errorf("got %q", data)
	}
	if e := got.Events()[4]; e.Key.Namespace != "" || e.Namespace.Labels["kubernetes.io/metadata.name"] != "shop" {
		t.Errorf("got %+v", e)
	}
	if port := got.Events()[5].Endpoints.Subsets[0].Ports[0]; port.Protocol != "TCP" {
		t.Errorf("got %+v", port)
	}
}

func TestWhatIsRead(t *testing.T) {
	got := read(t,
		"a.json", `{"kind":"List","apiVersion":"v1","items":[{"kind":"Pod","apiVersion":"v1"},
			{"kind":"RouteList","apiVersion":"route.openshift.io/v1","items":[{"metadata":{"name":"a"},"spec":{"to":{"name":"web"}}}]}]}`,
		"deep/er/b.YML", route("b", "b.test"),
		"empty.yaml", "# nothing\n",
		"knative.yaml", "apiVersion: serving.knative.dev/v1\nkind: Route\n---\napiVersion: v1\nkind: ConfigMap\ndata:\n  a: '{{ b }}'",
		".hidden/c.yaml", route("c", "c.test"), ".d.yaml", route("d", "d.test"), "e.yaml~", route("e", "e.test"), "README.md", "*",
	)
	if summary(got.Events()) != "Route default/a a-default.apps.test, Route default/b b.test" || got.Problems != nil {
		t.Errorf("got %s\n%s", summary(got.Events()), messages(got.Problems))
	}
}

func TestLinksBackAndFilesNamedTwiceAreReadOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.WriteFile(t, "dir/sub/a.yaml", route("a", "a.test"))
	testkit.WriteFile(t, "no-extension", route("b", "b.test"))
	testkit.Must(t, os.Symlink("..", "dir/sub/up"))
	got, err := Read(Config{Paths: []string{"dir/", "./dir/sub/a.yaml", "no-extension"}})
	if err != nil || len(got.Events()) != 2 || got.Problems != nil {
		t.Errorf("got %s, %v\n%s", summary(got.Events()), err, messages(got.Problems))
	}
}

func TestMissingPathIsAnError(t *testing.T) {
	if _, err := Open(Config{Paths: []string{"absent"}}); err == nil || !strings.Contains(err.Error(), `"absent": no such file`) {
		t.Errorf("got %v", err)
	}
}

func TestSavedFormsAgree(t *testing.T) {
	const clean = `apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: "404"
  annotations:
    haproxy.router.openshift.io/timeout: "5000"
    haproxy.router.openshift.io/disable_cookies: "true"
spec:
  to: {name: web, weight: 10}
  port: {targetPort: 8080}
  tls:
    certificate: |
      line one
      line two
`
	utf16, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	want := read(t, "a.yaml", clean).Events()
	for name, text := range map[string]string{
		"crlf": strings.ReplaceAll(clean, "\n", "\r\n"), "bom": "\ufeff" + clean, "utf16": utf16,
		"unquoted": strings.ReplaceAll(clean, `"`, ""),
		"quoted":   strings.NewReplacer("10}", "'10'}", "8080", "'8080'").Replace(clean),
	} {
		if got := read(t, "a.yaml", text); len(want) != 1 || !reflect.DeepEqual(got.Events(), want) || got.Problems != nil {
			t.Errorf("%s: got %+v\n%s", name, got.Events(), messages(got.Problems))
		}
	}
}

func TestProblems(t *testing.T) {
	const slice = "apiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata: {name: s, labels: {kubernetes.io/service-name: web}}\n"
	for _, c := range []struct {
		text, want string
		loaded     int
	}{
		{route("a", "a.test", "  ports: {}"), `7: warning: Route default/a: spec.ports: unknown field; did you mean "port"?`, 1},
		{route("a", "a.test", "  termination: edge"), `7: warning: Route default/a: spec.termination: unknown field; did you mean to indent it under "tls"?`, 1},
		{"kind: Route\napiVersion: v1\nspec: {}\n", "1: error: Route is refused: metadata.name: required; spec.to.name: required", 0},
		{route("My_App", "a.test"), "3: error: Route default/My_App is refused: metadata.name: not a valid name", 0},
		{route("a", "a.test", "  path: api"), `7: error: Route default/a is refused: spec.path: "api" must start with /`, 0},
		{route("a", "a.test", "  alternateBackends:", "  - {name: b, weight: 300}"), "8: error: Route default/a is refused: spec.alternateBackends[0].weight: 300 is not", 0},
		{route("a", "a.test", "  tls: {termination: passthru}"), `"passthru" is not one of edge, reencrypt, passthrough`, 0},
		{route("a", "a.test", "  tls: {termination: passthrough, insecureEdgeTerminationPolicy: Allow}"), "Allow is not possible", 0},
		{route("a", "a.test", "  tls: true"), "7: error: Route default/a is refused: spec.tls: expected a mapping", 0},
		{route("a", "a.test", "  httpHeaders: {actions: {request: [{name: Cookie, action: {type: Delete}}]}}"), "Cookie may not be changed", 0},
		{route("a", "a.test", "  httpHeaders: {actions: {request: [{name: X, action: {type: Set}}]}}"), "action.set: required", 0},
		{route("a", "a.test") + route("b", "b.test"), `7: error: the key "apiVersion" is also on line 1; is a line of --- missing`, 0},
		{route("a", "a.test") + "---\n" + route("a", "b.test"), "8: error: Route default/a in a.yaml is ignored: it is also defined at a.yaml:1", 1},
		{strings.Replace(route("a", "a.test"), "Route", "route", 1), `2: error: kind: route.openshift.io/v1 has no "route"; did you mean "Route"?`, 0},
		{strings.Replace(route("a", "a.test"), "/v1", "/v1beta1", 1), "1: error: apiVersion: a Route needs route.openshift.io/v1", 0},
		{slice + "addressType: IPv4\nendpoints:\n- addresses: [localhost]\n", `6: error: EndpointSlice default/s is refused: endpoints[0].addresses[0]: "localhost" is not an IPv4 address`, 0},
		{strings.Replace(route("a", "a.test"), "Route", "Ｒｏｕｔｅ", 1), "is not a name of ASCII letters", 0},
		{"{apiVersion: v1, kind: Secret, metadata: {name: s, creationTimestamp: '2024-01-02 03:04'}}\n", `creationTimestamp: expected a time such as 2026-01-31T09:30:00Z, found "2024-01-02 03:04"`, 0},
		{slice, "addressType: required", 0},
		{"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {tls.key: -----BEGIN}}\n", "data[tls.key]: illegal base64 data at input byte 0", 0},
		{"apiVersion: template.openshift.io/v1\nkind: Template\nobjects: []\n", "1: error: this is an OpenShift Template; process it first", 0},
		{"replicas: 2\n", "1: warning: skipped", 0},
		{"a: [\n", "error: not valid YAML", 0},
	} {
		got := read(t, "a.yaml", c.text+"---\n"+route("other", "other.test"))
		if text := messages(got.Problems); len(got.Problems) != 1 || !strings.Contains(text, c.want) || len(got.Events()) != c.loaded+1 {
			t.Errorf("%s\ngot %s\n%s\nwant %s", c.text, summary(got.Events()), text, c.want)
		}
	}
}

func TestUnrenderedChartsAreRefusedWhole(t *testing.T) {
	for _, text := range []string{
		"{{- if .Values.on }}\n" + route("a", "a.test") + "{{- end }}\n",
		route("a", "{{ .Values.host }}"),
		route("a", `"shop.{{ .Values.domain }}"`),
	} {
		got := read(t, "a.yaml", route("b", "b.test")+"---\n"+text)
		if len(got.Events()) != 0 || len(got.Problems) != 1 || !strings.Contains(got.Problems[0].Message, "Helm template") {
			t.Errorf("%s\ngot %s\n%s", text, summary(got.Events()), messages(got.Problems))
		}
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(route("a", "a.test", "  tls: {termination: Edge}", "  port: {targetPort: '80'}"), "{kind: List, items: [{kind: Secret, apiVersion: v1, metadata: &m {name: a}}]}")
	f.Add("{kind: Service, apiVersion: v1, metadata: {name: a}, spec: {ports: [{port: 1}]}}\n---\n{{ a }}", route("a", ""))
	f.Fuzz(func(t *testing.T, first, second string) {
		s, _ := newSource(Config{})
		live := map[object.Key]bool{}
		for _, text := range []string{first, second, first, ""} {
			docs, err := yamldoc.Split("f.yaml", []byte(text))
			if err != nil {
				return
			}
			s.store.put("f.yaml", s.parser.parseFile("f.yaml", docs, s.store.files["f.yaml"]))
			for _, e := range unpack(s.store.flush()) {
				if e.Key.Name == "" || e.Deleted && !live[e.Key] || e.Route != nil && e.Route.Spec.To.Weight == nil {
					t.Fatalf("bad event %+v", e)
				}
				if live[e.Key] = true; e.Deleted {
					delete(live, e.Key)
				}
			}
		}
		if len(live) > 0 {
			t.Errorf("an empty file leaves %v", live)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const routes = 10_000
	pem := "|\n" + strings.Repeat("        "+strings.Repeat("A", 64)+"\n", 28)
	dir, list := b.TempDir(), new(strings.Builder)
	list.WriteString("kind: List\napiVersion: v1\nitems:\n")
	for i := range routes {
		name := fmt.Sprint("r", i)
		testkit.WriteFile(b, filepath.Join(dir, "files", name+".yaml"), route(name, name+".test"))
		fmt.Fprintf(list, "- %s  tls:\n      certificate: %s      key: %[2]s", strings.ReplaceAll(route(name, name+".test"), "\n", "\n  "), pem)
	}
	testkit.WriteFile(b, filepath.Join(dir, "list.yaml"), list.String())
	for _, name := range []string{"files", "list.yaml"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if got, _ := Read(Config{Paths: []string{filepath.Join(dir, name)}}); len(got.Events()) != routes {
					b.Fatalf("got %d events: %.200s", len(got.Events()), messages(got.Problems))
				}
			}
		})
	}
}

// BenchmarkEdit changes one of a file's 30,000 documents.
func BenchmarkEdit(b *testing.B) {
	var rest strings.Builder
	for i := range 30_000 {
		rest.WriteString("---\n" + route(fmt.Sprint("r", i), "a.test"))
	}
	path := filepath.Join(b.TempDir(), "a.yaml")
	texts := []string{route("a", "one.test") + rest.String(), route("a", "two.test") + rest.String()}
	s, _ := newSource(Config{Paths: []string{testkit.WriteFile(b, path, texts[1])}})
	s.rescan()
	for i := 0; b.Loop(); i++ {
		b.StopTimer()
		testkit.WriteFile(b, path, texts[i%2])
		b.StartTimer()
		if changes := s.refresh([]string{path}, true); len(changes) != 1 {
			b.Fatalf("got %d changes", len(changes))
		}
	}
}
