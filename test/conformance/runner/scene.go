//go:build linux

package main

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// scene is a case brought to life: its namespaces, objects, certificates and pods.
// One goroutine drives it; only traffic is shared with the pods.
type scene struct {
	*Case
	group   *group
	vars    map[string]string
	traffic *traffic

	certs     map[string]*identity
	addresses map[string]string
	pods      map[string]*pod
	stored    map[string][]object // by "route/NAME" and the like
	held      []*conn

	lastRoute time.Time // when the newest route was stored
	deadline  time.Time // for checks that are repeated until they hold
}

func newScene(g *group, c *Case) *scene {
	domain := c.Name + "." + c.topic + ".test"
	return &scene{
		Case: c, group: g, traffic: newTraffic(),
		certs: map[string]*identity{}, addresses: map[string]string{},
		pods: map[string]*pod{}, stored: map[string][]object{},
		vars: map[string]string{
			"ns": c.topic + "-" + c.Name, "domain": domain,
			"host": "www." + domain, "HOST": strings.ToUpper("www." + domain),
			"client":    clientAddress,
			"http_port": fmt.Sprint(g.httpPort), "https_port": fmt.Sprint(g.httpsPort),
			"stats_basic": base64.StdEncoding.EncodeToString([]byte(statsUser + ":" + statsPassword)),
			"stats_token": statsToken, "plain_token": plainToken,
		},
	}
}

func (s *scene) namespace(name string) string {
	if name == "" || name == "main" {
		return s.vars["ns"]
	}
	return s.vars["ns"] + "-" + name
}

func (s *scene) cert(name string) *identity {
	if s.certs[name] == nil {
		spec := expand(s, s.Certs[name])
		if spec.Hosts == nil {
			spec.Hosts = []string{s.vars["host"]}
		}
		s.certs[name] = issue(name, spec)
	}
	return s.certs[name]
}

func (s *scene) podAddress(name string) string { return s.address("10.128", name) }
func (s *scene) clusterIP(name string) string  { return s.address("172.30", name) }

func (s *scene) address(prefix, name string) string {
	if s.addresses[prefix+name] == "" {
		s.addresses[prefix+name] = nextAddress(prefix)
	}
	return s.addresses[prefix+name]
}

func (s *scene) store(key string, objects ...object) error {
	s.stored[key] = objects
	for _, o := range objects {
		if err := s.group.store.put(o); err != nil {
			return fmt.Errorf("%s/%s: storing %s: %w", s.topic, s.Name, key, err)
		}
	}
	return nil
}

func (s *scene) delete(key string) error {
	if s.stored[key] == nil {
		return fmt.Errorf("there is no %s to delete", key)
	}
	for _, o := range s.stored[key] {
		if err := s.group.store.remove(o); err != nil {
			return err
		}
	}
	delete(s.stored, key)
	return nil
}

// applySupport stores everything but the routes, including what they imply.
func (s *scene) applySupport(o Objects) error {
	namespaces, services := maps.Clone(o.Namespaces), maps.Clone(o.Services)
	if namespaces == nil {
		namespaces = map[string]map[string]Text{}
	}
	if services == nil {
		services = map[string]Service{}
	}
	for _, r := range o.Routes {
		if name := cmp.Or(r.NS, "main"); namespaces[name] == nil && s.stored["namespace/"+name] == nil {
			namespaces[name] = map[string]Text{}
		}
		for _, backend := range r.backends() {
			name := backend["name"].(string)
			v, listed := services[name]
			if !listed && s.stored["service/"+name] != nil {
				continue
			}
			v.NS = cmp.Or(v.NS, r.NS)
			if r.TLS == "reencrypt" || r.TLS == "passthrough" {
				v.Serve = cmp.Or(v.Serve, "tls")
			}
			services[name] = v
		}
	}

	for name, labels := range namespaces {
		namespace := newObject("v1", "Namespace", "", s.namespace(name), tree{"metadata": tree{"labels": labels}})
		if err := s.store("namespace/"+name, namespace); err != nil {
			return err
		}
	}
	for name, v := range o.Secrets {
		if err := s.store("secret/"+name, s.secretObjects(name, v)...); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(services)) {
		v := services[name]
		if v.Missing {
			continue
		}
		if v.Pods == nil {
			v.Pods = []string{name}
		}
		if v.Ports == nil {
			v.Ports = []Port{{Name: "http", Port: 8080}}
		}
		if err := s.startPods(name, v); err != nil {
			return err
		}
		if err := s.store("service/"+name, s.serviceObjects(name, v)...); err != nil {
			return err
		}
	}
	return nil
}

// applyRoutes stores the routes with this value of "later".
func (s *scene) applyRoutes(routes []Route, later int) error {
	for _, r := range routes {
		if r.Later == later {
			if err := s.store("route/"+r.name(), s.routeObject(r)); err != nil {
				return err
			}
			s.lastRoute = time.Now()
		}
	}
	return nil
}

// sleepPast waits for the next whole second, since creation times have no finer grain.
func sleepPast(t time.Time) { time.Sleep(time.Until(t.Truncate(time.Second).Add(time.Second))) }
