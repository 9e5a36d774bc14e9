package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/result"
)

const (
	podHeader = "X-Pod"
	// patience ends a wait for something that is not going to happen.
	patience = time.Minute
)

// newClient sends each request to the router, on a connection of its own.
func newClient() *http.Client {
	return &http.Client{Timeout: patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			switch {
			case strings.HasSuffix(addr, ":80"):
				addr = httpAddr
			case strings.HasSuffix(addr, ":443"):
				addr = httpsAddr
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	}}
}

// podOf returns the pod that answered, if any.
func podOf(page load.Page) netip.Addr {
	pod, _ := netip.ParseAddr(page.Header.Get(podHeader))
	return pod
}

func (a app) url() string {
	if a.secure() {
		return "https://" + a.host()
	}
	return "http://" + a.host()
}

// requestAll checks that ready meant ready, and gives each route whatever the
// router allocates for one that has had traffic.
func (r *run) requestAll(ctx context.Context) error {
	for a := app(r.Routes - 1); a >= 0; a-- {
		got, err := load.Get(ctx, r.client, a.url())
		if err != nil {
			return err
		}
		if !slices.Contains(a.pods(), podOf(got)) {
			return fmt.Errorf("%s was answered by %s", a.url(), podOf(got))
		}
	}
	return nil
}

// stored is the status of a Route or of an Ingress.
type stored struct {
	Status struct {
		Ingress      []struct{}
		LoadBalancer struct{ Ingress []struct{} }
	}
}

func (s stored) lacksStatus() bool {
	return len(s.Status.Ingress)+len(s.Status.LoadBalancer.Ingress) == 0
}

// awaitStatus returns once every route has an entry.
func (r *run) awaitStatus(ctx context.Context) error {
	for a, since := app(0), time.Now(); int(a) < r.Routes; {
		var list struct{ Items []stored }
		path := a.routes()
		if r.Ingress {
			path = a.ingresses()
		}
		if err := errors.Join(ctx.Err(), r.api.Get(path+"?resourceVersion=0", &list)); err != nil {
			return err
		}
		switch {
		case !slices.ContainsFunc(list.Items, stored.lacksStatus):
			a, since = a+appsPerNamespace, time.Now()
		case time.Since(since) > 10*patience:
			return fmt.Errorf("routes in %s have no status", a.namespace())
		default:
			time.Sleep(100 * time.Millisecond)
		}
	}
	return nil
}

// change is one write, and how to tell that it is served.
type change struct {
	write  func() error
	url    string
	served func(load.Page) bool
}

type changeKind struct {
	name    string
	prepare func(sample int) change
}

func (r *run) changes() []changeKind {
	// pick spreads the samples over the cluster.
	pick := func(sample int) app { return app(sample * r.Routes / r.Samples) }
	return []changeKind{{"new route", func(sample int) change {
		a := pick(sample)
		route := a.route()
		route.Name = fmt.Sprint("new-", sample)
		route.Spec.Host = route.Name + ".apps.bench.test"
		return change{
			write: func() error { return r.create(a, route) },
			url:   "http://" + route.Spec.Host, served: func(got load.Page) bool { return podOf(got).IsValid() },
		}
	}}, {"new endpoint", func(sample int) change {
		a, pod := pick(sample), podAddress(2*r.Routes+sample)
		if a.secure() && int(a)+1 < r.Routes {
			a++ // A handshake for each try would blur the time.
		}
		return change{
			write: func() error { return r.api.Send("PUT", a.slices()+"/"+a.name(), a.slice([]netip.Addr{pod})) },
			url:   a.url(), served: func(got load.Page) bool { return podOf(got) == pod },
		}
	}}, {"new certificate", func(sample int) change {
		a := pick(sample) / 10 * 10
		config, cert := r.certify(a.host())
		patch := map[string]map[string]*routev1.TLSConfig{"spec": {"tls": config}}
		return change{
			write: func() error {
				if r.Ingress {
					return r.api.Send("PUT", a.secrets()+"/"+a.name(), a.secret(config))
				}
				return r.api.Send("PATCH", a.routes()+"/"+a.name(), patch)
			},
			url: a.url(), served: func(got load.Page) bool { return got.TLS.PeerCertificates[0].Equal(cert.X509) },
		}
	}}}
}

// time records how long each sample takes: in all, and of that the API server's
// answer to the write and the request that showed the change.
func (r *run) time(ctx context.Context, kind changeKind) error {
	var total, write, request []float64
	for sample := range r.Samples {
		c := kind.prepare(sample)
		if got, err := load.Get(ctx, r.client, c.url); err == nil && c.served(got) {
			return errors.New("it is served before it is made")
		}
		began := time.Now()
		if err := c.write(); err != nil {
			return err
		}
		write = append(write, result.Millis(time.Since(began)))
		for {
			asked := time.Now()
			got, err := load.Get(ctx, r.client, c.url)
			if err == nil && c.served(got) {
				request = append(request, result.Millis(time.Since(asked)))
				break
			}
			if ctx.Err() != nil || time.Since(began) > patience {
				return errors.Join(errors.New("it was never served"), err)
			}
			time.Sleep(200 * time.Microsecond)
		}
		total = append(total, result.Millis(time.Since(began)))
		// The status write that follows belongs to no sample.
		time.Sleep(20 * time.Millisecond)
	}
	r.out.Add("", kind.name+" served", "ms", total...).Target = result.AtMost(10)
	r.out.Add("", kind.name+": of that, the write", "ms", write...)
	r.out.Add("", kind.name+": of that, the last request", "ms", request...)
	return nil
}
