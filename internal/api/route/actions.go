package route

import (
	"errors"
	"fmt"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// readActions compiles spec.httpHeaders. An API server has checked it already,
// but a file has not been near one.
func (s *spec) readActions(in *routev1.RouteHTTPHeaders, policy *annotations.Policy) {
	if in == nil || len(in.Actions.Request)+len(in.Actions.Response) == 0 {
		return
	}
	if !s.verdict.Termination.IsHTTP() {
		s.warn(verdict.NoEffect, "spec.httpHeaders", "has no effect on %s routes", s.verdict.Termination)
		return
	}
	policy.RequestActions = s.compileActions("spec.httpHeaders.actions.request", in.Actions.Request, grammar.Request)
	policy.ResponseActions = s.compileActions("spec.httpHeaders.actions.response", in.Actions.Response, grammar.Response)
}

func (s *spec) compileActions(field string, given []routev1.RouteHTTPHeader, d grammar.Direction) (actions []headers.Action) {
	if len(given) > grammar.MaxActions {
		s.warn(verdict.BadValue, field, "has %d actions, of which only the first %d apply", len(given), grammar.MaxActions)
		given = given[:grammar.MaxActions]
	}
	for i, header := range given {
		action, err := compileAction(header, d)
		if err == nil {
			actions = append(actions, action)
			continue
		}
		kind := verdict.BadValue
		if errors.Is(err, grammar.ErrFraming) {
			kind = verdict.Differs
		}
		// The value stays out of the warning: it may be a credential.
		s.warn(kind, fmt.Sprintf("%s[%d]", field, i), "on %.80q is ignored: %v", header.Name, err)
	}
	return actions
}

func compileAction(header routev1.RouteHTTPHeader, d grammar.Direction) (headers.Action, error) {
	switch action := header.Action; {
	case action.Type == routev1.Delete:
		return grammar.DeleteHeader(header.Name)
	case action.Type == routev1.Set && action.Set != nil:
		return grammar.SetHeader(header.Name, action.Set.Value, d)
	}
	return headers.Action{}, errors.New("expected the type Delete, or Set with a value")
}
