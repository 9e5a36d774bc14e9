package install

import (
	"strings"
	"testing"
)

func TestHTTP3OpensTheUDPPort(t *testing.T) {
	env := map[string]string{"ZONEROUTER_HTTP3": "true"}
	same(t, "UDP without HTTP/3", strings.Contains(render(t, Options{Publish: loadBalancer}).text, "UDP"), false)
	words := func(o Options) string { return strings.Join(strings.Fields(render(t, o).text), " ") }
	mentions(t, words(Options{Publish: loadBalancer, Env: env}),
		"containerPort: 8443 name: http3 protocol: UDP", "name: http3 port: 443 protocol: UDP targetPort: http3")
	mentions(t, words(Options{Env: env}), "containerPort: 443 name: http3 protocol: UDP")
	if _, _, err := Render(Options{Cloud: awsClassic, Env: env}); err == nil || !strings.Contains(err.Error(), "PROXY") {
		t.Errorf("behind a load balancer that sends the PROXY protocol: %v", err)
	}
}
