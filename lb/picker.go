package lb

import (
	"math/rand/v2"
	"sync/atomic"
)

// Picker chooses among a fixed set of endpoints. It is safe for concurrent use.
type Picker[T Target] struct {
	// first has the targets of a sole service's first lane, which draws up to firstLast take.
	// That is the common case. With few beneath it, and fewTurns beneath the service's
	// turns, a pick spares five cache misses.
	first       []T
	firstLast   uint32
	firstReason Reason
	algorithm   Algorithm
	few         [4]T
	fewTurns    [4]atomic.Uint32

	services []rotation[T]
	// schedule lists indexes of services, each as often as its weight asks.
	schedule []uint16
	turn     atomic.Uint32
}

// A rotation is one picker's place in a service.
type rotation[T Target] struct {
	*service[T]
	weight int
	// turns has the place in the lanes, and then that in each group.
	turns []atomic.Uint32
}

// A service is immutable, and pickers may share it.
type service[T Target] struct {
	name string
	// targets begins with the local ones, of which there are local.
	targets []T
	local   int
	// keys are the hashed IDs of targets, for Source.
	keys   []uint64
	groups []*group[T]
	lanes  []lane[T]
}

// A group is a set of endpoints that deserve equal shares.
type group[T Target] struct {
	targets []T
	index   int // in service.groups
	groupKey
}

type groupKey struct {
	zone             string
	withheld, weight float64
}

// A lane is a part of a service's traffic that goes to one group for one reason.
type lane[T Target] struct {
	// last is the highest 32-bit draw that takes this lane.
	last   uint32
	reason Reason
	group  *group[T]
	share  float64
}

// Pick chooses an endpoint. Only [Source] reads hash, which comes from [Hash].
func (p *Picker[T]) Pick(hash uint64) (T, Reason) { return p.pick(hash, 1, T.Load) }

// Peek returns what Pick could return next, and advances no rotation.
func (p *Picker[T]) Peek(hash uint64) (T, Reason) { return p.pick(hash, 0, T.Load) }

// PickBy is Pick with load in place of [Target.Load], for callers that share targets.
func (p *Picker[T]) PickBy(hash uint64, load func(T) int) (T, Reason) { return p.pick(hash, 1, load) }

// PeekBy is to Peek what PickBy is to Pick.
func (p *Picker[T]) PeekBy(hash uint64, load func(T) int) (T, Reason) { return p.pick(hash, 0, load) }

func (p *Picker[T]) pick(hash uint64, step uint32, load func(T) int) (T, Reason) {
	if p.algorithm == Source {
		t, _ := p.services[p.serviceIndex(hash, step)].bySource(hash, nil)
		return t, ReasonSource
	}
	var draw uint32
	if p.first != nil {
		if draw = p.draw(&p.fewTurns[0], step); draw <= p.firstLast {
			return p.among(p.first, &p.fewTurns[1], step, load), p.firstReason
		}
	}
	s := &p.services[p.serviceIndex(hash, step)]
	if p.first == nil {
		draw = p.draw(&s.turns[0], step)
	}
	i := 0
	for draw > s.lanes[i].last {
		i++
	}
	g := s.lanes[i].group
	return p.among(g.targets, &s.turns[1+g.index], step, load), s.lanes[i].reason
}

// draw returns the number that decides on a lane.
func (p *Picker[T]) draw(turn *atomic.Uint32, step uint32) uint32 {
	if p.algorithm == Random {
		return rand.Uint32()
	}
	// Multiples of the golden ratio fill the range evenly at every length.
	return (turn.Add(step) - step) * 0x9e3779b9
}

// among chooses one of a group's targets.
func (p *Picker[T]) among(targets []T, turn *atomic.Uint32, step uint32, load func(T) int) T {
	switch {
	case p.algorithm == Random || len(targets) == 1:
		return betterOfTwo(targets, load)
	case p.algorithm == RoundRobin:
		return targets[(turn.Add(step)-step)%uint32(len(targets))]
	}
	return leastLoaded(targets, turn.Add(step)-step, load)
}

func (p *Picker[T]) serviceIndex(hash uint64, step uint32) int {
	n := uint32(len(p.schedule))
	switch {
	case n == 0:
		return 0
	case p.algorithm == Source:
		return int(p.schedule[below(uint32(hash>>32), n)])
	case p.algorithm == Random:
		return int(p.schedule[rand.Uint32N(n)])
	}
	return int(p.schedule[(p.turn.Add(step)-step)%n])
}

// PickWhere chooses among the endpoints that accept holds for, when Pick's
// choice will not do. It ignores the plan but for preferring the router's zone,
// and advances no rotation.
func (p *Picker[T]) PickWhere(hash uint64, accept func(T) bool) (t T, ok bool) {
	first := p.serviceIndex(hash, 0)
	for i := range p.services {
		s := &p.services[(first+i)%len(p.services)]
		if p.algorithm == Source {
			t, ok = s.bySource(hash, accept)
		} else if t, ok = anyOf(s.targets[:s.local], accept); !ok {
			t, ok = anyOf(s.targets[s.local:], accept)
		}
		if ok {
			break
		}
	}
	return t, ok
}

// Shares calls yield with every endpoint and the share of picks planned for it.
func (p *Picker[T]) Shares(yield func(t T, share float64) bool) {
	var total float64
	for i := range p.services {
		total += float64(p.services[i].weight)
	}
	for i := range p.services {
		s := &p.services[i]
		for _, g := range s.groups {
			var share float64
			for _, l := range s.lanes {
				if l.group == g {
					share += l.share
				}
			}
			for _, t := range g.targets {
				if !yield(t, float64(s.weight)/total*share/float64(len(g.targets))) {
					return
				}
			}
		}
	}
}

// below maps a 32-bit draw onto [0, n) without dividing.
func below(draw, n uint32) uint32 { return uint32(uint64(draw) * uint64(n) >> 32) }
