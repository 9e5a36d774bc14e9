package lb

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// New builds a picker, or returns nil if no service has both weight and
// endpoints. Rotations go on from where previous, which may be nil, stands.
func New[T Target](algorithm Algorithm, at Locality, services []Service[T], previous *Picker[T]) *Picker[T] {
	p := &Picker[T]{algorithm: algorithm}
	for _, from := range services {
		if from.Weight > 0 && len(from.Endpoints) > 0 {
			p.services = append(p.services, rotation[T]{service: newService(algorithm, at, from), weight: min(from.Weight, maxWeight)})
		}
	}
	return p.start(previous)
}

// Join is [New] for the services of pickers that have one algorithm, each with
// its picker's entry in weights. It shares their plans and endpoints, so its cost
// does not grow with those. The result has rotations of its own.
func Join[T Target](pickers []*Picker[T], weights []int, previous *Picker[T]) *Picker[T] {
	p := new(Picker[T])
	for i, from := range pickers {
		for j := 0; j < len(from.services) && weights[i] > 0; j++ {
			p.algorithm = from.algorithm
			p.services = append(p.services, rotation[T]{service: from.services[j].service, weight: min(weights[i], maxWeight)})
		}
	}
	return p.start(previous)
}

// Fork returns a picker like p with rotations of its own, for a thread that is not to
// share them. Each fork is as even as p would be.
func (p *Picker[T]) Fork() *Picker[T] {
	fork := &Picker[T]{algorithm: p.algorithm}
	for i := range p.services {
		fork.services = append(fork.services, rotation[T]{service: p.services[i].service, weight: p.services[i].weight})
	}
	fork.start(nil).turn.Store(rand.Uint32N(1 << 16))
	for _, s := range fork.services {
		s.turns[0].Store(rand.Uint32()) // or a short life would never reach a narrow lane
	}
	return fork
}

func (p *Picker[T]) start(previous *Picker[T]) *Picker[T] {
	if len(p.services) == 0 {
		return nil
	}
	var weights []int
	inline := len(p.services) == 1 && len(p.services[0].groups) < len(p.fewTurns)
	for i := range p.services {
		s := &p.services[i]
		if weights, s.turns = append(weights, s.weight), p.fewTurns[:]; !inline {
			s.turns = make([]atomic.Uint32, 1+len(s.groups))
		}
		for j := range s.groups {
			// Routers that start together must not all begin with the same endpoint.
			s.turns[1+j].Store(rand.Uint32N(1 << 16))
		}
	}
	switch first := p.services[0].lanes[0]; {
	case len(p.services) > 1:
		p.schedule = smoothSchedule(weights)
	case p.algorithm == Random || inline && first.group.index == 0:
		if p.first, p.firstLast, p.firstReason = first.group.targets, first.last, first.reason; len(p.first) <= len(p.few) {
			p.first = append(p.few[:0], p.first...)
		}
	}
	if previous != nil {
		p.resume(previous)
	}
	return p
}

func newService[T Target](algorithm Algorithm, at Locality, from Service[T]) *service[T] {
	s := &service[T]{name: from.Name}
	switch {
	case algorithm == Source:
		s.divide(from.Endpoints, "", func(e Endpoint[T]) groupKey { return groupKey{weight: e.weight()} })
		s.keys = s.hashIDs(from.Endpoints)
		s.addLanes(map[string]float64{"": 1}, ReasonSource)
	case at.Zone == "" || from.Policy == Off:
		s.divide(from.Endpoints, "", func(e Endpoint[T]) groupKey { return groupKey{"", e.withheld(), e.weight()} })
		s.addLanes(map[string]float64{"": 1}, ReasonUnzoned)
	default:
		s.divide(from.Endpoints, at.Zone, func(e Endpoint[T]) groupKey { return groupKey{e.Zone, e.withheld(), e.weight()} })
		s.planZones(at, from.Policy, from.Advice)
	}
	var sum float64
	for i := range s.lanes {
		sum += s.lanes[i].share
		s.lanes[i].last = uint32(min(sum, 1) * math.MaxUint32)
	}
	s.lanes[len(s.lanes)-1].last = math.MaxUint32
	return s
}

func (e Endpoint[T]) weight() float64 { return float64(max(e.Weight, 1)) }

func (e Endpoint[T]) withheld() float64 {
	if e.Withheld > 0 {
		return min(e.Withheld, 0.99)
	}
	return 0
}

// divide sorts the endpoints into groups, those of zone home first. Endpoints
// of one group keep their order.
func (s *service[T]) divide(endpoints []Endpoint[T], home string, keyOf func(Endpoint[T]) groupKey) {
	byKey := make(map[groupKey]*group[T], 4)
	for _, e := range endpoints {
		key := keyOf(e)
		g := byKey[key]
		if g == nil {
			g = &group[T]{groupKey: key}
			byKey[key], s.groups = g, append(s.groups, g)
		}
		g.targets = append(g.targets, e.Target)
	}
	away := func(g *group[T]) int {
		if g.zone == home {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(s.groups, func(a, b *group[T]) int { return cmp.Compare(away(a), away(b)) })
	s.targets = make([]T, 0, len(endpoints))
	for i, g := range s.groups {
		start := len(s.targets)
		s.targets = append(s.targets, g.targets...)
		g.index, g.targets = i, s.targets[start:]
		if g.zone == home {
			s.local = len(s.targets)
		}
	}
}

func (g *group[T]) capacity() float64 { return float64(len(g.targets)) * g.weight * (1 - g.withheld) }

func (s *service[T]) capacities() map[string]float64 {
	capacity := make(map[string]float64, 4)
	for _, g := range s.groups {
		capacity[g.zone] += g.capacity()
	}
	return capacity
}

func (s *service[T]) planZones(at Locality, policy Policy, advice Advice) {
	capacity := s.capacities()
	remote := Plan(at, policy, capacity)
	local := remote[at.Zone]
	if local == 0 {
		s.addLanes(remote, ReasonNoLocal)
		return
	}
	delete(remote, at.Zone)
	delete(capacity, at.Zone)

	var shifted, yardstick float64
	if policy == Balanced && len(capacity) > 0 {
		if advice.Shift > 0 {
			shifted = local * min(advice.Shift, maxShift)
		}
		if advice.Yardstick {
			yardstick = max(0, local-shifted-(1-yardstickShare))
		}
	}
	s.addLanes(map[string]float64{at.Zone: local - shifted - yardstick}, ReasonLocal)
	s.addLanes(remote, ReasonCapacity)
	if shifted > 0 {
		scale(capacity, shifted)
		s.addLanes(capacity, ReasonSlow)
	}
	if yardstick > 0 {
		scale(capacity, yardstick)
		s.addLanes(capacity, ReasonYardstick)
	}
}

// addLanes divides each zone's share among its groups.
func (s *service[T]) addLanes(shares map[string]float64, reason Reason) {
	capacity := s.capacities()
	for _, g := range s.groups {
		if share := shares[g.zone] * g.capacity() / capacity[g.zone]; share > 0 {
			s.lanes = append(s.lanes, lane[T]{reason: reason, group: g, share: share})
		}
	}
}

func (p *Picker[T]) resume(previous *Picker[T]) {
	p.turn.Store(previous.turn.Load())
	for i := range p.services {
		for j := range previous.services {
			s, old := &p.services[i], &previous.services[j]
			if old.name != s.name {
				continue
			}
			s.turns[0].Store(old.turns[0].Load())
			for _, g := range s.groups {
				if k := slices.IndexFunc(old.groups, func(was *group[T]) bool { return was.groupKey == g.groupKey }); k >= 0 {
					s.turns[1+g.index].Store(old.turns[1+k].Load())
				}
			}
		}
	}
}
