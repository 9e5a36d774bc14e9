//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// run performs the steps of a case. After a failure to set things up, broken,
// the remaining checks fail for that reason.
func (s *scene) run(results *report, broken error) {
	defer s.releaseHeld()
	s.deadline = time.Now().Add(settleLimit)
	for _, original := range s.Checks {
		k := expand(s, original)
		var o outcome
		switch {
		case k.Want != nil && s.group.api == nil && (k.Kube || k.Status != ""):
			o.err = errSkipped
		case broken != nil:
			o.err = broken
		case k.Want == nil:
			broken = s.change(k)
		default:
			pause(k.Wait)
			deadline := s.deadline
			if k.Hold || k.Release || (!k.Eventually && k.Status == "" && !s.changesObjects()) {
				deadline = time.Time{}
			}
			_ = poll(deadline, func() error { o = s.check(k); return o.err })
		}
		if k.Want != nil {
			results.add(s.checkID(original), o)
		}
	}
}

func pause(duration Text) { time.Sleep(must(time.ParseDuration(cmp.Or(string(duration), "0s")))) }

// change makes a step's changes and waits until the router has caught up.
func (s *scene) change(k Check) error {
	pause(k.Wait)
	if k.Kill != "" {
		s.pods[k.Kill].kill()
	}
	if !k.changesObjects() {
		return nil
	}
	for _, key := range k.Delete {
		if err := s.delete(key); err != nil {
			return err
		}
	}
	if k.Apply != nil {
		sleepPast(s.lastRoute)
		if err := errors.Join(s.applySupport(*k.Apply), s.applyRoutes(k.Apply.Routes, 0)); err != nil {
			return err
		}
	}
	marker, err := s.group.addMarker()
	if err == nil {
		err = s.group.awaitMarker(marker)
	}
	s.deadline = time.Now().Add(settleLimit)
	return err
}

func (s *scene) check(k Check) outcome {
	s.traffic.reset(k.Reply)
	switch {
	case k.Status != "":
		return s.checkStatus(k.Status, k.Want)
	case k.Hold:
		return outcome{err: s.hold(k)}
	}

	start := time.Now()
	var exchanges []*exchange
	if k.Release {
		exchanges = s.releaseHeld()
	} else {
		exchanges = s.repeat(k)
	}
	if len(exchanges) == 0 {
		return outcome{err: errors.New("expected a held request, got none")}
	}
	elapsed, log, last := time.Since(start), s.traffic.snapshot(), exchanges[len(exchanges)-1]

	var d differences
	tally, pods := map[string]int{}, map[string]bool{}
	for _, x := range exchanges {
		label, fromPod := s.label(x)
		tally[label]++
		if fromPod {
			pods[label] = true
		}
		if k.Want.Tally == nil && d.err() == nil {
			d.add(s.compare(k.Want, x, 0))
		}
	}
	if k.Want.Tally != nil {
		d.add(compareTally(k.Want.Tally, tally))
	}
	d.number("different pods", k.Want.Distinct, float64(len(pods)))
	d.number("seconds", k.Want.Seconds, elapsed.Round(time.Millisecond).Seconds())
	d.add(compareTraffic(k.Want, log))

	if k.Remember && len(last.responses) > 0 {
		s.vars["pod"], _ = s.label(last)
		s.vars["cookie"], _, _ = strings.Cut(last.responses[0].headers.get("Set-Cookie"), ";")
	}
	return outcome{d.err(), fmt.Sprint(tally, " responses ", last.responses, " end ", last.err,
		" pod saw ", log.requests[max(0, len(log.requests)-1):])}
}

func (s *scene) repeat(k Check) []*exchange {
	responses := 0
	for w := k.Want; w != nil; w = w.Next {
		responses++
	}
	exchanges, atOnce := make([]*exchange, max(1, k.Repeat)), 1
	if k.Parallel {
		atOnce = len(exchanges)
	}
	indexes := make([]int, len(exchanges))
	for i := range indexes {
		indexes[i] = i
	}
	_ = forEach(indexes, atOnce, func(i int) error {
		r := k.Request
		if r.From == "each" {
			r.From = fmt.Sprint("198.51.100.", 2+i%250)
		}
		exchanges[i] = s.exchange(r, responses)
		return nil
	})
	return exchanges
}

// label sums up an exchange as a pod's name, the router's own status, or "closed".
func (s *scene) label(x *exchange) (label string, fromPod bool) {
	switch {
	case len(x.responses) > 0:
		name := s.podName(x.responses[0])
		return cmp.Or(name, x.responses[0].status()), name != ""
	case x.closed():
		return "closed", false
	}
	return "no answer", false
}

func (s *scene) podName(response *message) string {
	return strings.TrimPrefix(response.headers.get(podHeader), s.vars["ns"]+"/")
}

// hold sends a request that the pod leaves unanswered until it is released.
func (s *scene) hold(k Check) error {
	s.traffic.reset([]string{"@hold", "@echo"})
	c, err := s.dial(k.Request)
	if err != nil {
		return mismatch("connection", "open", err)
	}
	s.held = append(s.held, c)
	c.play(s.steps(k.Request), &exchange{})
	return poll(time.Now().Add(exchangeLimit), func() error {
		log := s.traffic.snapshot()
		if log.requests == nil {
			return mismatch("request", "to reach a pod", "nothing there")
		}
		s.vars["held"] = log.lastPod
		var d differences
		d.text("pod", k.Want.Pod, log.lastPod)
		return d.err()
	})
}

func (s *scene) releaseHeld() (exchanges []*exchange) {
	s.traffic.releaseHeld()
	for _, c := range s.held {
		_ = c.SetDeadline(time.Now().Add(exchangeLimit))
		x := &exchange{tls: c.tls}
		x.add(c.readResponse(""))
		c.Close()
		exchanges = append(exchanges, x)
	}
	s.held = nil
	return exchanges
}
