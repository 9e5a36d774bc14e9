package gateway

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/keyed"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// lowerMatch returns all of a match but its host.
func lowerMatch(in *v1.HTTPRouteMatch) (m table.Match, err error) {
	kind, path := pathOf(in)
	switch {
	case kind == v1.PathMatchRegularExpression:
		// The pattern's length ranks it among the prefixes.
		m.Path, m.PathKind = path, table.PathByCondition
		err = addCondition(&m, table.PartPath, "", string(kind), path)
	case !isPath(path):
		err = fmt.Errorf("%.80q is not a path", path)
	case kind == v1.PathMatchExact:
		m.Path, m.PathKind = path, table.PathExact
	case kind == v1.PathMatchPathPrefix:
		m.Path = strings.TrimRight(path, "/")
	default:
		err = fmt.Errorf("the path type %.40q is unknown", kind)
	}
	if in.Method != nil {
		m.Conditions = append(m.Conditions, table.Condition{Of: table.PartMethod, Value: string(*in.Method)})
	}
	for _, h := range in.Headers {
		err = errors.Join(err, addCondition(&m, table.PartHeader, message.Lower(string(h.Name)), string(ptr.Deref(h.Type, v1.HeaderMatchExact)), h.Value))
	}
	for _, q := range in.QueryParams {
		err = errors.Join(err, addCondition(&m, table.PartQuery, string(q.Name), string(ptr.Deref(q.Type, v1.QueryParamMatchExact)), q.Value))
	}
	return m, err
}

func pathOf(in *v1.HTTPRouteMatch) (v1.PathMatchType, string) {
	path := ptr.Deref(in.Path, v1.HTTPPathMatch{})
	return ptr.Deref(path.Type, v1.PathMatchPathPrefix), ptr.Deref(path.Value, "/")
}

func isPath(path string) bool {
	return strings.HasPrefix(path, "/") && message.IsTarget(path) && !strings.ContainsAny(path, "?#")
}

// addCondition skips a name that the match has already, as the API asks.
func addCondition(m *table.Match, of table.Part, name, kind, value string) (err error) {
	c := table.Condition{Of: of, Name: name, Value: value}
	switch {
	case slices.ContainsFunc(m.Conditions, func(other table.Condition) bool { return other.Of == of && other.Name == name }):
		return nil
	case kind == string(v1.PathMatchRegularExpression):
		c.Pattern, err = patterns.Get(value, wholePattern)
	case kind != string(v1.PathMatchExact):
		err = fmt.Errorf("the match type %.40q is unknown", kind)
	}
	m.Conditions = append(m.Conditions, c)
	return err
}

// maxPatternSize bounds what one pattern may cost each request, in instructions.
const maxPatternSize = 2000

// patterns keeps equal ones in memory once.
var patterns keyed.Memo[string, regexp.Regexp]

// wholePattern compiles a pattern that must match all of a value.
func wholePattern(pattern string) (*regexp.Regexp, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxPatternSize {
		return nil, fmt.Errorf("the pattern %.40q is too large", pattern)
	}
	return regexp.Compile("^(?:" + parsed.String() + ")$")
}

// grpcRule returns a GRPCRoute's rule as an HTTPRoute would have it. A call's path is /service/method.
func grpcRule(in *v1.GRPCRouteRule) v1.HTTPRouteRule {
	rule := v1.HTTPRouteRule{Filters: grpcFilters(in.Filters), SessionPersistence: in.SessionPersistence}
	for _, ref := range in.BackendRefs {
		rule.BackendRefs = append(rule.BackendRefs, v1.HTTPBackendRef{BackendRef: ref.BackendRef, Filters: grpcFilters(ref.Filters)})
	}
	for _, match := range in.Matches {
		m := v1.HTTPRouteMatch{Path: grpcPath(ptr.Deref(match.Method, v1.GRPCMethodMatch{}))}
		for _, h := range match.Headers {
			m.Headers = append(m.Headers, v1.HTTPHeaderMatch{Type: (*v1.HeaderMatchType)(h.Type), Name: v1.HTTPHeaderName(h.Name), Value: h.Value})
		}
		rule.Matches = append(rule.Matches, m)
	}
	return rule
}

func grpcPath(m v1.GRPCMethodMatch) *v1.HTTPPathMatch {
	kind, service, method := v1.PathMatchType(ptr.Deref(m.Type, v1.GRPCMethodMatchExact)), ptr.Deref(m.Service, ""), ptr.Deref(m.Method, "")
	part := func(pattern string) string {
		if pattern == "" {
			return "[^/]+"
		}
		// Its anchors would stand in the middle of the path.
		return "(?:" + strings.TrimSuffix(strings.TrimPrefix(pattern, "^"), "$") + ")"
	}
	path := "/" + service + "/" + method
	switch {
	case kind == v1.PathMatchRegularExpression:
		path = "/" + part(service) + "/" + part(method)
	case kind != v1.PathMatchExact:
	case method == "":
		kind = v1.PathMatchPathPrefix
	case service == "":
		kind, path = v1.PathMatchRegularExpression, "/[^/]+/"+regexp.QuoteMeta(method)
	}
	return &v1.HTTPPathMatch{Type: &kind, Value: &path}
}

func grpcFilters(in []v1.GRPCRouteFilter) (filters []v1.HTTPRouteFilter) {
	for _, f := range in {
		filters = append(filters, v1.HTTPRouteFilter{
			Type: v1.HTTPRouteFilterType(f.Type), RequestHeaderModifier: f.RequestHeaderModifier, ResponseHeaderModifier: f.ResponseHeaderModifier,
			RequestMirror: f.RequestMirror, ExtensionRef: f.ExtensionRef,
		})
	}
	return filters
}
