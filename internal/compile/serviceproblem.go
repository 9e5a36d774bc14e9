package compile

import (
	"slices"
	"strconv"

	"github.com/zonerouter/zonerouter/internal/table"
)

// This file answers the tools' questions. A route that is in order costs it no memory.

// selected is one call of [Refs.Service].
type selected struct {
	service *service
	Selection
}

// ServiceProblem is a service that gives a route no ready endpoint, or several ports of each pod.
type ServiceProblem struct {
	Service table.ID
	// Port is the one that the route asks for, if any.
	Port string
	Why  Why
	// Ports are those that a route could name.
	Ports []string
	// OwnPort means that Port is the Service's own number, or the pods' name for a port.
	OwnPort bool
	// Dropped tells of an address that the router does not dial.
	Dropped string
}

// Why is the reason for a [ServiceProblem].
type Why uint8

// The reasons.
const (
	NoneReady Why = iota
	// Unlisted is NoneReady for a service without any EndpointSlice.
	Unlisted
	ServiceAbsent
	PortAbsent
	ExternalName
	SeveralPorts
)

func hasReady(endpoints []table.Endpoint) bool {
	return slices.ContainsFunc(endpoints, func(e table.Endpoint) bool { return !e.Terminating })
}

// noteServiceProblem remembers a selection that will need explaining, until the route is lowered again.
func (r *Refs) noteServiceProblem(s *service, v view) {
	c, suspect := r.compiler, selected{s, v.Selection}
	several := v.Port == "" && !v.ByName && s.info != nil && len(s.info.ports) > 1
	if (several || !hasReady(v.endpoints)) && !slices.Contains(c.serviceProblems[r.route], suspect) {
		c.serviceProblems[r.route] = append(c.serviceProblems[r.route], suspect)
	}
}

// ServiceProblems says what is amiss with the services of a route.
func (c *Compiler) ServiceProblems(id table.ID) (problems []ServiceProblem) {
	for _, sel := range c.serviceProblems[c.route(id)] {
		problems = append(problems, sel.service.problem(sel.Selection))
	}
	return problems
}

func (s *service) problem(sel Selection) ServiceProblem {
	d := ServiceProblem{Service: s.id, Port: sel.Port}
	offer := func(names ...string) {
		for _, name := range names {
			if name != "" && name != "0" && !slices.Contains(d.Ports, name) {
				d.Ports = append(d.Ports, name)
			}
		}
	}
	var own []servicePort
	if s.info != nil {
		own = s.info.ports
	}
	if slices.ContainsFunc(s.views, func(v view) bool { return v.Selection == sel && hasReady(v.endpoints) }) {
		for _, p := range own {
			d.Ports = append(d.Ports, p.name)
		}
		d.Why = SeveralPorts
		return d
	}

	for _, slice := range s.sources() {
		for _, p := range slice.ports {
			offer(p.name, strconv.Itoa(int(p.number)))
		}
		if slice.problem != nil {
			d.Dropped = slice.problem.Message
		}
	}
	listed, possible := len(d.Ports) > 0, sel.Port == "" || sel.ByName
	for _, p := range own {
		number := strconv.Itoa(int(p.number))
		if !listed {
			if offer(p.name); isNumber(p.target) {
				offer(p.target)
			}
		}
		// Until there are endpoints, a named target may stand for any number.
		possible = possible || !listed && !isNumber(p.target) && isNumber(sel.Port) || sel.ByServiceNumber && number == sel.Port
		d.OwnPort = d.OwnPort || number == sel.Port || !isNumber(p.target) && p.target == sel.Port
	}
	switch {
	case !s.exists():
		d.Why = ServiceAbsent
	case s.info != nil && s.info.externalName:
		d.Why = ExternalName
	case !possible && len(d.Ports) > 0 && !slices.Contains(d.Ports, sel.Port):
		d.Why = PortAbsent
	case len(s.sources()) == 0:
		d.Why = Unlisted
	}
	return d
}

func isNumber(text string) bool {
	_, err := strconv.Atoi(text)
	return err == nil
}

func (s *service) exists() bool { return s.info != nil || len(s.sources()) > 0 }

// ServiceNames returns the names of the services that exist, by namespace and in no order.
func (c *Compiler) ServiceNames() map[string][]string {
	names := map[string][]string{}
	for s := range c.services.All {
		if s.exists() {
			names[s.id.Namespace] = append(names[s.id.Namespace], s.id.Name)
		}
	}
	return names
}

// Outside returns the routes that ask for a host but are not in the shard, as
// far as the sources deliver those.
func (c *Compiler) Outside(host string) (ids []table.ID) {
	for _, routes := range c.routes {
		for r := range routes.All {
			if r.spec == nil || r.suspended || c.inShard(r) {
				continue
			}
			for _, terms := range r.spec.Claims {
				if terms.Host == host {
					ids = append(ids, r.id)
				}
			}
		}
	}
	slices.SortFunc(ids, compareIDs)
	return slices.Compact(ids)
}

// ServiceProblems is [Compiler.ServiceProblems].
func (e *Engine) ServiceProblems(id table.ID) []ServiceProblem {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.compiler.ServiceProblems(id)
}

// ServiceNames is [Compiler.ServiceNames].
func (e *Engine) ServiceNames() map[string][]string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.compiler.ServiceNames()
}

// Outside is [Compiler.Outside].
func (e *Engine) Outside(host string) []table.ID {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.compiler.Outside(host)
}
