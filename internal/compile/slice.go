package compile

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// slice is an EndpointSlice, or one subset of an Endpoints object: addresses
// that serve the same ports.
type slice struct {
	// The name and the owner are those of an EndpointSlice.
	name      string
	owner     *service
	ports     []port
	addresses []address
	// problem tells of the first address that was dropped, if any was.
	problem *object.Problem
}

func (s *slice) MapKey() table.ID { return table.ID{Namespace: s.owner.id.Namespace, Name: s.name} }

type port struct {
	name   string
	number uint16
	h2c    bool
}

// address is ready, or else terminating but still serving.
type address struct {
	ip          netip.Addr
	pod         string
	place       unique.Handle[place]
	terminating bool
}

type place struct{ zone, node string }

func placeOf(zone, node *string) unique.Handle[place] {
	return unique.Make(place{ptr.Deref(zone, ""), ptr.Deref(node, "")})
}

// port returns a port that the router can use.
func (c *Compiler) port(name string, number int32, protocol corev1.Protocol, appProtocol *string) (port, bool) {
	app := ptr.Deref(appProtocol, "")
	usable := 0 < number && number <= math.MaxUint16 && (protocol != corev1.ProtocolUDP || c.cfg.IncludeUDP)
	return port{name: name, number: uint16(number), h2c: app == "h2c" || app == "kubernetes.io/h2c"}, usable
}

func (c *Compiler) applySlice(id table.ID, e *object.Event) {
	byName := func(s *slice, name string) int { return cmp.Compare(s.name, name) }
	if old := c.slices.Get(id); old != nil {
		s := old.owner
		i, _ := slices.BinarySearchFunc(s.slices, id.Name, byName)
		s.slices = slices.Delete(s.slices, i, i+1)
		c.slices.Delete(id)
		c.invalidate(s)
	}
	if e.Deleted {
		return
	}
	name := e.EndpointSlice.Labels[discoveryv1.LabelServiceName]
	if name == "" {
		return
	}
	s := c.service(table.ID{Namespace: id.Namespace, Name: name})
	i, _ := slices.BinarySearchFunc(s.slices, id.Name, byName)
	s.slices = slices.Insert(s.slices, i, c.readSlice(s, e))
	c.slices.Put(s.slices[i])
	c.invalidate(s)
}

func (c *Compiler) readSlice(owner *service, e *object.Event) *slice {
	in := e.EndpointSlice
	out := &slice{name: e.Key.Name, owner: owner}
	if in.AddressType != discoveryv1.AddressTypeIPv4 && in.AddressType != discoveryv1.AddressTypeIPv6 {
		out.report(e, "has the address type %q, and only IPv4 and IPv6 are used", in.AddressType)
		return out
	}
	for _, p := range in.Ports {
		if port, ok := c.port(ptr.Deref(p.Name, ""), ptr.Deref(p.Port, 0), ptr.Deref(p.Protocol, ""), p.AppProtocol); ok {
			out.ports = append(out.ports, port)
		}
	}
	out.addresses = make([]address, 0, len(in.Endpoints))
	for _, endpoint := range in.Endpoints {
		state := endpoint.Conditions
		ready := ptr.Deref(state.Ready, true)
		if ready || ptr.Deref(state.Terminating, false) && ptr.Deref(state.Serving, true) {
			for _, ip := range endpoint.Addresses {
				c.addAddress(out, e, ip, address{
					pod: podName(endpoint.TargetRef), place: placeOf(endpoint.Zone, endpoint.NodeName), terminating: !ready,
				})
			}
		}
	}
	return out
}

func (c *Compiler) applyEndpoints(id table.ID, e *object.Event) {
	s := c.service(id)
	s.subsets = nil
	c.invalidate(s)
	if e.Deleted {
		return
	}
	for _, subset := range e.Endpoints.Subsets {
		out := &slice{}
		for _, p := range subset.Ports {
			if port, ok := c.port(p.Name, p.Port, p.Protocol, p.AppProtocol); ok {
				out.ports = append(out.ports, port)
			}
		}
		for _, a := range subset.Addresses {
			c.addAddress(out, e, a.IP, address{pod: podName(a.TargetRef), place: placeOf(nil, a.NodeName)})
		}
		s.subsets = append(s.subsets, out)
	}
	if s.subsets == nil {
		// An idled service is one whose endpoints exist but are empty.
		s.subsets = []*slice{{}}
	}
}

func podName(ref *corev1.ObjectReference) string {
	if ref != nil && ref.Kind == "Pod" {
		return ref.Name
	}
	return ""
}

func (c *Compiler) addAddress(s *slice, e *object.Event, text string, a address) {
	var err error
	if a.ip, err = netip.ParseAddr(text); err != nil || a.ip.Zone() != "" {
		s.report(e, "has %q, which is not an IP address", text)
	} else if what := Restriction(a.ip, c.cfg.AllowLoopback); what != "" {
		s.report(e, "has %s, which is %s", a.ip, what)
	} else {
		s.addresses = append(s.addresses, a)
	}
}

func (s *slice) report(e *object.Event, format string, args ...any) {
	if s.problem == nil {
		subject := fmt.Sprintf("%s %s/%s ", e.Key.Kind, e.Key.Namespace, e.Key.Name)
		s.problem = &object.Problem{Origin: e.Origin, Warning: true, Message: subject + fmt.Sprintf(format, args...)}
	}
}

var (
	// The metadata services of Azure and AWS that are not link-local.
	metadataAddresses = []netip.Addr{netip.MustParseAddr("168.63.129.16"), netip.MustParseAddr("fd00:ec2::254")}
	// compatibleRange embeds IPv4 addresses (RFC 4291, 2.5.5.1).
	compatibleRange = netip.MustParsePrefix("::/96")
	// translatedRange leads to IPv4 addresses through NAT64 (RFC 6052, 2.1).
	translatedRange = netip.MustParsePrefix("64:ff9b::/96")
)

// Restriction says why a tenant may not send the router to an address, if so.
func Restriction(ip netip.Addr, allowLoopback bool) string {
	switch ip = ip.Unmap(); {
	case ip.IsLoopback() && allowLoopback:
		return ""
	case ip.IsLoopback():
		return "a loopback address"
	case ip.IsUnspecified():
		return "the unspecified address"
	case ip.IsLinkLocalUnicast():
		return "a link-local address"
	case ip.IsMulticast():
		return "a multicast address"
	case slices.Contains(metadataAddresses, ip):
		return "a cloud's metadata service"
	case compatibleRange.Contains(ip), translatedRange.Contains(ip):
		return Restriction(netip.AddrFrom4([4]byte(ip.AsSlice()[12:])), allowLoopback)
	}
	return ""
}
