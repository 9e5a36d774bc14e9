package main

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit/ingresstest"
)

func TestCheckSaysHowEachIngressWouldFare(t *testing.T) {
	site := func(name string, annotations ...string) ingresstest.Spec {
		return ingresstest.Ingress(name).Class("nginx").Prefix(name+".test/app", "web").With(annotations...)
	}
	manifest := ingresstest.Join(
		site("alike", "rewrite-target", "/", "proxy-buffer-size", "8k", "server-alias", "too.test"), site("differs", "custom-http-errors", "404"),
		site("refused", "enable-modsecurity", "true"), ingresstest.Service("web", netip.MustParseAddrPort("10.0.0.1:80")))
	got, code := runCheck(t, manifest, "--ingress-class", "nginx")
	for _, want := range []string{
		"3 routes: 2 admitted, 1 not admitted\nIngresses: 1 served alike, 1 served with differences, 1 refused\n1 error, 0 warnings, 1 difference from ingress-nginx\n",
		"enable-modsecurity cannot be applied, so every request gets 503: the router has nothing like it [UnsupportedAnnotation]\n  /dev/stdin:6  Ingress default/refused\n",
		"difference: nginx.ingress.kubernetes.io/custom-http-errors has no effect",
		"note: nginx.ingress.kubernetes.io/rewrite-target replaces the whole path",
		"Ingress default/alike    alike.test/app and 1 more  plain        served alike\n",
		"served with differences\nIngress default/refused",
	} {
		if !strings.Contains(got, want) || code != 1 {
			t.Errorf("exit code %d; want 1, and %q in:\n%s", code, want, got)
		}
	}

	got, code = runCheck(t, manifest, "--strict", "--route", "shop.test=3000")
	if !strings.Contains(got, `warning: an Ingress of the class "nginx" is not served; --ingress-class`) || code != 1 {
		t.Errorf("exit code %d:\n%s", code, got)
	}
}
