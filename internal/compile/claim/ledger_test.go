package claim

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

func TestDeletingTheOldestCanEvict(t *testing.T) {
	l := NewLedger(false)
	add := func(namespace string, created int64) *Claim {
		return l.Add(&Terms{ID: table.ID{Namespace: namespace, Name: fmt.Sprint(created)}, Created: created, Host: "a.test", Path: fmt.Sprint("/", created)})
	}
	a2, b1, a1 := add("a", 3), add("b", 2), add("a", 1)
	l.Settle(func(*Claim) {})
	if a1.Refusal.Reason != "" || b1.Refusal.Reason != HostAlreadyClaimed || a2.Refusal.Reason != "" {
		t.Errorf("at first: %v, %v, %v", a1.Refusal, b1.Refusal, a2.Refusal)
	}
	l.Withdraw(a1)
	l.Settle(func(*Claim) {})
	if b1.Refusal.Reason != "" || a2.Refusal.Reason != HostAlreadyClaimed {
		t.Errorf("afterwards: %v, %v", b1.Refusal, a2.Refusal)
	}
}

// reference applies the ownership rules as they are stated: pair by pair,
// oldest first. It returns the claims that succeed.
func reference(claims []*Claim, shareHosts bool) (active []*Claim) {
	foreign := func(a, b *Claim) bool { return !shareHosts && a.ID.Namespace != b.ID.Namespace }
	parent := func(c *Claim) string { return strings.SplitN(c.Host, ".", 2)[1] }
	var standing []*Claim // those that no wildcard conflict has removed
	for _, c := range slices.SortedFunc(slices.Values(claims), byAge) {
		if slices.ContainsFunc(standing, func(o *Claim) bool {
			switch {
			case parent(o) != parent(c):
				return false
			case o.Wildcard && c.Wildcard:
				return foreign(o, c) || o.Path == c.Path
			case o.Wildcard || c.Wildcard:
				return foreign(o, c)
			}
			return o.Host == c.Host && foreign(o, c)
		}) {
			continue
		}
		standing = append(standing, c)
		if !slices.ContainsFunc(active, func(o *Claim) bool {
			bothTLS := o.Termination != table.Plain && c.Termination != table.Plain
			passthrough := o.Termination == table.Passthrough || c.Termination == table.Passthrough
			return o.Host == c.Host && (foreign(o, c) || o.Path == c.Path || bothTLS && passthrough)
		}) {
			active = append(active, c)
		}
	}
	return active
}

func TestLedgerAgreesWithTheRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shareHosts := rapid.Bool().Draw(t, "share")
		l := NewLedger(shareHosts)
		var claims []*Claim
		reported := map[*Claim]verdict.Refusal{}
		for step := range 80 {
			if i := rapid.IntRange(0, 9).Draw(t, "withdraw"); i < len(claims) && rapid.Bool().Draw(t, "really") {
				l.Withdraw(claims[i])
				claims = slices.Delete(claims, i, i+1)
			} else {
				namespace := rapid.SampledFrom([]string{"red", "green", "blue"}).Draw(t, "namespace")
				claims = append(claims, l.Add(&Terms{
					ID:          table.ID{Namespace: namespace, Name: fmt.Sprint(namespace, step)},
					Created:     rapid.Int64Range(0, 9).Draw(t, "created"),
					UID:         rapid.SampledFrom([]string{"1", "2"}).Draw(t, "uid"),
					Host:        rapid.SampledFrom([]string{"a.x.test", "b.x.test", "c.x.test", "a.a.x.test"}).Draw(t, "host"),
					Path:        rapid.SampledFrom([]string{"", "/", "/a"}).Draw(t, "path"),
					Wildcard:    rapid.IntRange(0, 3).Draw(t, "wildcard") == 3,
					Termination: rapid.SampledFrom([]table.Termination{table.Plain, table.Edge, table.Passthrough}).Draw(t, "termination"),
				}))
			}
			if rapid.Bool().Draw(t, "batch") {
				continue
			}
			l.Settle(func(c *Claim) { reported[c] = c.Refusal })
			active := reference(claims, shareHosts)
			for _, c := range claims {
				if (c.Refusal.Reason == "") != slices.Contains(active, c) || reported[c] != c.Refusal {
					t.Fatalf("%+v: the rules say active = %v; reported %v", *c, slices.Contains(active, c), reported[c])
				}
				for _, other := range []string{"red", "green", "blue"} {
					if other != c.ID.Namespace && strings.Contains(c.Refusal.Message, other) {
						t.Fatalf("%s is told of another namespace: %s", c.ID, c.Refusal.Message)
					}
				}
			}
		}
		for _, c := range claims {
			l.Withdraw(c)
		}
		if l.Settle(func(*Claim) {}); len(l.domains) > 0 {
			t.Fatal("claims are left behind")
		}
	})
}

func TestHostSyntax(t *testing.T) {
	label := strings.Repeat("a", 63)
	longest := strings.Repeat(label+".", 3) + label[:61]
	for _, host := range []string{"a", "1-a.0.test", longest} {
		if got := checkHost(host); got.Reason != "" {
			t.Errorf("%q: %s", host, got.Message)
		}
	}
	for _, host := range []string{"A.test", "*.test", "a_b.test", "a.test.", "a..test", "-a.test", "a-.test", "a b", "a:80", label + "a.test", longest + "a"} {
		if checkHost(host).Reason != InvalidHost {
			t.Errorf("%q passes", host)
		}
	}
}
