//go:build e2e

package standalone

import (
	"bufio"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// application is written for a cluster: no host, a named port, and a Deployment.
const application = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: docs}
---
apiVersion: v1
kind: Service
metadata: {name: docs}
spec:
  selector: {app: docs}
  ports: [{name: web, port: 80, targetPort: 8080}]
---
apiVersion: route.openshift.io/v1
kind: Route
metadata: {name: docs}
spec:
  to: {kind: Service, name: docs}
  port: {targetPort: web}
  tls: {termination: edge, insecureEdgeTerminationPolicy: Redirect}
`

func TestApplicationManifestServesNginxToCurl(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), testkit.FreePort(t)
	config := testkit.WriteFile(t, dir+"/nginx.conf", fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server { listen 127.0.0.1:%d; return 200 "nginx for $host by $http_x_forwarded_proto"; } }`, port))
	nginx := testkit.Start(t, exec.Command(testkit.Tool(t, "nginx"), "-p", dir, "-c", config, "-e", "stderr"))
	nginx.Await(func() error { return client{}.answers(fmt.Sprintf("http://127.0.0.1:%d/", port), "nginx") })

	ca := testpki.NewCA("root")
	testkit.WriteFile(t, dir+"/m/application.yaml", application)
	r := testkit.StartRouter(t, "ROUTER_DOMAIN=apps.test", "--manifests", dir+"/m",
		"--default-certificate-path", testkit.WriteFile(t, dir+"/default.pem", ca.Issue("*.apps.test").PEM()))
	trust := testkit.WriteFile(t, dir+"/ca.pem", ca.CertPEM)
	curl := func() string {
		return testkit.Run(t, "curl", "--silent", "--show-error", "--noproxy", "*", "--location", "--cacert", trust, "--write-out", " %{http_code} %{num_redirects}",
			"--connect-to", ":80:"+r.HTTP, "--connect-to", ":443:"+r.HTTPS, "http://docs-default.apps.test/")
	}
	if got := curl(); !strings.HasSuffix(got, " 503 1") {
		t.Errorf("without endpoints: %s", got)
	}
	testkit.WriteFile(t, dir+"/m/slice.yaml", fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
  metadata: {name: docs, labels: {kubernetes.io/service-name: docs}}, ports: [{name: web, port: %d}], endpoints: [{addresses: [127.0.0.1]}]}`, port))
	r.Await(func() error {
		if got := curl(); got != "nginx for docs-default.apps.test by https 200 1" {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
}

func TestReencryptChecksTheName(t *testing.T) {
	t.Parallel()
	ca := testpki.NewCA("root")
	named, numbered := testkit.FreeAddr(t), testkit.FreeAddr(t)
	serve(t, named, "named", ca.Issue("localhost"))
	serve(t, numbered, "numbered", ca.Issue("127.0.0.1"))
	byName := func(address string) string { return strings.Replace(address, "127.0.0.1", "https://localhost", 1) }
	trust := testkit.WriteFile(t, filepath.Join(t.TempDir(), "ca.pem"), ca.CertPEM)
	routes := []string{
		"ROUTER_DEFAULT_CONNECT_TIMEOUT=200ms", // It is also the pause before a retry.
		"--route", "name.test=" + byName(named), "--route", "ip.test=https://" + numbered,
		"--route", "wrong-name.test=" + byName(numbered), "--route", "wrong-ip.test=https://" + named,
	}
	c := client{to: "127.0.0.1"}
	url := func(r *testkit.Router, host string) string {
		return "http://" + strings.Replace(r.HTTP, "127.0.0.1", host, 1)
	}
	refused := func(r *testkit.Router, host string) {
		t.Helper()
		if _, _, err := c.get(url(r, host)); err == nil || !strings.Contains(err.Error(), "503") {
			t.Errorf("%s: got %v, want 503", host, err)
		}
	}

	for _, r := range []*testkit.Router{
		testkit.StartRouter(t, append(routes, "--route-ca", trust)...),
		testkit.StartRouter(t, append([]string{"SSL_CERT_FILE=" + trust}, routes...)...),
	} {
		c.await(t, url(r, "ip.test"), "numbered")
		c.await(t, url(r, "name.test"), "named")
		if _, header, err := c.get(url(r, "name.test")); header.Get("Server-Name") != "localhost" {
			t.Errorf("got SNI %q, %v", header.Get("Server-Name"), err)
		}
		refused(r, "wrong-name.test")
		refused(r, "wrong-ip.test")
	}
	refused(testkit.StartRouter(t, routes...), "name.test")
}

// greeter speaks first, and then echoes lines.
func greeter(t *testing.T, name string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				fmt.Fprintln(conn, name)
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					fmt.Fprintln(conn, lines.Text())
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func TestListenersChangeLiveAndKeepTheirConnections(t *testing.T) {
	t.Parallel()
	dir, one, two := t.TempDir(), testkit.FreeAddr(t), testkit.FreeAddr(t)
	configure := func(listeners string, args ...any) string {
		return testkit.WriteFile(t, dir+"/router.yaml", "kind: RouterConfig\nmanifests: [db.yaml]\nlisteners:\n"+fmt.Sprintf(listeners, args...))
	}
	_, port, _ := net.SplitHostPort(greeter(t, "service"))
	testkit.WriteFile(t, dir+"/db.yaml", `{apiVersion: v1, kind: Endpoints, metadata: {name: db, namespace: shop},
  subsets: [{addresses: [{ip: 127.0.0.1}], ports: [{name: sql, port: `+port+`}]}]}`)
	r := testkit.StartRouter(t, "--config", configure("- {listen: %q, to: %q}", one, greeter(t, "old")))
	greeted := func(address, want string) (conn net.Conn) {
		t.Helper()
		r.Await(func() (err error) {
			if conn, err = net.Dial("tcp", address); err != nil {
				return err
			}
			var got string
			if _, err = fmt.Fscanln(conn, &got); got != want {
				conn.Close()
				return fmt.Errorf("greeted with %q (%w), not %q", got, err, want)
			}
			return nil
		})
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	held := greeted(one, "old")

	configure("- {listen: %q, to: %q}\n- {listen: %q, service: 'shop/db:sql'}", one, greeter(t, "new"), two)
	greeted(one, "new")
	greeted(two, "service")
	configure("- {listen: %q, to: 1, balance: leastcon}", one)
	r.AwaitOutput("router.yaml:4: listeners[0].balance")
	greeted(one, "new")
	greeted(two, "service")

	fmt.Fprintln(held, "still-open")
	var echo string
	if _, err := fmt.Fscanln(held, &echo); echo != "still-open" {
		t.Errorf("got %q, %v", echo, err)
	}
}
