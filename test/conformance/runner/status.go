//go:build linux

package main

import "fmt"

// ingress is this router's entry in a route's status.
type ingress struct {
	RouterName, Host, RouterCanonicalHostname, WildcardPolicy string

	Conditions []struct{ Type, Status, Reason, LastTransitionTime string }
}

func (g *group) readIngress(route object) (entries []ingress, err error) {
	var current struct{ Status struct{ Ingress []ingress } }
	err = g.api.call("GET", route.path(), nil, &current)
	for _, entry := range current.Status.Ingress {
		if entry.RouterName == g.name {
			entries = append(entries, entry)
		}
	}
	return entries, err
}

func (s *scene) checkStatus(name string, w *Want) outcome {
	if w.Admitted == "none" { // only meaningful once the router has got to the marker
		s.group.markerMu.Lock()
		marker := s.group.marker.stored["route/m1"][0]
		s.group.markerMu.Unlock()
		if entries, _ := s.group.readIngress(marker); entries == nil {
			return outcome{err: mismatch("status of a plain route", "an entry", "none")}
		}
	}
	entries, err := s.group.readIngress(s.stored["route/"+name][0])
	if err != nil {
		return outcome{err: err}
	}
	if len(entries) > 1 {
		return outcome{err: mismatch("status entries of this router", 1, len(entries))}
	}

	var d differences
	entry, admitted, reason := append(entries, ingress{})[0], "none", ""
	for _, c := range entry.Conditions {
		if c.Type == "Admitted" {
			admitted, reason = c.Status, c.Reason
			d.text("lastTransitionTime", "~.", c.LastTransitionTime)
		}
	}
	spelling := map[Text]Text{"true": "True", "false": "False", "none": "none"}
	d.text("Admitted", spelling[w.Admitted], admitted)
	d.text("reason", w.Reason, reason)
	d.text("host", w.Host, entry.Host)
	d.text("routerCanonicalHostname", w.Canonical, entry.RouterCanonicalHostname)
	d.text("wildcardPolicy", w.WildcardPolicy, entry.WildcardPolicy)
	return outcome{d.err(), fmt.Sprintf("%+v", entries)}
}
