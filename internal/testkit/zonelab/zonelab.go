// Package zonelab is a small data centre for tests and benchmarks: pods in
// zones on loopback addresses, nftables to lose a zone, and steady traffic.
// It works only inside a network namespace that has nothing but loopback.
//
//	lab, err := zonelab.Start(2, 2, 2) // pods in zones a, b and c
//	defer lab.Close()
//	// start a router with --route zonelab.Host+"="+lab.Endpoints()
//	traffic := zonelab.Send(routerAddr, 500, 0)
//	err = lab.Break("a", zonelab.Silent)
//	requests := traffic.Stop()
package zonelab

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"sync"

	"github.com/valyala/fasthttp"
)

// Host is the name that requests ask for.
const Host = "zones.test"

// Lab is a set of running pods.
type Lab struct {
	Pods []Pod

	listeners []net.Listener
	mu        sync.Mutex
	posts     map[string]int      // by body
	sick      map[string]Sickness // by the name of a zone or a pod
	// healed is closed by Heal.
	healed chan struct{}
}

// Pod answers every request with its name, whose first letter is its zone.
type Pod struct{ Name, Zone, Addr string }

// Start starts that many pods in zones a, b and so on.
func Start(podsPerZone ...int) (*Lab, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, i := range interfaces {
		if i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
			return nil, fmt.Errorf("the lab changes the firewall, so it needs a network namespace of its own, and this one has %s", i.Name)
		}
	}
	lab := &Lab{posts: map[string]int{}, sick: map[string]Sickness{}, healed: make(chan struct{})}
	for z, pods := range podsPerZone {
		zone := string(rune('a' + z))
		for n := 1; n <= pods; n++ {
			listener, err := net.Listen("tcp4", fmt.Sprintf("%s.%d:0", Network(zone), n))
			if err != nil {
				lab.closePods()
				return nil, err
			}
			pod := Pod{Name: fmt.Sprint(zone, n), Zone: zone, Addr: listener.Addr().String()}
			lab.Pods, lab.listeners = append(lab.Pods, pod), append(lab.listeners, listener)
			server := &fasthttp.Server{Handler: lab.handler(pod), Logger: quiet{}}
			go server.Serve(listener) //nolint:errcheck // It ends with its listener.
		}
	}
	return lab, nil
}

// Network returns the first three bytes of a zone's addresses.
func Network(zone string) string { return fmt.Sprintf("127.%d.0", zone[0]) }

// quiet drops a server's complaints about the connections that the lab breaks.
type quiet struct{}

func (quiet) Printf(string, ...any) {}

func (l *Lab) handler(pod Pod) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		l.mu.Lock()
		if ctx.IsPost() {
			l.posts[string(ctx.PostBody())]++
		}
		sickness, healed := max(l.sick[pod.Zone], l.sick[pod.Name]), l.healed
		l.mu.Unlock()
		if sickness == Hanging {
			<-healed
		}
		if sickness != 0 {
			ctx.SetStatusCode(fasthttp.StatusServiceUnavailable)
		}
		ctx.SetBodyString(pod.Name)
	}
}

// Sickness is a way to fail requests while the network and probes find nothing wrong.
type Sickness uint8

// The sicknesses.
const (
	// Failing answers 503 at once.
	Failing Sickness = iota + 1
	// Hanging answers nothing until it is healed, and then 503.
	Hanging
)

// Sicken makes a zone or a pod sick.
func (l *Lab) Sicken(name string, sickness Sickness) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sick[name] = sickness
}

// Heal ends every sickness.
func (l *Lab) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.sick)
	close(l.healed)
	l.healed = make(chan struct{})
}

// Endpoints lists the pods as --route and --tcp take them.
func (l *Lab) Endpoints() string {
	var list []string
	for _, p := range l.Pods {
		list = append(list, p.Addr+"@"+p.Zone)
	}
	return strings.Join(list, ",")
}

// Posts returns how many different POSTs have reached a pod, and how many of
// them did so more than once.
func (l *Lab) Posts() (different, duplicated int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, times := range l.posts {
		if times > 1 {
			duplicated++
		}
	}
	return len(l.posts), duplicated
}

// Fault is a way to lose a zone: nftables rules, with ZONE for its addresses.
type Fault string

// The faults.
const (
	// Silent drops every packet to and from the zone.
	Silent Fault = "ip daddr ZONE drop; ip saddr ZONE drop"
	// Mute lets requests reach the zone, and drops all that it sends.
	Mute Fault = "ip saddr ZONE drop"
	// Refusing answers every packet with a reset.
	Refusing Fault = "ip daddr ZONE meta l4proto tcp reject with tcp reset"
	// Rejecting answers with ICMP, which refuses dials and leaves open connections hanging.
	Rejecting Fault = "ip daddr ZONE meta l4proto tcp reject"
	// Unrouted is Rejecting as a router without a route to the zone does it.
	Unrouted Fault = "ip daddr ZONE meta l4proto tcp reject with icmp type host-unreachable"
)

const table = "table ip zonelab"

// Break adds a fault to a zone.
func (l *Lab) Break(zone string, fault Fault) error {
	rules := strings.ReplaceAll(string(fault), "ZONE", Network(zone)+".0/24")
	return nft(table + " { chain faults { type filter hook input priority 0; " + rules + "; }; }")
}

// Mend removes every fault.
func (l *Lab) Mend() error { return nft("add " + table + "; delete " + table) }

// Close removes every fault, and stops the pods from accepting.
func (l *Lab) Close() error {
	l.closePods()
	l.Heal()
	return l.Mend()
}

func (l *Lab) closePods() {
	for _, listener := range l.listeners {
		listener.Close()
	}
}

func nft(script string) error {
	path, err := exec.LookPath("nft")
	if errors.Is(err, exec.ErrNotFound) {
		path = "/usr/sbin/nft"
	}
	if output, err := exec.Command(path, script).CombinedOutput(); err != nil {
		return fmt.Errorf("nft (from the package nftables): %w: %s", err, output)
	}
	return nil
}
