package scenario

import (
	"cmp"
	"context"

	"github.com/zonerouter/zonerouter/bench/internal/result"
)

// hot measures what two threads lose by sharing one route.
//
// Without spare cores, two threads share theirs with the load, and that alone
// changes what a request costs. So the control is two processes of one thread,
// side by side under the same load: they share the cores in the same way, and
// nothing else. One thread with a core to itself is measured as well.
func hot(ctx context.Context, e *env) error {
	one, err1 := divideCores(1)
	two, err2 := divideCores(2)
	s := plain
	s.Routes, e.Threads = 1, 1
	st, err := e.stage(keepAlive(s))
	if err := cmp.Or(err1, err2, err); err != nil {
		return err
	}
	left, right := two, two
	left.proxy, right.proxy = two.proxy[:1], two.proxy[1:]

	var entrants, threaded []*entrant
	for _, p := range e.routersAndHAProxies() {
		var started [4]*entrant
		for i, on := range []cores{one, left, right, two} {
			if started[i], err = e.enter(ctx, st, p, on); err != nil {
				return err
			}
		}
		alone, copies, threads := started[0], started[1], started[3]
		copies.beside, threads.beside = started[2].Instance, threads.Instance
		alone.name += ", one thread"
		copies.name += ", two processes"
		threads.name += ", two threads"
		entrants, threaded = append(entrants, alone, copies, threads), append(threaded, threads)
	}
	e.chooseGenerator(entrants)
	if err := e.race(ctx, entrants); err != nil {
		return err
	}
	cost := e.recorded(result.Cost)
	for i, en := range threaded {
		e.Figures = append(e.Figures, cost.ratio(en, entrants[3*i+1], en.ours(result.AtMost(1.1))), cost.ratio(en, entrants[3*i], nil))
	}
	e.compare(threaded, efficiency, nil)
	return nil
}
