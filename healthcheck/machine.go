// Package healthcheck decides whether an endpoint should get traffic.
//
// It has three parts that know nothing of each other. A [Probe] tests an
// endpoint once. A [Scheduler] runs any number of recurring tasks from one
// timer. A [Machine] turns the outcomes of probes and of real traffic into a
// [State], and does no I/O.
package healthcheck

import (
	"cmp"
	"time"
)

// State is what is believed of an endpoint.
type State uint8

// The states, from best to worst.
const (
	Up State = iota
	// Suspect has left something unacknowledged, and awaits a probe.
	Suspect
	// Busy ignores new connections but answers on open ones.
	Busy
	// Ejected has failed connects. It returns after a while, or by probes.
	Ejected
	// Down has failed probes.
	Down
	// Unreachable answers nothing at all. It returns only by probes.
	Unreachable
)

// String returns the state's name in lower case.
func (s State) String() string {
	return [...]string{"up", "suspect", "busy", "ejected", "down", "unreachable"}[s]
}

// Event is something learnt about an endpoint.
type Event uint8

// The events.
const (
	// ProbePassed is a probe's success.
	ProbePassed Event = iota
	// ProbeFailed is a probe that was refused, or got a bad or late answer.
	ProbeFailed
	// Connected is a connection made for real traffic.
	Connected
	// ConnectFailed is such a connection refused, or its handshake rejected.
	ConnectFailed
	// Silence is a dial or data that has gone unacknowledged.
	Silence
	// Overloaded is a silent probe while open connections show signs of life.
	Overloaded
	// Vanished is a silent probe with no sign of life anywhere.
	Vanished
	// TimePassed only lets an ejection run out.
	TimePassed
)

const (
	defaultFall, defaultRise = 3, 2
	// ejectAfter is how many connects must fail in a row.
	ejectAfter               = 3
	minEjection, maxEjection = time.Second, 30 * time.Second
	// doubtInterval is the longest pause between probes of a doubtful endpoint.
	doubtInterval = time.Second
)

// Machine is the health of one endpoint. The zero value is Up and has never
// been probed. It is not safe for concurrent use.
type Machine struct {
	// Rise is how many probes in a row must pass to bring the endpoint back, and
	// Fall how many must fail to take it down. Zero means 2 and 3.
	Rise, Fall uint8

	state  State
	probed bool
	// These count outcomes in a row, up to their thresholds.
	passes, failures, failedConnects uint8
	// ejection is the length of the latest one, which lasts until until.
	ejection, until time.Duration
}

// State returns the current state.
func (m *Machine) State() State { return m.state }

// Apply takes an event into account and returns the new state. Now is the time
// since any fixed moment.
func (m *Machine) Apply(event Event, now time.Duration) State {
	if m.state == Ejected && now >= m.until {
		m.state = Up
	}
	switch event {
	case ProbePassed:
		m.probePassed()
	case ProbeFailed:
		m.probeFailed()
	case Connected:
		m.failedConnects, m.ejection = 0, 0
	case ConnectFailed:
		m.connectFailed(now)
	case Silence:
		m.passes = 0
		if m.state == Up {
			m.state = Suspect
		}
	case Overloaded:
		m.passes = 0
		if m.state <= Suspect {
			m.state = Busy
		}
	case Vanished:
		m.state, m.passes = Unreachable, 0
	case TimePassed:
	}
	return m.state
}

func (m *Machine) probePassed() {
	rise := cmp.Or(m.Rise, defaultRise)
	m.probed, m.failures, m.passes = true, 0, min(m.passes, rise-1)+1
	switch {
	case m.state <= Busy:
		m.state = Up
	case m.passes == rise:
		m.state, m.failedConnects = Up, 0
	}
}

func (m *Machine) probeFailed() {
	fall := cmp.Or(m.Fall, defaultFall)
	m.passes, m.failures = 0, min(m.failures, fall-1)+1
	// As in the stock router, an endpoint that has never passed has no credit.
	// An unreachable one that refuses has at least become reachable.
	if m.failures == fall || !m.probed && m.state == Up || m.state == Unreachable {
		m.state = Down
	}
	m.probed = true
}

func (m *Machine) connectFailed(now time.Duration) {
	m.passes, m.failedConnects = 0, min(m.failedConnects+1, ejectAfter)
	if m.failedConnects == ejectAfter && m.state <= Busy {
		m.ejection = min(max(2*m.ejection, minEjection), maxEjection)
		m.state, m.until = Ejected, now+m.ejection
	}
}

// NextProbe returns how long to wait before the next probe: the interval, or at
// most a second while the endpoint is in doubt. An interval of zero stands for
// an endpoint that is probed only then, and a result of zero for no probe.
func (m *Machine) NextProbe(interval time.Duration) time.Duration {
	if m.state == Up && m.failures == 0 || interval > 0 && interval < doubtInterval {
		return interval
	}
	return doubtInterval
}
