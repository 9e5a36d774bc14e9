package app

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/ratelimit"
)

// filterEnv returns what filters reach other servers with.
func (r *Router) filterEnv() filter.Env {
	s := r.settings
	env := filter.Env{
		Operator: r.filterClient(func(netip.Addr) string { return "" }),
		Tenant:   r.filterClient(func(ip netip.Addr) string { return compile.Restriction(ip, s.Standalone) }),
	}
	if s.HTTP.RateLimitStore != "" {
		store := ratelimit.NewStore(s.HTTP.RateLimitStore, s.Cluster.Name, func() int {
			_, routers := r.registry.Locality()
			return len(routers)
		}, r.log)
		r.spawn(store.Run)
		r.flag("rate_limit_store_up", "1 while rate limits are shared through the store.", store.Up)
		env.Limits = store
	}
	return env
}

// filterClient judges each address as it is dialled, whatever name led to it.
func (r *Router) filterClient(restriction func(netip.Addr) string) *http.Client {
	dialer := &net.Dialer{Timeout: r.settings.Timeouts.Connect, Control: func(_, address string, _ syscall.RawConn) error {
		return r.mayDial(address, restriction)
	}}
	transport := &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: r.settings.Timeouts.Connect, DisableCompression: true,
		MaxIdleConns: 512, MaxIdleConnsPerHost: 128, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 32 << 10,
	}
	// A Service's own certificate comes from the default destination CA.
	if text, err := os.ReadFile(r.settings.TLS.DestinationCA); err == nil {
		roots, _ := x509.SystemCertPool()
		roots = cmp.Or(roots, x509.NewCertPool())
		roots.AppendCertsFromPEM(text)
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	r.atExit(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func (r *Router) mayDial(address string, restriction func(netip.Addr) string) error {
	addr, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	if what := restriction(addr.Addr().WithZone("")); what != "" {
		return errors.New("a route may not reach " + what)
	}
	return r.proxy.Forbid(addr)
}
