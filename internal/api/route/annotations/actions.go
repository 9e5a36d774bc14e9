package annotations

import (
	"errors"
	"fmt"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/table"
)

// readActions compiles spec.httpHeaders. An API server has checked it already,
// but a file has not been near one.
func (p *parser) readActions() {
	headers := p.route.Spec.HTTPHeaders
	if headers == nil || len(headers.Actions.Request)+len(headers.Actions.Response) == 0 {
		return
	}
	if !p.Termination.IsHTTP() {
		p.warn(NoEffect, "spec.httpHeaders", "has no effect on %s routes", p.Termination)
		return
	}
	p.Policy.RequestActions = p.compileActions("spec.httpHeaders.actions.request", headers.Actions.Request, grammar.Request)
	p.Policy.ResponseActions = p.compileActions("spec.httpHeaders.actions.response", headers.Actions.Response, grammar.Response)
}

func (p *parser) compileActions(field string, headers []routev1.RouteHTTPHeader, d grammar.Direction) (actions []table.HeaderAction) {
	if len(headers) > grammar.MaxActions {
		p.warn(BadValue, field, "has %d actions, of which only the first %d apply", len(headers), grammar.MaxActions)
		headers = headers[:grammar.MaxActions]
	}
	for i, header := range headers {
		action, err := compileAction(header, d)
		if err == nil {
			actions = append(actions, action)
			continue
		}
		kind := BadValue
		if errors.Is(err, grammar.ErrFraming) {
			kind = Differs
		}
		// The value stays out of the warning: it may be a credential.
		p.warn(kind, fmt.Sprintf("%s[%d]", field, i), "on %s is ignored: %v", quote(header.Name), err)
	}
	return actions
}

func compileAction(header routev1.RouteHTTPHeader, d grammar.Direction) (table.HeaderAction, error) {
	switch action := header.Action; {
	case action.Type == routev1.Delete:
		return grammar.DeleteHeader(header.Name)
	case action.Type == routev1.Set && action.Set != nil:
		return grammar.SetHeader(header.Name, action.Set.Value, d)
	}
	return table.HeaderAction{}, errors.New("expected the type Delete, or Set with a value")
}
