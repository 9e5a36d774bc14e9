package table

import (
	"regexp"
	"time"
)

// Rule says which requests or connections get what treatment.
type Rule struct {
	// Scope names the listeners that the rule is for. It is empty for the
	// router's own HTTP and HTTPS ports.
	Scope string
	// The rule is matched in the stages of both sets. In those of Hides it serves
	// nothing, and only keeps the rules below it from matching.
	Serves, Hides Stage
	Match
	// Priority decides between rules of one host and path. The greater wins.
	Priority string
	Filters  []Filter
	// Targets is empty if a filter answers every request.
	Targets []Target
	// ServerTimeout limits a pod's silence during an HTTP exchange, and
	// TunnelTimeout silence on an upgraded or relayed connection.
	ServerTimeout, TunnelTimeout time.Duration
	// Timeout, if set, limits a whole HTTP exchange, up to an upgrade.
	Timeout time.Duration
}

// Stage is a set of the look-ups that the proxy makes.
type Stage uint8

// The stages.
const (
	// Clear matches a request that came without TLS, and ClearAgain matches it
	// once more if the best rule of Clear hides.
	Clear Stage = 1 << iota
	ClearAgain
	// Secure matches a request that came over TLS.
	Secure
	// Relay matches a connection by its server name, before anything is opened.
	Relay
)

// Match is what a request must have. The closest host wins, and then the longest Path.
type Match struct {
	// Host is a name, "*.parent" for one more label, or [AnyHost].
	Host string
	Path string
	// AnyDepth lets the wildcard of Host stand for several labels.
	AnyDepth bool
	// Fallback, with AnyHost, keeps the rule from the hosts that have any rule of
	// their own, or of the wildcard over them.
	Fallback bool
	// Normalised has a request that it matches matched again by its path as nginx
	// reads it: decoded, without dot segments and repeated slashes.
	Normalised bool
	PathKind   PathKind
	// Conditions must all hold.
	Conditions []Condition
}

// AnyHost matches every host. It needs [Match.AnyDepth].
const AnyHost = "*."

// PathKind says how [Match.Path] is compared.
type PathKind uint8

// The kinds of path.
const (
	// PathSegments matches the path and those below it; see package routeindex.
	PathSegments PathKind = iota
	PathExact
	// PathByCondition leaves the path to a condition. Path then only ranks the
	// rule, by its length, and such rules of one host are tried one by one.
	PathByCondition
)

// Condition tests one part of a request.
type Condition struct {
	Of Part
	// Name is that of the header, in lower case, of the parameter or of the cookie.
	Name string
	// The part must match Pattern if that is set, and else equal Value.
	Value   string
	Pattern *regexp.Regexp
	// Prefix lets the part go on after Value.
	Prefix bool
}

// Part is a part of a request.
type Part uint8

// The parts that a [Condition] can test.
const (
	PartPath Part = iota
	PartMethod
	PartHeader
	PartQuery
	PartCookie
)

// Filter is one policy of a rule, as plain data. Package filter says what else
// it implements.
type Filter interface {
	// Describe says what it does, for people, and gives away no secret. The name
	// is empty if that is not worth telling.
	Describe() (name, text string)
}

// Target is where a share of a rule's requests go.
type Target struct {
	Weight int
	// Backend is an index of [Change.Backends].
	Backend int
	// Filters run after those of the rule in the same phase.
	Filters []Filter
}

// FirstBackend is the targets of a rule that has only that one.
var FirstBackend = []Target{{Weight: 1}}
