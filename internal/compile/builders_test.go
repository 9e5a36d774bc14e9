package compile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	routev1 "github.com/openshift/api/route/v1"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var ca = testpki.NewCA("test")

// idOf reads name or namespace/name.
func idOf(name string) table.ID {
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		return table.ID{Namespace: namespace, Name: name}
	}
	return table.ID{Namespace: "shop", Name: name}
}

// decode fills an object from YAML's flow style without the outer braces, and
// returns its key.
func decode(kind object.Kind, name, fields string, into metav1.Object) object.Key {
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), into); err != nil {
		panic(err)
	}
	id := idOf(name)
	into.SetNamespace(id.Namespace)
	into.SetName(id.Name)
	return object.Key{Kind: kind, Namespace: id.Namespace, Name: id.Name}
}

// newRoute makes a route, by default to the service web.
func newRoute(name, spec string, metadata ...string) object.Event {
	route := &routev1.Route{Spec: routev1.RouteSpec{To: routev1.RouteTargetReference{Name: "web"}}}
	return object.Event{Key: decode(object.Route, name, "spec: {"+spec+"}, metadata: {"+strings.Join(metadata, ",")+"}", route), Route: route}
}

func createdIn(year int) string { return fmt.Sprintf(`creationTimestamp: "%d-01-01T00:00:00Z"`, year) }

func edgeWith(cert *testpki.Cert) string {
	return fmt.Sprintf("tls: {termination: edge, certificate: %q, key: %q}", cert.CertPEM, cert.KeyPEM)
}

// newSlice makes a slice, by default of IPv4 addresses with the port http.
func newSlice(name, service, fields string) object.Event {
	slice := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4}
	key := decode(object.EndpointSlice, name, fields, slice)
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: service}
	if slice.Ports == nil {
		slice.Ports = []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}}
	}
	return object.Event{Key: key, EndpointSlice: slice}
}

func addresses(ips ...string) string {
	return `endpoints: [{addresses: ["` + strings.Join(ips, `", "`) + `"]}]`
}

func newService(name, fields string) object.Event {
	service := &corev1.Service{}
	return object.Event{Key: decode(object.Service, name, fields, service), Service: service}
}

func newEndpoints(name, fields string) object.Event {
	endpoints := &corev1.Endpoints{} //nolint:staticcheck // The stock router still reads them.
	return object.Event{Key: decode(object.Endpoints, name, fields, endpoints), Endpoints: endpoints}
}

func newSecret(name string, cert *testpki.Cert) object.Event {
	secret := &corev1.Secret{Data: map[string][]byte{"tls.crt": []byte(cert.CertPEM), "tls.key": []byte(cert.KeyPEM)}}
	return object.Event{Key: decode(object.Secret, name, "type: kubernetes.io/tls", secret), Secret: secret}
}

func newNamespace(name, labels string) object.Event {
	namespace := &corev1.Namespace{}
	return object.Event{Key: decode(object.Namespace, "/"+name, "metadata: {labels: {"+labels+"}}", namespace), Namespace: namespace}
}

func deleted(e object.Event) object.Event { return object.Event{Key: e.Key, Deleted: true} }

// Config is a compiler's settings with those of its APIs.
type Config struct {
	Admission     admit.Options
	Defaults      annotations.Defaults
	AllowLoopback bool
	Log           *zap.Logger
}

func newCompiler(c Config) *compile.Compiler {
	return compile.New(compile.Config{
		APIs:  []compile.API{&route.API{Admission: c.Admission, Defaults: c.Defaults}, direct.API{}},
		Shard: c.Admission.Shard, ShareHosts: c.Admission.ShareHosts, AllowLoopback: c.AllowLoopback, Log: c.Log,
	})
}

// fixture is a compiler under test.
type fixture struct {
	*compile.Compiler
	t *testing.T
}

func compiled(t *testing.T, cfg Config, events ...object.Event) fixture {
	f := fixture{newCompiler(cfg), t}
	f.apply(events...)
	return f
}

func (f fixture) apply(events ...object.Event) []table.Change {
	f.Apply(events...)
	changes, _ := f.Flush()
	return changes
}

// wantVerdicts takes name=reason for each route, or just the name if it is admitted.
func (f fixture) wantVerdicts(want ...string) {
	f.t.Helper()
	var got []string
	for _, v := range f.Verdicts() {
		got = append(got, strings.TrimSuffix(v.ID.Name+"="+string(v.Reason), "="))
		if served, _ := f.Served(v.ID); v.Admitted != (served != nil) || v.Admitted != (v.Reason == "") {
			f.t.Errorf("%+v is served as %v", v, served)
		}
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("verdicts are %q, want %q", got, want)
	}
}

func (f fixture) served(name string) *table.Route {
	route, _ := f.Served(idOf(name))
	return route
}

func (f fixture) services(name string) []table.Service {
	_, backends := f.Served(idOf(name))
	return backends[0].Services
}

// wantEndpoints takes the IDs of the first service's endpoints, with their flags.
func (f fixture) wantEndpoints(name string, want ...string) {
	f.t.Helper()
	var got []string
	for _, e := range f.services(name)[0].Endpoints {
		if e.H2C {
			e.ID += " h2c"
		}
		if e.Terminating {
			e.ID += " terminating"
		}
		got = append(got, strings.TrimSpace(e.ID+" "+e.Zone))
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("%s has %q, want %q", name, got, want)
	}
}
