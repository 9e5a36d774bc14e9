package route

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/canary"
	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/filter/redirect"
	"github.com/zonerouter/zonerouter/internal/filter/respond"
	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// Tenant is a tenant's route, of any API, as its everyday filters see it.
type Tenant struct {
	Refs *compile.Refs
	// Path is what the route matches, and Relayed says that it is not read as HTTP.
	Path    string
	Relayed bool
	// Backend adds a Service of the route's namespace to its backends, and returns
	// its number. The port may be empty.
	Backend func(service, port string) int
}

var serviceReference = regexp.MustCompile(`^([a-z0-9-]{1,63})(?::([a-z0-9-]{1,63}))?$`)

// Filters builds what [everyday.FromAnnotations] has returned. A guard that cannot
// be applied yields a filter that refuses every request.
func (t Tenant) Filters(rules *everyday.Rules, faults []everyday.Fault) ([]table.Filter, []verdict.Warning) {
	filters, more := rules.Build(&filter.Site{Path: t.Path, Relayed: t.Relayed, Read: t.readSecret, Backend: func(to filter.Words) (int, error) {
		m := serviceReference.FindStringSubmatch(strings.Join(to, ","))
		if m == nil {
			return 0, errors.New("expected one SERVICE or SERVICE:PORT")
		}
		return t.Backend(m[1], m[2]), nil
	}})
	closing, warnings := everyday.Closing(slices.Concat(faults, more))
	return append(closing, filters...), warnings
}

// readSecret never follows a reference to a file or a variable, which are the router's own.
func (t Tenant) readSecret(v secret.Value) (string, error) {
	if len(validation.IsDNS1123Subdomain(v.Text)) > 0 {
		return "", errors.New("expected the name of a Secret")
	}
	switch s := t.Refs.Secret(v.Text); {
	case !s.Exists:
		return "", fmt.Errorf("there is no Secret %q", v.Text)
	case apierrors.IsForbidden(s.Err):
		return "", fmt.Errorf("the router may not read Secret %q; grant its service account get, list and watch on it", v.Text)
	case s.Err != nil:
		return "", fmt.Errorf("reading Secret %q: %w", v.Text, s.Err)
	default:
		for key, text := range s.Data {
			if key == "auth" || len(s.Data) == 1 {
				return string(text), nil
			}
		}
	}
	return "", fmt.Errorf("the Secret %q has no key named auth", v.Text)
}

// WithFilters returns a copy of what [Lower] returned, with more filters on the
// rule that reaches the pods.
func WithFilters(route *table.Route, filters []table.Filter) *table.Route {
	with := *route
	with.Rules = slices.Clone(route.Rules)
	main := &with.Rules[0]
	main.Filters = slices.Concat(main.Filters, filters)
	for _, f := range filters {
		switch f := f.(type) {
		case *canary.Split:
			with.Rules = append(with.Rules, f.Rules(*main)...)
		case *redirect.To:
			with.Answers = with.Answers || !f.OnlyClear
		case *respond.Fixed:
			with.Answers = with.Answers || f.Except == nil
		}
	}
	return &with
}
