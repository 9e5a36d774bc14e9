package compile_test

import (
	"fmt"
	"testing"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

func TestPortSelection(t *testing.T) {
	f := compiled(t, Config{},
		newRoute("all", "host: a.test"),
		newRoute("name", "host: b.test, port: {targetPort: grpc}"),
		newRoute("number", "host: c.test, port: {targetPort: 8080}"),
		newRoute("service-port", "host: d.test, port: {targetPort: 80}"),
		newRoute("encrypted", "host: e.test, port: {targetPort: grpc}, tls: {termination: reencrypt}"),
		newService("web", "spec: {ports: [{port: 80, targetPort: 8080}]}"),
		newSlice("web", "web", addresses("10.0.0.1")+
			", ports: [{port: 8080}, {name: grpc, port: 9090, appProtocol: kubernetes.io/h2c}, {name: dns, port: 53, protocol: UDP}, {name: any}]"))
	f.wantEndpoints("all", "ept:web::10.0.0.1:8080", "ept:web:grpc:10.0.0.1:9090 h2c")
	f.wantEndpoints("name", "ept:web:grpc:10.0.0.1:9090 h2c")
	f.wantEndpoints("number", "ept:web::10.0.0.1:8080")
	f.wantEndpoints("service-port")
	f.wantEndpoints("encrypted", "ept:web:grpc:10.0.0.1:9090")
}

func TestConditionsAndFamilies(t *testing.T) {
	const pod = "targetRef: {kind: Pod, name: web-1}, zone: a"
	compiled(t, Config{}, newRoute("a", "host: a.test"),
		newSlice("v4", "web", `endpoints: [
			{addresses: [10.0.0.1], conditions: {ready: false, terminating: true, serving: true}, `+pod+`},
			{addresses: [10.0.0.2], conditions: {ready: false}},
			{addresses: [10.0.0.3], conditions: {ready: false, terminating: true, serving: true}},
			{addresses: [10.0.0.4], conditions: {ready: false, terminating: true, serving: false}}]`),
		newSlice("v4-next", "web", "endpoints: [{addresses: [10.0.0.1], "+pod+"}]"),
		newSlice("v6", "web", `addressType: IPv6, endpoints: [{addresses: ["fd01::1"], `+pod+"}]"),
		newSlice("names", "web", "addressType: FQDN, "+addresses("10.0.0.9")),
		newSlice("other/v4", "web", addresses("10.0.0.8")),
	).wantEndpoints("a", "ept:web:http:10.0.0.3:8080 terminating", "pod:web-1:web:http:10.0.0.1:8080 a", "pod:web-1:web:http:fd01::1:8080 a")
}

func TestRestrictedAddresses(t *testing.T) {
	for _, c := range []struct {
		inCluster, inFiles bool
		ips                []string
	}{
		{true, true, []string{"10.0.0.1", "8.8.8.8", "fd01::1", "::ffff:10.0.0.1", "fd00:ec2::253", "64:ff9b::10.0.0.1"}},
		{false, true, []string{"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "::127.0.0.1"}},
		{false, false, []string{
			"pod.test", "", "010.0.0.1", "0.0.0.0", "::", "::ffff:0.0.0.0", "169.254.169.254", "fe80::1", "fd01::1%eth0", "224.0.0.1", "ff02::1",
			"168.63.129.16", "fd00:ec2::254", "::ffff:169.254.169.254", "::169.254.169.254", "::ffff:168.63.129.16", "::168.63.129.16",
			"64:ff9b::169.254.169.254",
		}},
	} {
		for _, ip := range c.ips {
			for allowLoopback, want := range map[bool]bool{false: c.inCluster, true: c.inFiles} {
				f := compiled(t, Config{AllowLoopback: allowLoopback}, newRoute("a", "host: a.test"), newSlice("web", "web", addresses(ip, "10.9.9.9")))
				if kept := len(f.services("a")[0].Endpoints) == 2; kept != want || kept != (len(f.Problems()) == 0) {
					t.Errorf("%q with AllowLoopback %v: kept = %v, problems %v", ip, allowLoopback, kept, f.Problems())
				}
				idled := fmt.Sprintf("metadata: {annotations: {%s: then}}, spec: {clusterIP: %q, ports: [{port: 80}]}", compile.IdledAnnotation, ip)
				f.apply(newService("web", idled), newSlice("web", "web", ""))
				if kept := len(f.services("a")[0].Endpoints) == 1; kept != want {
					t.Errorf("the cluster IP %q with AllowLoopback %v: kept = %v", ip, allowLoopback, kept)
				}
			}
		}
	}
}

func TestIdledService(t *testing.T) {
	service := func(idledAt, clusterIP string) string {
		return fmt.Sprintf("metadata: {annotations: {%s: %q}}, spec: {clusterIP: %s, ports: [{name: http, port: 80, targetPort: 8080}]}", compile.IdledAnnotation, idledAt, clusterIP)
	}
	f := compiled(t, Config{}, newRoute("a", "host: a.test, port: {targetPort: 8080}"), newService("web", service("then", "172.30.0.1")))
	f.wantEndpoints("a")
	f.apply(newSlice("web", "web", "endpoints: [{addresses: [10.0.0.1], conditions: {ready: false}}]"))
	f.wantEndpoints("a", "ept:web:http:172.30.0.1:80")
	if !f.services("a")[0].Idled {
		t.Error("not marked as idled")
	}
	f.apply(newService("web", service("", "172.30.0.1")))
	f.wantEndpoints("a")
	f.apply(newService("web", service("then", "None")))
	f.wantEndpoints("a")
	f.apply(newService("web", service("then", "172.30.0.1")), newSlice("web", "web", addresses("10.0.0.1")))
	f.wantEndpoints("a", "ept:web:http:10.0.0.1:8080")
}

func TestSlicesBeatEndpoints(t *testing.T) {
	f := compiled(t, Config{}, newRoute("a", "host: a.test"),
		newEndpoints("web", "subsets: [{addresses: [{ip: 10.0.0.1}], notReadyAddresses: [{ip: 10.0.0.2}], ports: [{port: 81}]}]"))
	f.wantEndpoints("a", "ept:web::10.0.0.1:81")
	f.apply(newSlice("web", "web", addresses("10.0.0.3")))
	f.wantEndpoints("a", "ept:web:http:10.0.0.3:8080")
	f.apply(newSlice("web", "relabelled", addresses("10.0.0.3")))
	f.wantEndpoints("a", "ept:web::10.0.0.1:81")
}

func TestZonePolicyOrder(t *testing.T) {
	const spec = "alternateBackends: [{name: near}, {name: close}]"
	f := compiled(t, Config{Defaults: annotations.Defaults{ZonePolicy: table.ZoneOff}},
		newRoute("plain", "host: a.test, "+spec),
		newRoute("annotated", "host: b.test, "+spec, "annotations: {zonerouter.io/zone-policy: balanced}"),
		newService("near", "spec: {trafficDistribution: PreferSameZone}"), newService("close", "spec: {trafficDistribution: PreferClose}"))
	for name, want := range map[string]string{"plain": "off local local", "annotated": "balanced balanced balanced"} {
		s := f.services(name)
		if got := fmt.Sprint(s[0].ZonePolicy, s[1].ZonePolicy, s[2].ZonePolicy); got != want {
			t.Errorf("%s has %s", name, got)
		}
	}
}

// /healthz/zone tells one lost node from a lost network by it.
func TestEndpointsKnowTheirNode(t *testing.T) {
	for _, source := range []object.Event{
		newSlice("web", "web", "endpoints: [{addresses: [10.0.0.1], nodeName: worker-1}]"),
		newEndpoints("web", "subsets: [{addresses: [{ip: 10.0.0.1, nodeName: worker-1}], ports: [{port: 80}]}]"),
	} {
		f := compiled(t, Config{}, newRoute("a", "host: a.test"), source)
		if got := f.services("a")[0].Endpoints[0].Node; got != "worker-1" {
			t.Errorf("%s: got the node %q", source.Key.Kind, got)
		}
	}
}
