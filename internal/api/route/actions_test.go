package route

import (
	"reflect"
	"strings"
	"testing"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/table"
)

func TestHeaderActions(t *testing.T) {
	set := func(name, value string) routev1.RouteHTTPHeader {
		return routev1.RouteHTTPHeader{Name: name, Action: routev1.RouteHTTPHeaderActionUnion{Type: routev1.Set, Set: &routev1.RouteSetHTTPHeader{Value: value}}}
	}
	given := &routev1.RouteHTTPHeaders{Actions: routev1.RouteHTTPHeaderActions{
		Request:  []routev1.RouteHTTPHeader{set("X-A", "a\nb"), set("Host", "inner"), {Name: "X-B"}},
		Response: []routev1.RouteHTTPHeader{set("Content-Length", "1"), {Name: "Server", Action: routev1.RouteHTTPHeaderActionUnion{Type: routev1.Delete}}},
	}}
	for kind, c := range map[table.Termination]struct {
		policy   annotations.Policy
		warnings string
	}{
		table.Edge: {annotations.Policy{
			RequestActions:  []headers.Action{{Name: "host", Value: []headers.ValuePart{{Text: "inner"}}}},
			ResponseActions: []headers.Action{{Name: "server", Delete: true}},
		}, "BadValue.request[0] BadValue.request[2] Differs.response[0] "},
		table.Passthrough: {warnings: "NoEffectspec.httpHeaders "},
	} {
		s, policy, warnings := &spec{verdict: &compile.Verdict{Termination: kind}}, annotations.Policy{}, ""
		s.readActions(given, &policy)
		for _, w := range s.verdict.Warnings {
			warnings += string(w.Kind) + strings.TrimPrefix(w.Field, "spec.httpHeaders.actions") + " "
		}
		if !reflect.DeepEqual(policy, c.policy) || warnings != c.warnings {
			t.Errorf("%s: got %+v and %q", kind, policy, warnings)
		}
	}
}
