package demo

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
)

const (
	podsPerZone = 2
	zoneHeader  = "X-Zone"
)

// A fault is named as in the control route's paths.
type fault string

const (
	none    fault = "restore"
	stopped fault = "fail"
	failing fault = "503"
	hanging fault = "hang"
)

// effects complete the sentence "Zone a ...".
var effects = map[fault]string{none: "is up", stopped: "is down", failing: "answers 503", hanging: "accepts requests and never answers"}

// site is the pods of all zones, and one in no zone that fails and restores them.
type site struct {
	mu      sync.Mutex
	pods    []*pod
	control *pod
	failed  map[string]bool
}

func startSite() (*site, error) {
	s := &site{failed: map[string]bool{}}
	s.control = &pod{name: "zones", handler: s.serveControl}
	err := s.control.start()
	for _, zone := range zoneNames {
		for i := range podsPerZone {
			p := &pod{name: fmt.Sprintf("shop-%s%d", zone, i+1), zone: zone}
			p.handler = p.greet
			s.pods = append(s.pods, p)
			err = errors.Join(err, p.start())
		}
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *site) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.control.stop()
	for _, p := range s.pods {
		p.fault.Store(nil)
		p.stop()
	}
}

// Failed returns the zones that have a fault now.
func (s *site) Failed() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(zoneNames), func(zone string) bool { return !s.failed[zone] })
}

// SetFault gives the pods of a zone a fault, or none. The router is not told.
func (s *site) SetFault(zone, name string) error {
	f := fault(name)
	if effects[f] == "" {
		return fmt.Errorf("there is no fault %q, only %s, %s, %s and %s", name, stopped, failing, hanging, none)
	}
	if !slices.Contains(zoneNames, zone) {
		return fmt.Errorf("there is no zone %q, only %s", zone, strings.Join(zoneNames, ", "))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed[zone] = f != none
	var err error
	for _, p := range s.pods {
		if p.zone != zone {
			continue
		}
		if p.fault.Store(&f); f == stopped {
			p.stop()
		} else {
			err = errors.Join(err, p.start())
		}
	}
	return err
}

func (s *site) serveControl(w http.ResponseWriter, r *http.Request) {
	zone, action, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	effect := effects[fault(action)]
	if r.Method != "POST" || effect == "" {
		http.Error(w, "POST to /ZONE/fail, /ZONE/503, /ZONE/hang or /ZONE/restore", http.StatusNotFound)
	} else if err := s.SetFault(zone, action); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else {
		fmt.Fprintf(w, "Zone %s %s.\n", zone, effect)
	}
}

func (s *site) manifests() []byte {
	text := fmt.Appendf(nil, `apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: shop
spec:
  host: %s
  to: {name: shop}
  tls: {termination: edge, insecureEdgeTerminationPolicy: Allow}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: zones
spec:
  host: %s
  to: {name: zones}
`, shopHost, controlHost)
	for _, p := range append(slices.Clone(s.pods), s.control) {
		service, _, _ := strings.Cut(p.name, "-")
		text = fmt.Appendf(text, `---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: %[1]s
  labels: {kubernetes.io/service-name: %[2]s}
addressType: IPv4
ports: [{name: http, port: %[3]d}]
endpoints:
- addresses: [%[4]s]
  targetRef: {kind: Pod, name: %[1]s}
`, p.name, service, p.port, loopback)
		if p.zone != "" {
			text = fmt.Appendf(text, "  zone: %s\n", p.zone)
		}
	}
	return text
}
