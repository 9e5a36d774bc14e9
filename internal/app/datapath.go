package app

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/acme"
	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/filter/hops"
	"github.com/zonerouter/zonerouter/internal/observe/accesslog"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/settings"
	"github.com/zonerouter/zonerouter/internal/signer"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/tls/certs"
	"github.com/zonerouter/zonerouter/tls/clientauth"
)

// proxyConfig returns the request path's settings. The caller adds its live parts.
func (c *Config) proxyConfig() proxy.Config {
	s := c.settings
	h, t := s.HTTP, s.Timeouts
	config := proxy.Config{
		Log:        c.Log,
		BufferSize: h.BufferSize, RewriteSize: h.RewriteSize,

		ClientTimeout: t.Client, HeadTimeout: t.Head, KeepAliveTimeout: t.KeepAlive, InspectDelay: t.Inspect,
		ClientFinTimeout: t.ClientFin, ServerFinTimeout: t.ServerFin,

		ProxyProtocol: s.Listen.ProxyProtocol, TrustedProxies: s.Listen.TrustedProxies,
		PublicHTTPPort: s.Listen.PublicHTTPPort, PublicHTTPSPort: s.Listen.PublicHTTPSPort,
		IgnoreProbes: h.IgnoreProbes, AbortOnClose: h.AbortOnClose, IdleCloseOnResponse: h.IdleCloseOnResponse,

		TLS: new(tls.Config), StrictSNI: s.TLS.StrictSNI,
		DisableHTTP2: h.DisableHTTP2, StockALPN: h.StockALPN, AltSvc: s.Listen.HTTP3,

		HeaderCase: h.HeaderCase,
		Filters: slices.Concat(
			[]table.Filter{&headers.Untrusted{KeepClientCert: !s.TLS.FilterClientHeaders}, &forwarded.Screen{OnlyProxies: len(s.Listen.TrustedProxies) > 0}},
			headers.Filters(headers.Edits{Actions: h.RequestActions, At: filter.Clean}, headers.Edits{Actions: h.ResponseActions, At: filter.Override}),
			hops.Filters,
		),
	}
	s.TLS.Profile.Apply(config.TLS)
	if h.Compression {
		config.CompressTypes = h.CompressionTypes
	}
	if h.UniqueIDHeader != "" {
		format, warnings := accesslog.Compile(h.UniqueIDFormat)
		for _, warning := range warnings {
			c.Log.Warn("the unique ID's format: " + warning)
		}
		config.Filters = append(config.Filters, &headers.UniqueID{Name: strings.ToLower(h.UniqueIDHeader), Append: format.Append})
	}
	return config
}

func (c *Config) upstreamConfig() upstream.Config {
	s := c.settings
	return upstream.Config{
		ConnectTimeout: s.Timeouts.Connect, DisableHTTP2: s.HTTP.DisableHTTP2,
		MaxHead:       proxy.Config{BufferSize: s.HTTP.BufferSize, RewriteSize: s.HTTP.RewriteSize}.MaxHead(),
		HashedCookies: s.HTTP.HashedCookies, ZoneTolerance: s.Zones.Tolerance, Log: c.Log,
		SkipDefaultVerify: s.TLS.SkipDestinationVerify,
		ReportLocal:       s.Access.SyslogAddress != "" && accesslog.NeedsOutgoing(s.Access.SyslogFormat),
	}
}

// openDataPath builds the registry and the proxy, and loads the files that they need.
func (r *Router) openDataPath(c *Config) (err error) {
	s, config, descriptors := r.settings, c.proxyConfig(), netio.DescriptorLimit()
	r.direct = direct.NewSource(c.directConfig())
	pods := c.upstreamConfig()
	pods.Forbid, pods.OnConnectFailed = func(addr netip.AddrPort) error { return r.proxy.Forbid(addr) }, r.direct.ConnectFailed
	r.registry = upstream.NewRegistry(pods)
	r.drainZones(s)
	r.atExit(r.registry.Close)

	config.Registry, config.Listen = r.registry, r.listenTCP
	config.MaxConnections = connectionLimit(s.Listen.MaxConnections, descriptors)
	if config.ClientAuth, err = r.openClientAuth(); err != nil {
		return err
	}
	if config.Observer, err = r.openObserver(); err != nil {
		return err
	}
	if config.Tracer, err = r.openTracer(); err != nil {
		return err
	}
	if s.Listen.HTTPSPort != settings.Off {
		r.log.Info("RSA signatures", zap.String("by", signer.Describe()))
	}
	config.Tickets = r.tickets
	if s.ACME.On {
		r.book = acme.NewBook(c.acmeConfig())
		config.Challenges = r.book
	}
	config.Env = r.filterEnv()
	r.proxy = proxy.New(config)
	r.openBudget()
	r.ports = []*port{
		{name: "HTTP", flag: "--http-port", number: s.Listen.HTTPPort, addr: &r.addrs.HTTP, serve: r.proxy.ServeHTTP},
		{name: "HTTPS", flag: "--https-port", number: s.Listen.HTTPSPort, addr: &r.addrs.HTTPS, serve: r.proxy.ServeHTTPS},
	}
	r.loadErrorPages()
	if err := r.require(watched{"the default destination CA", []string{s.TLS.DestinationCA}, r.loadDestinationCA}); err != nil {
		return err
	}
	return r.require(watched{"the default certificate", s.TLS.Default.Files(), r.loadDefaultCertificate})
}

// require loads w, without which the router must not start, and follows it.
func (r *Router) require(w watched) error {
	if err := w.load(); err != nil {
		return fmt.Errorf("%s: %w", w.name, err)
	}
	r.follow(w)
	return nil
}

func (r *Router) openClientAuth() (*clientauth.Verifier, error) {
	config := r.settings.TLS.Clients
	config.Log = r.log
	verifier, err := clientauth.New(config)
	if err != nil {
		return nil, err
	}
	r.follow(watched{"the client CA and its revocation lists", verifier.Files(), verifier.Reload})
	r.spawn(verifier.Run)
	return verifier, nil
}

func (r *Router) loadDefaultCertificate() error {
	if r.settings.Listen.HTTPSPort == settings.Off && !r.settings.Direct.ListensForHTTPS() && r.defaultCertificate.Load() == nil {
		return nil // Signing one takes longer than all the rest of starting.
	}
	return r.setDefaultCertificate()
}

func (r *Router) setDefaultCertificate() error {
	chain, err := r.settings.TLS.Default.Load()
	if err == nil {
		r.proxy.SetDefaultCertificate(chain)
		r.defaultCertificate.Store(chain)
	}
	return err
}

func (r *Router) loadDestinationCA() error {
	path := r.settings.TLS.DestinationCA
	if path == "" {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	authority, err := certs.ParseAuthority(path, string(text))
	if err != nil {
		return err
	}
	if authority == nil { // Without a CA, pods would not be verified at all.
		return fmt.Errorf("%s holds no certificate", path)
	}
	r.registry.SetDefaultCA(authority)
	return nil
}

// loadErrorPages loads and follows each page on its own. A bad one is no reason
// to stop: a plainer page is better than no router.
func (r *Router) loadErrorPages() {
	var unavailable, notFound *proxy.Page
	for _, p := range []struct {
		name, path string
		page       **proxy.Page
	}{
		{"the 503 page", r.settings.HTTP.ErrorFile503, &unavailable},
		{"the 404 page", r.settings.HTTP.ErrorFile404, &notFound},
	} {
		if p.path == "" {
			continue
		}
		load := func() error {
			page, err := readPage(p.path)
			if err != nil {
				return err
			}
			*p.page = page
			r.proxy.SetErrorPages(unavailable, notFound)
			return nil
		}
		if err := load(); err != nil {
			r.log.Warn("cannot load "+p.name+", so the built-in 503 page stands in", zap.Error(err))
		}
		r.follow(watched{p.name, []string{p.path}, load})
	}
}

func readPage(path string) (*proxy.Page, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	page, err := proxy.ParsePage(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return page, nil
}
