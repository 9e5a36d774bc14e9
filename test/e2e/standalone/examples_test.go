//go:build e2e

package standalone

import (
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestExamplesPassCheck(t *testing.T) {
	t.Parallel()
	paths, _ := fs.Glob(os.DirFS(example(t, "")), "*/*.yaml")
	if len(paths) < 6 {
		t.Fatalf("found only %q", paths)
	}
	for _, path := range paths {
		testkit.Run(t, testkit.Binary(t), "check", "--strict", "--config", example(t, path))
	}
}

func TestOneService(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		serve(t, "127.0.0.1:3000", "hello", nil)
		run(t, "127.0.0.1", "--config", example(t, "one-service/router.yaml"))
		testkit.Must(t, client{}.answers("http://localhost:8080/", "hello"))
		testkit.Must(t, client{}.answers("https://localhost:8443/", "hello"))
	})
}

func TestOneLineServesWhenItsOwnZoneIsDown(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		serve(t, "127.0.0.1:3000", "b", nil)
		run(t, "127.0.0.1", "--http-port", "8080", "--https-port", "8443", "--zone", "a", "--route", "shop.test=127.0.0.1:3001@a,127.0.0.1:3000@b")
		c := client{to: "127.0.0.1"}
		for range 10 {
			testkit.Must(t, errors.Join(c.answers("http://shop.test:8080/", "b"), c.answers("https://shop.test:8443/", "b")))
		}
		serve(t, "127.0.0.1:3001", "a", nil)
		c.await(t, "http://shop.test:8080/", "a")
	})
}

func TestBlueGreen(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		const url = "http://localhost:8080/"
		dir := t.TempDir()
		testkit.Must(t, os.CopyFS(dir, os.DirFS(example(t, "blue-green"))))
		blue := serve(t, "127.0.0.1:3001", "blue", nil)
		serve(t, "127.0.0.1:3002", "green", nil)
		run(t, "127.0.0.1", "--config", filepath.Join(dir, "router.yaml"))
		for range 10 {
			testkit.Must(t, client{}.answers(url, "blue"))
		}
		_, header, err := client{}.get(url)
		testkit.Must(t, err)
		cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")

		route := filepath.Join(dir, "manifests/route.yaml")
		text, err := os.ReadFile(route)
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(route, []byte(strings.NewReplacer("weight: 100", "weight: 0", "weight: 0", "weight: 100").Replace(string(text))), 0o600))
		client{}.await(t, url, "green")
		testkit.Must(t, client{cookie: cookie}.answers(url, "blue"))
		blue.Close()
		testkit.Must(t, client{cookie: cookie}.answers(url, "green"))
	})
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		// The two servers are told apart by what they say of one service.
		for address, state := range map[string]healthpb.HealthCheckResponse_ServingStatus{
			"127.0.0.1:50051": healthpb.HealthCheckResponse_SERVING, "127.0.0.1:50052": healthpb.HealthCheckResponse_NOT_SERVING,
		} {
			listener, err := net.Listen("tcp", address)
			testkit.Must(t, err)
			server, states := grpc.NewServer(), health.NewServer()
			states.SetServingStatus("which", state)
			healthpb.RegisterHealthServer(server, states)
			go server.Serve(listener) //nolint:errcheck // It ends by being stopped.
			t.Cleanup(server.Stop)
		}
		run(t, "127.0.0.1", "--config", example(t, "grpc/router.yaml"))
		for address, creds := range map[string]credentials.TransportCredentials{
			"localhost:8080": insecure.NewCredentials(), "localhost:8443": credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}),
		} {
			conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(creds), grpc.WithNoProxy())
			testkit.Must(t, err)
			defer conn.Close()
			c := healthpb.NewHealthClient(conn)
			seen := map[healthpb.HealthCheckResponse_ServingStatus]bool{}
			for range 10 {
				response, err := c.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "which"})
				testkit.Must(t, err)
				seen[response.Status] = true
			}
			if len(seen) != 2 {
				t.Errorf("%s: one connection's calls reached only %v", address, seen)
			}
			if _, err := c.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "absent"}); status.Code(err) != codes.NotFound {
				t.Errorf("%s: got %v, want NotFound", address, err)
			}
			stream, err := c.Watch(t.Context(), &healthpb.HealthCheckRequest{})
			testkit.Must(t, err)
			_, err = stream.Recv()
			testkit.Must(t, err)
		}
	})
}
