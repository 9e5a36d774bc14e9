package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/cors"
	"github.com/zonerouter/zonerouter/internal/filter/mirror"
	"github.com/zonerouter/zonerouter/internal/filter/modify"
	"github.com/zonerouter/zonerouter/internal/filter/redirect"
	"github.com/zonerouter/zonerouter/internal/filter/respond"
	"github.com/zonerouter/zonerouter/internal/filter/retry"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// lowerFilters never skips one that it cannot apply, as that may be a guard. A mirror is none.
func (r *ruleBuilder) lowerFilters(of string, list []v1.HTTPRouteFilter, onBackend bool) (filters []table.Filter) {
	for i := range list {
		in, field := &list[i], fmt.Sprintf("%s.filters[%d]", of, i)
		var built table.Filter
		var err error
		switch kind := in.Type; {
		case kind == v1.HTTPRouteFilterRequestHeaderModifier && in.RequestHeaderModifier != nil:
			edits := new(modify.Request)
			built, err = edits, lowerHeaders(in.RequestHeaderModifier, &edits.Headers)
		case kind == v1.HTTPRouteFilterResponseHeaderModifier && in.ResponseHeaderModifier != nil:
			edits := new(modify.Response)
			built, err = edits, lowerHeaders(in.ResponseHeaderModifier, &edits.Headers)
		case kind == v1.HTTPRouteFilterRequestRedirect && in.RequestRedirect != nil:
			built, err = r.lowerRedirect(in.RequestRedirect)
		case kind == v1.HTTPRouteFilterURLRewrite && in.URLRewrite != nil:
			to := &modify.URL{Host: string(ptr.Deref(in.URLRewrite.Hostname, ""))}
			to.Path, to.From, err = r.lowerPath(in.URLRewrite.Path)
			built, err = to, errors.Join(err, checkHost(to.Host))
		case kind == v1.HTTPRouteFilterCORS && in.CORS != nil:
			built, err = lowerCORS(in.CORS)
		case kind == v1.HTTPRouteFilterRequestMirror && in.RequestMirror != nil:
			built = r.lowerMirror(field, in.RequestMirror)
		case kind == v1.HTTPRouteFilterExtensionRef && in.ExtensionRef != nil && onBackend:
			built = r.unresolvable(field, refuse(v1.RouteReasonInvalidKind, "an ExtensionRef applies to a whole rule only"))
		case kind == v1.HTTPRouteFilterExtensionRef && in.ExtensionRef != nil: // see lowerSettings
		default:
			err = fmt.Errorf("the filter type %.40q is not supported, or lacks its field", kind)
		}
		if err != nil {
			built = r.unsupported(field, err)
		}
		if built != nil {
			filters = append(filters, built)
		}
	}
	return filters
}

// answers reports whether a rule needs no pod, by design and not by a fault.
func answers(filters []table.Filter) (all bool) {
	for _, f := range filters {
		switch f := f.(type) {
		case *respond.Closed:
			return false
		case *redirect.To:
			all = all || !f.OnlyClear
		case *respond.Fixed:
			all = all || f.Except == nil
		}
	}
	return all
}

func lowerHeaders(in *v1.HTTPHeaderFilter, out *modify.Headers) (err error) {
	lines := func(headers []v1.HTTPHeader) (fields message.Fields) {
		for _, h := range headers {
			name, fault := filter.HeaderName(string(h.Name))
			if fault == nil && !message.IsFieldValue(h.Value) {
				fault = fmt.Errorf("the value of the header %s has a control character", name)
			}
			// Of names that differ only in case, the first counts.
			if err = cmp.Or(err, fault); !fields.Has(name) {
				fields.Add(name, message.TrimBlanks(h.Value))
			}
		}
		return fields
	}
	out.Set, out.Add = lines(in.Set), lines(in.Add)
	for _, name := range in.Remove {
		out.Remove = append(out.Remove, message.Lower(name))
	}
	return err
}

func checkHost(host string) error {
	if host != "" && !isPreciseHost(host) {
		return fmt.Errorf("%.80q is not a host name in lower case", host)
	}
	return nil
}

// lowerPath returns the new path, and the prefix that it replaces if not all.
func (r *ruleBuilder) lowerPath(in *v1.HTTPPathModifier) (path, from string, err error) {
	switch {
	case in == nil:
		return "", "", nil
	case in.Type == v1.FullPathHTTPPathModifier && in.ReplaceFullPath != nil:
		path = *in.ReplaceFullPath
	case in.Type == v1.PrefixMatchHTTPPathModifier && in.ReplacePrefixMatch != nil:
		var only v1.HTTPRouteMatch
		if len(r.in.Matches) > 0 {
			only = r.in.Matches[0]
		}
		kind, prefix := pathOf(&only)
		if len(r.in.Matches) > 1 || kind != v1.PathMatchPathPrefix {
			return "", "", errors.New("ReplacePrefixMatch needs a rule with one match, of the type PathPrefix")
		}
		path, from = *in.ReplacePrefixMatch, strings.TrimRight(prefix, "/")+"/"
	default:
		return "", "", fmt.Errorf("the path type %.40q is not supported, or lacks its field", in.Type)
	}
	if path = cmp.Or(path, "/"); !isPath(path) {
		err = fmt.Errorf("%.80q is not a path", path)
	}
	return path, from, err
}

func (r *ruleBuilder) lowerRedirect(in *v1.HTTPRequestRedirectFilter) (_ table.Filter, err error) {
	to := &redirect.To{
		Status: ptr.Deref(in.StatusCode, 302), Scheme: ptr.Deref(in.Scheme, ""), Host: string(ptr.Deref(in.Hostname, "")),
		Port: int(ptr.Deref(in.Port, 0)), OwnPort: true,
	}
	switch {
	case !slices.Contains([]int{301, 302, 303, 307, 308}, to.Status):
		return nil, fmt.Errorf("%d is not the status of a redirect", to.Status)
	case !slices.Contains([]string{"", "http", "https"}, to.Scheme):
		return nil, fmt.Errorf("the scheme %.40q is neither http nor https", to.Scheme)
	case to.Port < 0 || to.Port > 65535:
		return nil, fmt.Errorf("%d is not a port", to.Port)
	}
	to.Path, to.From, err = r.lowerPath(in.Path)
	return to, errors.Join(err, checkHost(to.Host))
}

func lowerCORS(in *v1.HTTPCORSFilter) (table.Filter, error) {
	p := &cors.Policy{
		Methods: texts(in.AllowMethods), Headers: texts(in.AllowHeaders), Expose: texts(in.ExposeHeaders),
		Credentials: ptr.Deref(in.AllowCredentials, false), MaxAge: time.Duration(cmp.Or(max(in.MaxAge, 0), 5)) * time.Second,
	}
	p.Literal = !p.Credentials
	for _, origin := range texts(in.AllowOrigins) {
		p.Origins = append(p.Origins, cors.AsSent(origin))
	}
	if slices.ContainsFunc(slices.Concat(p.Methods, p.Headers, p.Expose), func(name string) bool { return !message.IsToken(name) }) {
		return nil, errors.New("a method or a header of cors is not a name")
	}
	return p, nil
}

func texts[S ~string](list []S) (all []string) {
	for _, s := range list {
		all = append(all, string(s))
	}
	return all
}

// lowerMirror returns nil if the backend is refused.
func (r *ruleBuilder) lowerMirror(field string, in *v1.HTTPRequestMirrorFilter) table.Filter {
	backend, fault := r.backendOf(&in.BackendRef)
	if fault.Reason != "" {
		r.note(&r.unresolved, field, "mirrors nothing", fault)
		return nil
	}
	share := float64(ptr.Deref(in.Percent, 100)) / 100
	if f := in.Fraction; f != nil {
		share = float64(f.Numerator) / float64(max(ptr.Deref(f.Denominator, 100), 1))
	}
	return &mirror.To{Backend: r.number(backend), Name: string(in.BackendRef.Name), Share: min(max(share, 0), 1)}
}

// The limits of a rule's retry.
const (
	maxRetries = 10
	maxBackoff = 10 * time.Second
)

func (r *ruleBuilder) lowerRetry(in *v1.HTTPRouteRetry) table.Filter {
	backoff, err := duration(in.Backoff, 0)
	p := &retry.Policy{Retries: ptr.Deref(in.Attempts, 2), Backoff: backoff, Failures: true}
	for _, code := range in.Codes {
		p.Statuses = append(p.Statuses, int(code))
	}
	if p.Retries > maxRetries || backoff > maxBackoff {
		err = fmt.Errorf("at most %d attempts are supported, with a backoff of at most %s", maxRetries, maxBackoff)
	}
	if err != nil {
		return r.unsupported(r.field+".retry", err)
	}
	return p
}
