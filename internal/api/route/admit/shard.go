package admit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	routev1 "github.com/openshift/api/route/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// Selectors are the settings of a [Shard], as text. An empty one selects all.
type Selectors struct {
	RouteLabels, RouteFields string
	// At most one of these three may be set. ProjectLabels may be "*".
	NamespaceLabels, ProjectLabels, Namespace string
}

// Shard selects the routes that one router looks at. The zero value selects all.
type Shard struct {
	// Each selector is nil when it is not set.
	RouteLabels     labels.Selector
	RouteFields     fields.Selector
	NamespaceLabels labels.Selector
	// Projects means that NamespaceLabels applies to OpenShift's Projects, which
	// are the namespaces that the router's account may see.
	Projects bool
	// Namespace, if set, is the only one.
	Namespace string
}

// ParseShard parses the selectors. Its errors name the stock variables.
func ParseShard(s Selectors) (Shard, error) {
	scopes := slices.DeleteFunc([]string{s.NamespaceLabels, s.ProjectLabels, s.Namespace}, func(s string) bool { return s == "" })
	if len(scopes) > 1 {
		return Shard{}, errors.New("NAMESPACE_LABELS, PROJECT_LABELS and --namespace exclude each other: set only one")
	}
	shard := Shard{Namespace: s.Namespace, Projects: s.ProjectLabels != ""}
	var err error
	if shard.RouteLabels, err = parseLabels("ROUTE_LABELS", s.RouteLabels); err != nil {
		return Shard{}, err
	}
	if shard.RouteFields, err = parseFields(s.RouteFields); err != nil {
		return Shard{}, err
	}
	switch {
	case s.ProjectLabels == "*":
		shard.NamespaceLabels = labels.Everything()
	case shard.Projects:
		shard.NamespaceLabels, err = parseLabels("PROJECT_LABELS", s.ProjectLabels)
	default:
		shard.NamespaceLabels, err = parseLabels("NAMESPACE_LABELS", s.NamespaceLabels)
	}
	return shard, err
}

func parseLabels(setting, text string) (labels.Selector, error) {
	if text == "" {
		return nil, nil
	}
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s %q is not a label selector (%w); write one such as shard=a or 'shard in (a,b)'", setting, text, err)
	}
	return selector, nil
}

func parseFields(text string) (fields.Selector, error) {
	if text == "" {
		return nil, nil
	}
	selector, err := fields.ParseSelector(text)
	if err != nil {
		return nil, fmt.Errorf("ROUTE_FIELDS %q is not a field selector (%w); write one such as spec.to.name=web", text, err)
	}
	known := routeFields(&routev1.Route{})
	for _, r := range selector.Requirements() {
		if !known.Has(r.Field) {
			return nil, fmt.Errorf("ROUTE_FIELDS cannot select by %q; use %s", r.Field, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return selector, nil
}

// routeFields returns the fields by which OpenShift's API server selects Routes.
func routeFields(route *routev1.Route) fields.Set {
	return fields.Set{
		"metadata.name":      route.Name,
		"metadata.namespace": route.Namespace,
		"spec.host":          route.Spec.Host,
		"spec.path":          route.Spec.Path,
		"spec.to.name":       route.Spec.To.Name,
	}
}

// SelectsRoute applies the selectors that need nothing but the route itself.
func (s *Shard) SelectsRoute(route *routev1.Route) bool {
	return (s.Namespace == "" || s.Namespace == route.Namespace) &&
		(s.RouteLabels == nil || s.RouteLabels.Matches(labels.Set(route.Labels))) &&
		(s.RouteFields == nil || s.RouteFields.Matches(routeFields(route)))
}

// FiltersNamespaces reports whether a route is in the shard only while its
// Namespace exists and passes [Shard.SelectsNamespace].
func (s *Shard) FiltersNamespaces() bool { return s.NamespaceLabels != nil }

// SelectsNamespace reports whether a namespace's labels put it in the shard.
func (s *Shard) SelectsNamespace(set map[string]string) bool {
	return s.NamespaceLabels == nil || s.NamespaceLabels.Matches(labels.Set(set))
}
