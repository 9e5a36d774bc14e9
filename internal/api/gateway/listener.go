package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// acceptProxy, among a Gateway's spec.infrastructure.annotations, says that its load balancer sends PROXY headers.
const acceptProxy = "zonerouter.io/accept-proxy-protocol"

// parentStatus is the [compile.Verdict.Status] of a Gateway or a ListenerSet.
type parentStatus struct {
	*parent
	// faults has one entry for each listener.
	faults []listenerFaults
	// The rest is a Gateway's only. openings has one entry for each of its ports, unless it is unplaced.
	openings          []opening
	clientCertificate verdict.Refusal
}

type listenerFaults struct {
	// refused and unresolved negate the conditions Accepted and ResolvedRefs. A
	// listener may be unusable without the one, and usable despite the other.
	refused, unresolved, unusable verdict.Refusal
}

// opening is where the router listens for one port of a Gateway.
type opening struct {
	// target is zero until the ledger has one.
	port, target uint16
	addresses    []string
}

func portScope(gateway table.ID, port uint16) string {
	return gateway.Kind + " " + gateway.String() + ":" + strconv.Itoa(int(port))
}

func listenerScope(parent table.ID, name v1.SectionName) string {
	return parent.Kind + " " + parent.String() + "/" + string(name)
}

// lowerParent returns the sites of a Gateway or a ListenerSet, and the ports of a Gateway.
func (a *API) lowerParent(p *parent, refs *compile.Refs) compile.Lowered {
	status := &parentStatus{parent: p, faults: make([]listenerFaults, len(p.listeners))}
	route := &table.Route{ID: p.id}
	var warnings []verdict.Warning
	var obtained compile.Verdict
	warn := func(field string, fault verdict.Refusal) {
		if fault.Reason != "" {
			warnings = append(warnings, verdict.Warning{Kind: verdict.NotServed, Field: field, Message: fmt.Sprintf("has a fault (%s): %s", fault.Reason, fault.Message)})
		}
	}
	for i := range p.listeners {
		faults := &status.faults[i]
		if p.refusal.Reason != "" {
			*faults = listenerFaults{refused: p.listeners[i].refusal, unusable: refuse(v1.ListenerReasonInvalid, "its Gateway is not accepted")}
			continue
		}
		*faults = a.lowerListener(p, &p.listeners[i], refs, route, &obtained)
		warn(fmt.Sprintf("spec.listeners[%d]", i), cmp.Or(faults.refused, faults.unresolved))
	}
	if p.front != nil && p.refusal.Reason == "" {
		status.openings = a.lowerPorts(p, refs, route)
		_, status.clientCertificate = a.clientCertificate(refs, p)
		warn("spec.tls.backend", status.clientCertificate)
		warn("spec.addresses", p.front.unplaced)
	}
	v := p.verdict(status.notAccepted())
	if v.Status, v.Managed, v.Warnings = status, obtained.Managed, slices.Concat(warnings, obtained.Warnings); len(route.Sites)+len(route.Listeners) == 0 {
		route = nil
	}
	return compile.Lowered{Verdict: v, Route: route}
}

// awaited is a listener that has yet to get its certificate. Its ports must open, for the challenge.
const awaited = verdict.Reason(v1.ListenerReasonPending)

func (s *parentStatus) notAccepted() verdict.Refusal {
	if s.refusal.Reason == "" && !slices.ContainsFunc(s.faults, func(f listenerFaults) bool { return f.unusable.Reason == "" || f.unusable.Reason == awaited }) {
		return refuse(v1.GatewayReasonListenersNotValid, "none of its listeners is valid")
	}
	return s.refusal
}

// lowerListener adds a listener's site to route. One whose certificates or CAs are
// not to be had still holds its hosts, which would otherwise fall to another listener.
func (a *API) lowerListener(p *parent, l *listener, refs *compile.Refs, route *table.Route, obtained *compile.Verdict) listenerFaults {
	faults := listenerFaults{refused: l.refusal, unresolved: l.badKinds, unusable: l.refusal}
	if l.refusal.Reason != "" {
		if !l.conflicted {
			faults.unusable.Reason = verdict.Reason(v1.ListenerReasonInvalid)
		}
		return faults
	}
	site := table.Site{Scope: portScope(p.gateway, l.number), Host: l.host, Inner: listenerScope(p.id, l.name), Mode: l.mode}
	var certificates []table.HostCertificate
	var broken verdict.Refusal
	if l.endsTLS && len(l.certificates) == 0 {
		broken = refuse(v1.ListenerReasonInvalidCertificateRef, "tls.certificateRefs names no certificate")
	}
	for i := range l.certificates {
		chain, refusal := a.certificate(refs, p.id, &l.certificates[i], string(v1.ListenerReasonInvalidCertificateRef))
		if broken = cmp.Or(broken, refusal); chain != nil {
			certificates = append(certificates, table.HostCertificate{Scope: site.Inner, Host: table.AnyHost, Priority: descending(i, 4), Certificate: chain})
		}
	}
	subject := table.Subject{Tenant: p.gateway.Namespace, Host: l.host}
	if l.endsTLS && (l.acme || p.acme) {
		if chain := refs.Obtain(obtained, subject); chain != nil {
			certificates = []table.HostCertificate{{Scope: site.Inner, Host: table.AnyHost, Certificate: chain}}
		}
	}
	managed := l.endsTLS && (l.acme || p.acme) && slices.Contains(obtained.Managed, subject)
	if managed { // Its own certificates only stand in.
		broken = verdict.Refusal{}
	}
	if validation := p.validation(l.number); validation != nil && l.endsTLS {
		list := make([]reference, len(validation.CACertificateRefs))
		for i, ref := range validation.CACertificateRefs {
			list[i] = refer(p.gateway, &ref.Group, &ref.Kind, "", ref.Namespace, ref.Name)
		}
		var refusal verdict.Refusal
		site.ClientCAs, refusal = a.authority(refs, p.gateway, list, string(v1.ListenerReasonInvalidCACertificateKind))
		site.AnyClient, broken = validation.Mode == v1.AllowInsecureFallback, cmp.Or(broken, refusal)
		if site.ClientCAs == nil {
			faults.refused = refuse(v1.ListenerReasonNoValidCACertificate, "the Gateway has no CA for its clients: %s", cmp.Or(refusal.Message, "it names none"))
			certificates = nil
		}
	}
	faults.unresolved = cmp.Or(broken, l.badKinds)
	if l.endsTLS && len(certificates) == 0 || len(l.kinds) == 0 {
		faults.unusable = refuse(v1.ListenerReasonInvalid, "%s", cmp.Or(faults.refused, faults.unresolved).Message)
		if managed && cmp.Or(faults.refused, faults.unresolved).Reason == "" {
			faults.unusable = refuse(awaited, "the router has yet to obtain its certificate; the Events say if that fails")
		}
	}
	route.Sites, route.Certificates = append(route.Sites, site), append(route.Certificates, certificates...)
	return faults
}

// validation returns how the clients of a port are checked, or nil.
func (p *parent) validation(port uint16) *v1.FrontendTLSValidation {
	frontend := p.tls.Frontend
	if frontend == nil {
		return nil
	}
	for _, own := range frontend.PerPort {
		if own.Port == int32(port) {
			return own.TLS.Validation
		}
	}
	return frontend.Default.Validation
}

// clientCertificate returns what a Gateway presents to pods, if anything.
func (a *API) clientCertificate(refs *compile.Refs, p *parent) (*table.Certificate, verdict.Refusal) {
	if p.tls.Backend == nil || p.tls.Backend.ClientCertificateRef == nil {
		return nil, verdict.Refusal{}
	}
	return a.certificate(refs, p.gateway, p.tls.Backend.ClientCertificateRef, string(v1.GatewayReasonInvalidClientCertificateRef))
}

func (a *API) lowerPorts(g *parent, refs *compile.Refs, route *table.Route) (openings []opening) {
	if g.front.unplaced.Reason != "" {
		return nil
	}
	for _, p := range g.front.ports {
		o := opening{port: p.number, target: p.number}
		sockets := a.sockets(g.front, p.number)
		if a.behindServices() {
			if o.target, sockets = a.targetPort(refs, g, p.number), nil; o.target != 0 {
				sockets = append(sockets, routespec.ListenAddress{Port: o.target})
			}
		}
		for _, socket := range sockets {
			address := socket.String()
			o.addresses = append(o.addresses, address)
			route.Listeners = append(route.Listeners, table.Listener{
				Address: address, Protocol: p.protocol, Scope: portScope(g.id, p.number), BySite: true, Tenant: g.id.Namespace, PublicPort: p.number,
				AcceptProxy: g.front.infrastructure.Annotations[acceptProxy] == "true",
			})
		}
		openings = append(openings, o)
	}
	return openings
}

func (a *API) targetPort(refs *compile.Refs, g *parent, port uint16) uint16 {
	if a.Ledger.Namespace == "" {
		return 0
	}
	target, _ := parseEntry(string(refs.ConfigMap(a.Ledger.Namespace, a.Ledger.Name).Data[ledgerKey(g.uid, port)]))
	return target
}

// descending returns a number as text of a fixed width that sorts the other way round.
func descending[N int | int64](n N, width int) string {
	digits := []byte(fmt.Sprintf("%0*d", width, n))
	for i, digit := range digits {
		digits[i] = '9' - digit + '0'
	}
	return string(digits)
}
