// Package cluster measures the control plane against a real API server: how
// soon a router is ready, how much memory it takes, and how soon it serves a change.
//
// The router has only the stock account's rights, with those for Ingresses if they are measured, and its defaults: it writes
// status and probes every pod. It must run in a network namespace of its own,
// because a cluster's endpoints cannot be on loopback addresses.
package cluster

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// Every port is free in a fresh namespace.
const (
	httpAddr  = "127.0.0.1:8080"
	httpsAddr = "127.0.0.1:8443"
	statsAddr = "127.0.0.1:1936"
	podPort   = 9000
	podRange  = "10.128.0.1/14"
)

// Config says what to measure.
type Config struct {
	// Router is the path of the binary, and Dir an empty folder.
	Router, Dir string
	// Routes is at least 1.
	Routes int
	// Ingress makes them Ingresses, with their certificates in Secrets.
	Ingress bool
	// Starts is how many times the start is timed, and at least 1.
	Starts int
	// Samples is how many changes of each kind are timed.
	Samples int
	// Progress is told of each phase.
	Progress func(string)
}

type run struct {
	Config
	api    *apiserver.Server
	ca     *testpki.Cert
	key    crypto.Signer
	router *child.Process
	out    *result.Outcome
	client *http.Client
}

// Run measures into out. A missed target is a figure, not an error.
func Run(ctx context.Context, config Config, out *result.Outcome) error {
	r := &run{Config: config, out: out, ca: testpki.NewCA("bench"), key: testpki.SelfSigned(testpki.Spec{CommonName: "key", RSA: true}).Key, client: newClient()}
	defer r.client.CloseIdleConnections()
	pods, err := startPods()
	if err != nil {
		return err
	}
	defer pods.Close()
	if r.api, err = apiserver.Launch(apiserver.Options{Dir: r.Dir, Port: 6443, EtcdPort: 2379, PeerPort: 2380}); err != nil {
		return err
	}
	defer r.api.Close()
	if r.Ingress {
		if err := r.api.Apply(ingressRights); err != nil {
			return err
		}
	}
	r.Progress(fmt.Sprintf("storing %d routes", r.Routes))
	if err := r.store(ctx); err != nil {
		return err
	}

	// All but the last are stopped once they are ready, before they have written much status.
	var ready []float64
	var began time.Time
	for i := range r.Starts {
		if i > 0 {
			r.router.Stop()
		}
		began = time.Now()
		if err := r.start(ctx); err != nil {
			return err
		}
		ready = append(ready, time.Since(began).Seconds())
	}
	defer r.router.Stop()
	return r.measure(ctx, began, ready)
}

// start starts the router, and waits until it is ready.
func (r *run) start(ctx context.Context) (err error) {
	spec := child.Spec{
		Path: r.Router, Log: filepath.Join(r.Dir, "router.log"),
		Args: []string{"--kubeconfig", r.api.Kubeconfig(apiserver.Router), "--http-port", "8080", "--https-port", "8443", "--listen-addr", statsAddr},
		Env:  []string{"ZONEROUTER_INGRESS_ADDRESSES=192.0.2.1"},
	}
	r.router, err = child.Launch(ctx, spec, func() error {
		_, err := load.Get(ctx, r.client, "http://"+statsAddr+"/healthz/ready")
		return err
	})
	return err
}

func (r *run) measure(ctx context.Context, began time.Time, ready []float64) error {
	r.out.Notes = []string{
		fmt.Sprintf("%d routes, each with its own Service and two pods; a tenth have their own RSA-2048 certificate.", r.Routes),
		"A change is timed from before its request to the API server until the first response that shows it.",
		"The API server, etcd and the pods share the machine with the router.",
	}
	r.out.Add("", "ready", "s", ready...).Target = result.AtMost(3)

	r.Progress("requesting every route")
	if err := r.requestAll(ctx); err != nil {
		return r.router.Explain(err)
	}
	r.Progress("waiting for every status")
	if err := r.awaitStatus(ctx); err != nil {
		return r.router.Explain(err)
	}
	r.out.Add("", "every status written", "s", time.Since(began).Seconds())

	for _, kind := range r.changes() {
		r.Progress("timing " + kind.name)
		if err := r.time(ctx, kind); err != nil {
			return r.router.Explain(fmt.Errorf("%s: %w", kind.name, err))
		}
	}

	resident, err1 := r.router.Memory()
	peak, err2 := r.router.PeakMemory()
	r.out.Add("", "resident memory", "MB", float64(resident)/1e6)
	r.out.Add("", "peak resident memory", "MB", float64(peak)/1e6).Target = result.AtMost(120)
	return errors.Join(err1, err2)
}

// startPods stands in for every pod with one server, which answers with the
// address that it was reached at.
func startPods() (*http.Server, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return nil, errors.New("the cluster benchmark needs a network namespace of its own")
		}
	}
	ip, err := child.Find("ip")
	if err != nil {
		return nil, err
	}
	if output, err := exec.Command(ip, "address", "replace", podRange, "dev", "lo").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("adding the pods' addresses: %w: %s", err, output)
	}
	listener, err := net.Listen("tcp4", fmt.Sprint(":", podPort))
	if err != nil {
		return nil, err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(podHeader, r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).IP.String())
		// Ten thousand idle connections would say more about descriptor limits
		// than about the control plane.
		w.Header().Set("Connection", "close")
	})}
	go server.Serve(listener) //nolint:errcheck // It ends when it is closed, and any other failure fails a request.
	return server, nil
}
