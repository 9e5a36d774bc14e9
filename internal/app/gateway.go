package app

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/api/gateway"
	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/table"
)

func (c *Config) gatewayConfig() gateway.Config {
	s := c.settings
	return gateway.Config{
		Controller: s.Gateway.Controller, Addresses: s.Gateway.Addresses, Reserved: c.ownPorts(), InCluster: !s.Standalone,
		Ledger:   table.ID{Namespace: s.Cluster.ServiceNamespace, Name: s.Cluster.Name + "-gateway-ports"},
		Defaults: annotations.Defaults(s.Defaults),
	}
}

// ownPorts returns the HTTP, HTTPS and stats ports, which no Gateway may have.
func (c *Config) ownPorts() (all []routespec.ListenAddress) {
	s := c.settings
	add := func(ip netip.Addr, port int) {
		if port > 0 {
			all = append(all, routespec.ListenAddress{IP: ip, Port: uint16(port)})
		}
	}
	for _, ip := range s.Listen.Addresses {
		add(ip, s.Listen.HTTPPort)
		add(ip, s.Listen.HTTPSPort)
	}
	if host, port, err := net.SplitHostPort(s.Admin.Address); err == nil {
		ip, _ := netip.ParseAddr(host) // a name may stand for any
		number, _ := strconv.Atoi(port)
		add(ip, number)
	}
	return all
}

func (r *Router) gatewayReporter(config *Config) *gateway.Reporter {
	s, shared := r.settings, config.gatewayConfig()
	for _, l := range s.Direct.Listeners { // The ledger must not hand out their ports either.
		address, _ := routespec.ParseListen(l.Listen) // it has been checked
		shared.Reserved = append(shared.Reserved, address)
	}
	return gateway.NewReporter(gateway.ReporterConfig{
		Config: shared, Client: r.cluster.client, Log: r.log, Pod: s.Cluster.PodName,
		Listening: func(address string) bool { return r.proxy.Listening(address) },
		FirstPort: s.Gateway.Ports[0], LastPort: s.Gateway.Ports[1], ServiceType: corev1.ServiceType(s.Gateway.ServiceType),
	})
}

const reopenPause = 2 * time.Second

// reopenListeners keeps trying the ports that were in use, and the addresses that
// the host did not have yet.
func (r *Router) reopenListeners(ctx context.Context) {
	for pause.For(ctx, reopenPause) {
		if err := r.proxy.ReopenListeners(); err != nil {
			r.log.Debug("a listener is still closed", zap.Error(err))
		}
	}
}
