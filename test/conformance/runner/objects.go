//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const rbacVersion = "rbac.authorization.k8s.io/v1"

type tree = map[string]any

// object is a Kubernetes object in its JSON shape.
type object tree

func newObject(apiVersion, kind, namespace, name string, rest tree) object {
	o := object{"apiVersion": apiVersion, "kind": kind, "metadata": tree{"name": name}}
	if namespace != "" {
		o.metadata()["namespace"] = namespace
	}
	merge(o, rest)
	return o
}

func (o object) metadata() tree { return o["metadata"].(tree) }

func (o object) namespace() string {
	namespace, _ := o.metadata()["namespace"].(string)
	return namespace
}

func (o object) collectionPath() string {
	path := fmt.Sprint("/apis/", o["apiVersion"])
	if o["apiVersion"] == "v1" {
		path = "/api/v1"
	}
	if o.namespace() != "" {
		path += "/namespaces/" + o.namespace()
	}
	return path + "/" + strings.ToLower(o["kind"].(string)) + "s"
}

func (o object) path() string { return fmt.Sprint(o.collectionPath(), "/", o.metadata()["name"]) }

// merge copies from into into, leaving out empty strings.
func merge(into, from tree) {
	for key, value := range from {
		if branch, ok := value.(tree); ok {
			if _, ok := into[key].(tree); !ok {
				into[key] = tree{}
			}
			merge(into[key].(tree), branch)
		} else if value != "" {
			into[key] = value
		}
	}
}

func (r Route) name() string { return cmp.Or(r.Name, "web") }

func (r Route) backends() (backends []tree) {
	if r.To == nil {
		r.To = []string{r.name()}
	}
	for _, to := range r.To {
		name, weight, _ := strings.Cut(to, " ")
		backends = append(backends, tree{"kind": "Service", "name": name, "weight": must(strconv.Atoi(cmp.Or(weight, "100")))})
	}
	return backends
}

func (s *scene) routeObject(r Route) object {
	backends := r.backends()
	spec := tree{"host": s.vars["host"], "path": r.Path, "to": backends[0], "wildcardPolicy": "None"}
	if r.Host != nil {
		spec["host"] = *r.Host
	}
	if len(backends) > 1 {
		spec["alternateBackends"] = backends[1:]
	}
	if r.Wildcard {
		spec["wildcardPolicy"] = "Subdomain"
	}
	if r.Port != nil {
		spec["port"] = tree{"targetPort": r.Port}
	}
	if r.TLS != "" {
		spec["tls"] = tree{"termination": r.TLS, "insecureEdgeTerminationPolicy": r.Insecure}
	}
	if r.Cert != "" {
		merge(spec, tree{"tls": tree{"certificate": s.cert(r.Cert).certPEM, "key": s.cert(r.Cert).keyPEM}})
	}
	for side, lines := range map[string][]string{"request": r.Request, "response": r.Response} {
		if lines != nil {
			merge(spec, tree{"httpHeaders": tree{"actions": tree{side: headerActions(lines)}}})
		}
	}
	merge(spec, r.Spec)

	labels := map[string]Text{groupLabel: Text(s.group.name)}
	for key, value := range r.Labels {
		labels[key] = value
	}
	annotations := map[string]Text{}
	for key, value := range r.Annotations {
		if !strings.Contains(key, "/") {
			key = "haproxy.router.openshift.io/" + key
		}
		annotations[key] = value
	}
	return newObject("route.openshift.io/v1", "Route", s.namespace(r.NS), r.name(),
		tree{"metadata": tree{"labels": labels, "annotations": annotations}, "spec": spec})
}

func headerActions(lines []string) (actions []tree) {
	for _, line := range lines {
		if name, ok := strings.CutPrefix(line, "-"); ok {
			actions = append(actions, tree{"name": name, "action": tree{"type": "Delete"}})
			continue
		}
		name, value, _ := strings.Cut(line, ": ")
		actions = append(actions, tree{"name": name, "action": tree{"type": "Set", "set": tree{"value": value}}})
	}
	return actions
}

// serviceObjects returns the Service and its EndpointSlices. The Service's own
// ports are 80, 81 and so on, which a route cannot refer to.
func (s *scene) serviceObjects(name string, v Service) []object {
	namespace := s.namespace(v.NS)
	var servicePorts, slicePorts, endpoints []tree
	for i, p := range v.Ports {
		servicePort, slicePort := tree{"port": 80 + i, "targetPort": p.Port}, tree{"port": p.Port, "name": p.Name}
		for _, port := range []tree{servicePort, slicePort} {
			merge(port, tree{"name": p.Name, "protocol": "TCP", "appProtocol": p.AppProtocol})
		}
		servicePorts, slicePorts = append(servicePorts, servicePort), append(slicePorts, slicePort)
	}
	service := newObject("v1", "Service", namespace, name,
		tree{"spec": tree{"type": "ClusterIP", "clusterIP": s.clusterIP(name), "ports": servicePorts}})
	if v.Idled {
		service.metadata()["annotations"] = tree{"idling.alpha.openshift.io/idled-at": "2024-01-01T00:00:00Z"}
		v.Pods = nil
	}

	for _, text := range v.Pods {
		words := strings.Fields(text)
		conditions := tree{"ready": true, "serving": true, "terminating": false}
		switch {
		case slices.Contains(words, "notready"):
			conditions = tree{"ready": false, "serving": false, "terminating": false}
		case slices.Contains(words, "terminating"):
			conditions = tree{"ready": false, "serving": true, "terminating": true}
		case slices.Contains(words, "unknown"):
			conditions = tree{}
		}
		endpoints = append(endpoints, tree{
			"addresses":  []string{s.podAddress(words[0])},
			"conditions": conditions,
			"targetRef":  tree{"kind": "Pod", "namespace": namespace, "name": words[0]},
		})
	}
	parts := [][]tree{append([]tree{}, endpoints...)}
	if v.Split {
		parts = slices.Collect(slices.Chunk(endpoints, 1))
	}
	objects := []object{service}
	for i, part := range parts {
		objects = append(objects, newObject("discovery.k8s.io/v1", "EndpointSlice", namespace, fmt.Sprint(name, "-", i), tree{
			"metadata":    tree{"labels": tree{"kubernetes.io/service-name": name}},
			"addressType": "IPv4", "ports": slicePorts, "endpoints": part,
		}))
	}
	return objects
}

func (s *scene) secretObjects(name string, v Secret) (objects []object) {
	namespace, id := s.namespace(""), s.cert(v.Cert)
	if !v.Forbidden {
		read := rule("", []string{"get", "list", "watch"}, "secrets")
		read["resourceNames"] = []string{name}
		objects = grant(namespace, name, routerUser, read)
	}
	return append(objects, newObject("v1", "Secret", namespace, name, tree{
		"type": cmp.Or(v.Type, "kubernetes.io/tls"),
		"data": tree{"tls.crt": []byte(id.certPEM), "tls.key": []byte(id.keyPEM)},
	}))
}
