package kube

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// Self names the router's own pod, so that it can find its fellows: the pods
// of the Service whose EndpointSlices list it.
type Self struct {
	// Namespace is where to look for that Service. Empty means not to look.
	Namespace, Pod string
	// Located, if set, is given this router's zone and the zone of every ready
	// router, this one always included, each time that they change. A zone that
	// is not known is empty.
	Located func(zone string, routerZones []string)
	// Home, if set, is given each version of that Namespace, and nil if it is deleted.
	Home func(*corev1.Namespace)
	// Node, if set, is watched for [Source.Cordoned].
	Node string
}

// yieldStep is longer than the kubelet takes to notice that a router is no
// longer ready: three probes, ten seconds apart.
const yieldStep = 45 * time.Second

// locator works out where the router stands among the others.
type locator struct {
	Self
	// slices and the last report belong to the goroutine that receives slices.
	slices      map[string]podSlice
	zone        string
	routerZones []string

	mu       sync.Mutex
	cordoned bool
	// othersReady is since when some other router has been ready, or zero.
	othersReady time.Time
	// lastResort means that, since it was cordoned, this router has had to stay
	// ready for want of another.
	lastResort bool
	// rank is this pod's place among the routers, by name.
	rank int
}

type podSlice struct {
	service string
	pods    map[string]pod
}

type pod struct {
	zone  string
	ready bool
}

func (l *locator) receiveSlices(changes []change) {
	for _, c := range changes {
		if slice, ok := c.object.(*discoveryv1.EndpointSlice); ok {
			l.slices[c.id.Name] = podsOf(slice)
		} else {
			delete(l.slices, c.id.Name)
		}
	}
	// A pod that has dropped out of its Service has not moved, so what was last
	// known stays true enough.
	if routers := l.routers(); routers != nil {
		l.locate(routers, time.Now())
	}
}

func podsOf(slice *discoveryv1.EndpointSlice) podSlice {
	out := podSlice{service: slice.Labels[discoveryv1.LabelServiceName], pods: map[string]pod{}}
	for _, e := range slice.Endpoints {
		if e.TargetRef != nil && e.TargetRef.Kind == "Pod" {
			// With publishNotReadyAddresses, only serving tells the truth.
			ready := ptr.Deref(e.Conditions.Ready, true) && ptr.Deref(e.Conditions.Serving, true) && !ptr.Deref(e.Conditions.Terminating, false)
			out.pods[e.TargetRef.Name] = pod{zone: ptr.Deref(e.Zone, ""), ready: ready}
		}
	}
	return out
}

// routers returns the pods of the largest Service that has this one. A smaller
// one may cover a single zone.
func (l *locator) routers() (largest map[string]pod) {
	byService := map[string]map[string]pod{}
	for _, slice := range l.slices {
		if byService[slice.service] == nil {
			byService[slice.service] = map[string]pod{}
		}
		pods := byService[slice.service]
		for name, p := range slice.pods {
			p.ready = p.ready || pods[name].ready
			pods[name] = p
		}
	}
	for _, service := range slices.Sorted(maps.Keys(byService)) {
		if _, mine := byService[service][l.Pod]; mine && len(byService[service]) > len(largest) {
			largest = byService[service]
		}
	}
	return largest
}

func (l *locator) locate(routers map[string]pod, now time.Time) {
	var zones []string
	rank := 0
	for name, p := range routers {
		if p.ready || name == l.Pod {
			zones = append(zones, p.zone)
		}
		if name < l.Pod {
			rank++
		}
	}
	slices.Sort(zones)

	l.mu.Lock()
	l.rank = rank
	if len(zones) == 1 {
		l.othersReady = time.Time{}
	} else if l.othersReady.IsZero() {
		l.othersReady = now
	}
	l.mu.Unlock()

	if zone := routers[l.Pod].zone; zone != l.zone || !slices.Equal(zones, l.routerZones) {
		l.zone, l.routerZones = zone, zones
		if l.Located != nil {
			l.Located(zone, slices.Clone(zones))
		}
	}
}

func (l *locator) receiveHome(changes []change) {
	for _, c := range changes {
		home, _ := c.object.(*corev1.Namespace)
		l.Home(home)
	}
}

func (l *locator) receiveNode(changes []change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range changes {
		node, ok := c.object.(*corev1.Node)
		l.cordoned = ok && node.Spec.Unschedulable
		l.lastResort = l.lastResort && l.cordoned
	}
}

// shouldYield reports whether to leave the traffic to the other routers.
//
// If every Node is cordoned, all routers yield, find no other ready, and come
// back. They would go on like that in step, so after that each waits for a
// time that depends on its rank, and the last one stays.
func (l *locator) shouldYield(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.cordoned:
		return false
	case l.othersReady.IsZero():
		l.lastResort = true
		return false
	}
	return !l.lastResort || now.Sub(l.othersReady) >= time.Duration(l.rank+1)*yieldStep
}
