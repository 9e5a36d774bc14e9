package router_test

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/router"
)

func refuses(addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil
	}
	conn.Close()
	return errors.New(addr + " still accepts connections")
}

func TestDrainingFinishesWhatIsInFlight(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "pod")
	arrived, release := pod.Hold(t, "/slow")
	r := Start(t, Route("shop.test").To(pod), Settings{"--drain-timeout=1h"})
	idle := r.Connect()
	idle.Get("shop.test", "/").WantPod(pod)
	slow := make(chan *Response)
	go func() { slow <- r.Get("http://shop.test/slow") }()
	testkit.Receive(t, arrived)

	r.Stop()
	testkit.Eventually(t, func() error { return errors.Join(refuses(r.HTTP), refuses(r.HTTPS), refuses(r.Admin)) })
	// Every port is free, so another router can start while this one drains.
	config, err := router.Configure([]string{"--route", "shop.test=" + pod.Addr.String()}, r.Env())
	testkit.Must(t, err)
	config.Log = nil
	ctx, stop := context.WithCancel(t.Context())
	next, err := router.Start(ctx, config)
	testkit.Must(t, err)
	Connect(t, r.HTTP).Get("shop.test", "/").WantPod(pod)
	stop()
	testkit.Must(t, next.Wait())
	idle.WantClosed()

	release()
	if response := testkit.Receive(t, slow).WantPod(pod); !response.Close {
		t.Error("the last response does not say Connection: close")
	}
	testkit.Must(t, r.Wait())
}

func TestDrainingEndsAtItsLimit(t *testing.T) {
	t.Parallel()
	r := Start(t, Route("chat.test").To(NewPod(t, "pod")), Settings{"--drain-timeout=100ms"})
	socket := r.Dial("ws://chat.test/")
	r.Stop()
	testkit.Must(t, r.Wait())
	r.AwaitLog("still open")
	if socket.Echo() == nil {
		t.Error("the WebSocket outlives the router")
	}
}

func TestAnIdleConnectionMayGetOneMoreResponse(t *testing.T) {
	t.Parallel()
	blue := NewPod(t, "blue")
	r := Start(t, Route("shop.test").To(blue), Settings{"ROUTER_IDLE_CLOSE_ON_RESPONSE=true", "--drain-timeout=1h"})
	idle := r.Connect()
	idle.Get("shop.test", "/").WantPod(blue)
	r.Stop()
	testkit.Eventually(t, func() error { return refuses(r.HTTP) })
	idle.Get("shop.test", "/").WantPod(blue)
	idle.WantClosed()
	testkit.Must(t, r.Wait())
}

func TestFaultsAtStartAreOneLine(t *testing.T) {
	t.Parallel()
	taken := NewPod(t, "squatter").Addr
	port := strings.TrimPrefix(taken.String(), "127.0.0.1:")
	garbage := testkit.WriteFile(t, filepath.Join(t.TempDir(), "garbage"), "garbage")
	inUse := taken.String() + ": address already in use; stop what is listening there, or choose another port with "
	for flags, want := range map[string]string{
		"--http-port " + port:                           "cannot listen for HTTP on " + inUse + "--http-port",
		"--https-port " + port:                          inUse + "--https-port",
		"--bind-ports-after-sync --https-port " + port:  inUse + "--https-port",
		"--stats-port " + port:                          inUse + "--stats-port",
		"--tcp " + port + "=" + taken.String():          inUse + "--tcp",
		"--manifests /nowhere":                          "/nowhere",
		"--default-certificate-path " + garbage:         "the default certificate: ",
		"--default-certificate-dir /nowhere":            "/nowhere/tls.crt",
		"--default-destination-ca-path /nowhere":        "the default destination CA: open /nowhere",
		"--client-auth=required --client-ca " + garbage: garbage,
	} {
		ports := testkit.FreePorts(t)
		config, err := router.Configure(append(strings.Fields(flags), "--source=standalone"), ports.Env())
		testkit.Must(t, err)
		config.Log = zap.NewNop()
		r, err := router.Start(t.Context(), config)
		if err == nil {
			err = r.Wait()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %q; want one line with %q", flags, err, want)
		}
		testkit.Must(t, errors.Join(refuses(ports.HTTP), refuses(ports.HTTPS), refuses(ports.Admin)))
	}
}

func TestProbesAnswerAtTheConnectionLimit(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "pod")
	r := Start(t, Route("shop.test").To(pod), Settings{"ROUTER_MAX_CONNECTIONS=1"})
	first := r.Connect()
	first.Get("shop.test", "/").WantPod(pod)
	second := make(chan *Response, 1)
	go func() { second <- r.Get("http://shop.test/") }()
	for range 10 {
		testkit.Must(t, r.Probe("/healthz/ready"))
		first.Get("shop.test", "/").WantPod(pod)
	}
	if len(second) > 0 {
		t.Fatal("a second client was answered")
	}
	first.Close()
	testkit.Receive(t, second).WantPod(pod)
}
