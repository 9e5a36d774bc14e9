package proxy

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/spelling"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// This file keeps a guard on a path from being passed by another spelling of it.
// Where any reading of a request's path falls under a guarded rule of the same
// host and namespace, that rule's guards apply too.

// The classes in the index of aliases.
const (
	// guardedHost marks a host that has a guarded rule.
	guardedHost = 1 << iota
	// A rule is listed under the other spellings of its own path.
	sameCase
	foldedCase
)

// anyPort has every rule that serves requests, whichever port they come to.
const anyPort = table.ClearAgain | table.Secure

func isGuard(p filter.Phase) bool { return p == filter.Admit || p == filter.Login }

// aliases returns the class and the path of each other spelling of a rule's path.
func (r *rule) aliases() (all []entry) {
	if r.PathKind == table.PathByCondition || r.Serves&anyPort == 0 {
		return nil
	}
	spellings := []string{r.Path, spelling.Clean(r.Path)}
	if r.guards != nil { // many servers take /a for /a/
		spellings[1] = strings.TrimSuffix(spellings[1], "/")
	}
	for _, path := range slices.Compact(spellings) {
		for _, e := range []entry{{Path: path, Classes: sameCase, Value: r}, {Path: spelling.Fold(path), Classes: foldedCase, Value: r}} {
			if e.Path != r.Path && strings.Trim(e.Path, "/") != "" {
				all = append(all, e)
			}
		}
	}
	return all
}

// editAliases is editRule for the index of aliases.
func (s *scope) editAliases(r *rule, delta int) {
	for _, e := range r.aliases() {
		s.editEntry(byAlias, r.Host, e, delta)
	}
	if r.guards == nil || r.Serves&anyPort == 0 {
		return
	}
	had := s.guarded[r.Host] > 0
	if addCount(&s.guarded, r.Host, delta); had != (s.guarded[r.Host] > 0) {
		s.editEntry(byAlias, r.Host, entry{Classes: guardedHost}, delta)
	}
}

// runOtherGuards runs the guards that the request's own rule does not have.
func (x *exchange) runOtherGuards() filter.Outcome {
	in := x.rules()
	if in == nil || in[byAlias] == nil || x.Request == nil || len(x.rule.Targets) == 0 {
		return filter.Outcome{}
	}
	host, path := hostKey(x.Request.Host), x.Request.Path()
	if _, guarded := in[byAlias].Find(host, "", guardedHost, func(*rule, int) bool { return true }); !guarded {
		return filter.Outcome{}
	}
	readings := []string{path}
	if !spelling.Plain(path) {
		var ok bool
		if readings, ok = spelling.Readings(path); !ok {
			return filter.Outcome{Cause: record.CauseBadRequest, Status: 400}
		}
	}
	done := append(make([]*rule, 0, 4), x.rule)
	for _, reading := range readings {
		for _, r := range [...]*rule{in.under(host, reading, sameCase, x.Request), in.under(host, spelling.Fold(reading), foldedCase, x.Request)} {
			if r == nil || r.guards == nil || r.route.Namespace != x.Route.Namespace || slices.Contains(done, r) || r.isTwinOf(x.rule) {
				continue
			}
			if outcome := r.guards.Request(&x.Flow); outcome.Ends() {
				return outcome
			}
			done = append(done, r)
		}
	}
	return filter.Outcome{}
}

// isTwinOf reports whether two rules match alike, and so differ in their port.
func (r *rule) isTwinOf(other *rule) bool {
	return r.Host == other.Host && r.PathKind == other.PathKind && len(r.Conditions)+len(other.Conditions) == 0 &&
		(r.Path == other.Path || strings.Trim(r.Path+other.Path, "/") == "")
}

// under returns the rule that a server would put a reading under.
func (in *indexes) under(host, reading string, class uint8, req *message.Request) *rule {
	best := in.find(anyPort, host, reading, req)
	alias, found := in[byAlias].Find(host, reading, class, func(r *rule, labels int) bool {
		same := func(e entry) bool { return e.Path == reading }
		return (labels <= 1 || r.AnyDepth) && holds(r.Conditions, reading, req) && (r.PathKind != table.PathExact || slices.ContainsFunc(r.aliases(), same))
	})
	if !found || best == nil {
		return cmp.Or(best, alias)
	}
	length := func(r *rule) int { return len(strings.TrimSuffix(spelling.Clean(r.Path), "/")) }
	if order := cmp.Or(closeness(alias.Host)-closeness(best.Host), length(alias)-length(best)); order > 0 || order == 0 && alias.guards != nil {
		return alias
	}
	return best
}

// closeness orders the hosts of rules that match one name.
func closeness(host string) int {
	if strings.HasPrefix(host, "*.") {
		return len(host)
	}
	return math.MaxInt32
}
