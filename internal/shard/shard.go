// Package shard selects the objects that one router looks at.
package shard

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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

// Parse parses the selectors. Its errors name the stock variables.
func Parse(s Selectors) (Shard, error) {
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
	known := Fields{}.set()
	for _, r := range selector.Requirements() {
		if !known.Has(r.Field) {
			return nil, fmt.Errorf("ROUTE_FIELDS cannot select by %q; use %s", r.Field, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return selector, nil
}

// Fields are those by which OpenShift's API server selects Routes.
type Fields struct{ Namespace, Name, Host, Path, Service string }

func (f Fields) set() fields.Set {
	return fields.Set{
		"metadata.name": f.Name, "metadata.namespace": f.Namespace, "spec.host": f.Host, "spec.path": f.Path, "spec.to.name": f.Service,
	}
}

// Selects applies the selectors that need nothing but the route itself.
func (s *Shard) Selects(f Fields, set map[string]string) bool {
	return (s.Namespace == "" || s.Namespace == f.Namespace) &&
		(s.RouteLabels == nil || s.RouteLabels.Matches(labels.Set(set))) &&
		(s.RouteFields == nil || s.RouteFields.Matches(f.set()))
}

// FiltersNamespaces reports whether a route is in the shard only while its
// Namespace exists and passes [Shard.SelectsNamespace].
func (s *Shard) FiltersNamespaces() bool { return s.NamespaceLabels != nil }

// SelectsNamespace reports whether a namespace's labels put it in the shard.
func (s *Shard) SelectsNamespace(set map[string]string) bool {
	return s.NamespaceLabels == nil || s.NamespaceLabels.Matches(labels.Set(set))
}

// String names the settings that select, and is empty if none does.
func (s *Shard) String() string {
	var parts []string
	add := func(setting string, selector fmt.Stringer) {
		if selector != nil {
			parts = append(parts, setting+" "+cmp.Or(selector.String(), "*"))
		}
	}
	add("ROUTE_LABELS", s.RouteLabels)
	if add("ROUTE_FIELDS", s.RouteFields); s.Projects {
		add("PROJECT_LABELS", s.NamespaceLabels)
	} else {
		add("NAMESPACE_LABELS", s.NamespaceLabels)
	}
	if s.Namespace != "" {
		parts = append(parts, "--namespace "+s.Namespace)
	}
	return strings.Join(parts, ", ")
}
