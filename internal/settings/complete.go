package settings

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/tls/profile"
)

// clusterShutdownDelay gives a load balancer time to notice a failing readiness probe.
const clusterShutdownDelay = 45 * time.Second

// statsCiphers are the defaults of crypto/tls, as on the stock router's stats port.
const statsCiphers = "ECDHE:!3DES:!SHA256"

// complete checks the settings against each other, and derives what follows
// from several of them.
func (s *Settings) complete() error {
	for _, step := range []func() error{
		s.chooseSource, s.completeShard, s.completeListen, s.checkZones, s.completeHTTP, s.completeTLS, s.completeObserving,
		s.completeTracing, s.checkHTTP3,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Settings) chooseSource() error {
	c := &s.Cluster
	switch {
	case s.source == "cluster" && len(s.Manifests) > 0:
		return fmt.Errorf("%s is cluster, but %s replaces the cluster; drop one of them", s.origin("source"), s.origin("manifests"))
	case s.source != "auto":
		s.Standalone = s.source == "standalone"
	case len(s.Manifests) > 0:
		s.Standalone = true
	default:
		// $KUBECONFIG alone says nothing: it is set in many a shell, and trying
		// a --route there must not write to that cluster.
		refersToCluster := s.Direct.NeedsServices() || c.ServiceNamespace != "" || c.Kubeconfig != "" ||
			c.Overrides.CurrentContext != "" || c.Overrides.ClusterInfo.Server != ""
		s.Standalone = !s.Direct.Empty() && !refersToCluster
	}
	if s.Timeouts.ShutdownDelay == Auto {
		s.Timeouts.ShutdownDelay = clusterShutdownDelay
		if s.Standalone {
			s.Timeouts.ShutdownDelay = 0
		}
	}
	if c.DrainOnCordon && !s.Standalone && c.NodeName == "" {
		return fmt.Errorf("%s needs the name of this router's Node; set NODE_NAME from spec.nodeName", s.origin("drain-on-cordon"))
	}
	if c.PodName == "" {
		c.PodName, _ = os.Hostname() // Without a name, the zone is reported as unknown.
	}
	return nil
}

func (s *Settings) completeShard() (err error) {
	a := &s.Admission
	if a.Shard, err = shard.Parse(s.Selectors); err == nil && a.HostTemplate == "" && (a.OverrideHostname || len(a.OverrideDomains) > 0) {
		err = errors.New("ROUTER_OVERRIDE_HOSTNAME and ROUTER_OVERRIDE_DOMAINS need a host template: set ROUTER_SUBDOMAIN")
	}
	if err != nil {
		return errors.New(s.rephrase(err.Error()))
	}
	return nil
}

func (s *Settings) completeListen() error {
	l, a := &s.Listen, &s.Admin
	if a.Address == "" && a.port > 0 {
		host := "0.0.0.0"
		if len(l.Addresses) > 0 {
			host = l.Addresses[0].String()
		}
		a.Address = net.JoinHostPort(host, strconv.Itoa(a.port))
	}
	// On a plain host, clients come in either family, and localhost is often ::1.
	if s.entries["ip-mode"].origin == "" && s.Standalone && len(s.Manifests) == 0 && hasIPv6() {
		l.ipMode, s.entries["ip-mode"] = "v4v6", entry{items: []string{"v4v6"}}
	}
	if len(l.Addresses) == 0 {
		l.Addresses = map[string][]netip.Addr{
			"v4":   {netip.IPv4Unspecified()},
			"v6":   {netip.IPv6Unspecified()},
			"v4v6": {netip.IPv4Unspecified(), netip.IPv6Unspecified()},
		}[l.ipMode]
	}
	// A plain TCP balancer has no use for these ports, may lack the right to
	// open them, and may want them for its listeners.
	if s.Standalone && len(s.Manifests) == 0 && !s.Direct.UsesOwnPorts() && len(s.Direct.Listeners) > 0 {
		if l.HTTPPort == 80 {
			l.HTTPPort = Off
		}
		if l.HTTPSPort == 443 {
			l.HTTPSPort = Off
		}
	}
	if l.HTTPPort > 0 && l.HTTPPort == l.HTTPSPort {
		return fmt.Errorf("%s and %s are both %d; HTTP and HTTPS need a port each", s.origin("http-port"), s.origin("https-port"), l.HTTPPort)
	}
	return nil
}

func hasIPv6() bool {
	fd, err := syscall.Socket(syscall.AF_INET6, syscall.SOCK_STREAM, 0)
	return err == nil && syscall.Close(fd) == nil
}

func (s *Settings) checkZones() error {
	if z := s.Zones; z.Zone != "" && len(z.RouterZones) > 0 && !slices.Contains(z.RouterZones, z.Zone) {
		return fmt.Errorf("%s lacks this router's own zone, %q; list the zone of every router, this one included", s.origin("router-zones"), z.Zone)
	}
	return nil
}

var storeURL = regexp.MustCompile(`^(redis|valkey)s?://`)

func (s *Settings) completeHTTP() error {
	h := &s.HTTP
	if h.RateLimitStore != "" && !storeURL.MatchString(h.RateLimitStore) {
		return fmt.Errorf("%s: expected redis://HOST:PORT, or rediss:// for TLS", s.origin("rate-limit-store"))
	}
	if h.UniqueIDHeader == "" && h.UniqueIDFormat != "" {
		s.warn("unique-id-format", "has no effect without --unique-id-header")
		h.UniqueIDFormat = ""
	}
	if h.UniqueIDHeader != "" && h.UniqueIDFormat == "" {
		s.warn("unique-id-header", "has no effect without --unique-id-format")
		h.UniqueIDHeader = ""
	}
	return nil
}

func (s *Settings) completeTLS() (err error) {
	t, a := &s.TLS, &s.Admin
	t.Default.Domain = s.Admission.Domain
	if t.Profile, err = profile.Parse(t.profile); err != nil {
		return errors.New(s.rephrase(err.Error()))
	}
	a.profile.Prefix, a.profile.Ciphers = "ROUTER_METRICS_TLS_", cmp.Or(strings.TrimSpace(a.profile.Ciphers), statsCiphers)
	if a.Profile, err = profile.Parse(a.profile); err != nil {
		return errors.New(s.rephrase(err.Error()))
	}
	for _, warning := range slices.Concat(t.Profile.Warnings, a.Profile.Warnings) {
		s.Notes = append(s.Notes, Note{Warning: true, Message: s.rephrase(warning)})
	}
	for _, name := range []string{"client-ca", "client-crl", "client-subject-filter"} {
		if t.Clients.Mode == "" && s.entries[name].origin != "" {
			s.warn(name, "has no effect without --client-auth: no client is asked for a certificate")
		}
	}
	if (a.CertFile == "") != (a.KeyFile == "") {
		return fmt.Errorf("%s and %s go together; give both or neither", s.origin("metrics-tls-cert-file"), s.origin("metrics-tls-key-file"))
	}
	return nil
}

func (s *Settings) checkHTTP3() error {
	l, versions := &s.Listen, new(tls.Config)
	switch s.TLS.Profile.Apply(versions); {
	case !l.HTTP3:
	case l.HTTPSPort == Off:
		return fmt.Errorf("%s needs the HTTPS port, which is off", s.origin("http3"))
	case versions.MaxVersion < tls.VersionTLS13:
		return fmt.Errorf("%s needs TLS 1.3, which %s rules out", s.origin("http3"), s.origin("tls-max-version"))
	case l.ProxyProtocol && len(l.TrustedProxies) == 0:
		return fmt.Errorf("%s cannot go with %s, since QUIC carries no PROXY header; if other clients come directly, name the proxies with --trusted-proxies",
			s.origin("http3"), s.origin("proxy-protocol"))
	}
	return nil
}

func (s *Settings) completeObserving() error {
	if a := &s.Access; a.SyslogAddress != "" && a.SyslogLevel != "info" && a.SyslogLevel != "debug" {
		s.warn("syslog-address", "gets no access lines at the level %s; set --syslog-level or ROUTER_LOG_LEVEL to info", a.SyslogLevel)
		a.SyslogAddress = ""
	}
	// From 7 on, client-go logs headers and then bodies, which hold keys.
	s.Log.Verbosity = min(s.Log.Verbosity, 6)
	return nil
}

// readSecrets follows the config file's references, and the stats port's files.
func (s *Settings) readSecrets() error {
	for _, r := range s.rows() {
		if e := s.entries[r.name]; e.reference != (secret.Value{}) {
			text, err := e.reference.Read()
			if err == nil {
				err = r.kind.set(strings.TrimRight(text, "\r\n")) // Editors add the line break.
			}
			if err != nil {
				return fmt.Errorf("%s: %w", e.origin, err)
			}
		}
	}
	a := &s.Admin
	for name, field := range map[string]*string{"stats-user-file": &a.Username, "stats-password-file": &a.Password} {
		if e := s.entries[name]; len(e.items) > 0 {
			content, err := os.ReadFile(e.items[0])
			if err != nil {
				return fmt.Errorf("%s: %w", e.origin, err)
			}
			*field = string(content)
		}
	}
	if (a.Username == "") != (a.Password == "") {
		s.warn("stats-user", "and the password go together; with only one of them, basic authentication is off")
		a.Username, a.Password = "", ""
	}
	return nil
}

var variableName = regexp.MustCompile(`\b[A-Z][A-Z0-9]*(_[A-Z0-9]+)+\b`)

// rephrase takes another package's message, which calls settings by their
// variables, and calls them as the operator did.
func (s *Settings) rephrase(message string) string {
	rows := s.rows()
	return variableName.ReplaceAllStringFunc(message, func(variable string) string {
		for _, r := range rows {
			if origin := s.entries[r.name].origin; r.variables == variable && origin != "" {
				return origin
			}
		}
		return variable
	})
}
