// Package everyday lists the filters that people write, once for all APIs. Each is
// a key of a route in the config file, and an annotation whose value is the same YAML.
package everyday

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/basicauth"
	"github.com/zonerouter/zonerouter/internal/filter/bodylimit"
	"github.com/zonerouter/zonerouter/internal/filter/canary"
	"github.com/zonerouter/zonerouter/internal/filter/cors"
	"github.com/zonerouter/zonerouter/internal/filter/forwardauth"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/filter/jwt"
	"github.com/zonerouter/zonerouter/internal/filter/mirror"
	"github.com/zonerouter/zonerouter/internal/filter/ratelimit"
	"github.com/zonerouter/zonerouter/internal/filter/redirect"
	"github.com/zonerouter/zonerouter/internal/filter/respond"
	"github.com/zonerouter/zonerouter/internal/filter/retry"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// Rules has a field for each filter, in the order in which those of one phase run.
// One with the tag guard closes its route if it cannot be applied.
type Rules struct {
	BodyLimit       *bodylimit.Config       `json:"bodyLimit,omitempty" guard:"" doc:"The largest request body, as in 10m. A longer one gets 413."`
	RateLimit       *ratelimit.Config       `json:"rateLimit,omitempty" guard:"" doc:"Answers 429 to a client that asks too often."`
	CORS            *cors.Config            `json:"cors,omitempty" doc:"Lets other origins read the responses, and answers preflights."`
	BasicAuth       *basicauth.Config       `json:"basicAuth,omitempty" guard:"" doc:"Asks for a name and a password."`
	JWT             *jwt.Config             `json:"jwt,omitempty" guard:"" doc:"Needs a bearer token from an issuer."`
	ForwardAuth     *forwardauth.Config     `json:"forwardAuth,omitempty" guard:"" doc:"Asks another server, such as oauth2-proxy, about each request."`
	Maintenance     *respond.Maintenance    `json:"maintenance,omitempty" doc:"Answers 503 with a page that says so."`
	Redirect        *redirect.Config        `json:"redirect,omitempty" doc:"Sends the client elsewhere."`
	Respond         *respond.Config         `json:"respond,omitempty" doc:"Answers with a fixed response."`
	RequestHeaders  *headers.RequestConfig  `json:"requestHeaders,omitempty" doc:"Edits the headers that the pod gets."`
	ResponseHeaders *headers.ResponseConfig `json:"responseHeaders,omitempty" doc:"Edits the headers of the pod's responses."`
	Canary          *canary.Config          `json:"canary,omitempty" doc:"Sends the requests with a header or a cookie to other pods."`
	Retry           *retry.Config           `json:"retry,omitempty" doc:"Tries another pod after some statuses."`
	Mirror          *mirror.Config          `json:"mirror,omitempty" doc:"Sends copies of requests to other pods."`
}

// Kind is one field of [Rules].
type Kind struct {
	// Key is its name in the config file.
	Key, Annotation string
	Guard           bool
	index           int
}

// Kinds are all of them.
var Kinds = func() (kinds []Kind) {
	for f := range reflect.TypeFor[Rules]().Fields() {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		_, guard := f.Tag.Lookup("guard")
		dashed := strings.ToLower(regexp.MustCompile(`[A-Z]`).ReplaceAllString(key, "-$0"))
		kinds = append(kinds, Kind{key, "zonerouter.io/" + dashed, guard, f.Index[0]})
	}
	return kinds
}()

// Fault is a filter that cannot be applied.
type Fault struct {
	Kind
	Err error
}

// Knows reports whether an annotation is one of [Kinds].
func Knows(annotation string) bool {
	return slices.ContainsFunc(Kinds, func(k Kind) bool { return k.Annotation == annotation })
}

// misspeltGuards finds the annotations that were most likely meant to be guards.
func misspeltGuards(annotations map[string]string) (faults []Fault) {
	for name := range annotations {
		if _, ours := nearmiss.Closest(name[:strings.IndexByte(name, '/')+1], []string{"zonerouter.io/"}); !ours || Knows(name) || !message.IsTarget(name) {
			continue
		}
		for _, kind := range Kinds {
			if _, near := nearmiss.Closest(path.Base(name), []string{path.Base(kind.Annotation)}); near && kind.Guard {
				faults = append(faults, Fault{Kind{Annotation: name, Guard: true}, fmt.Errorf("it is not a known annotation; did you mean %q?", kind.Annotation)})
			}
		}
	}
	slices.SortFunc(faults, func(a, b Fault) int { return strings.Compare(a.Annotation, b.Annotation) })
	return faults[:min(len(faults), 4)]
}

// FromAnnotations returns no rules if there is none of these annotations.
func FromAnnotations(annotations map[string]string) (rules *Rules, faults []Fault) {
	faults = misspeltGuards(annotations)
	for _, kind := range Kinds {
		if value, given := annotations[kind.Annotation]; given {
			rules = cmp.Or(rules, new(Rules))
			if err := rules.read(kind, value); err != nil {
				faults = append(faults, Fault{kind, err})
			}
		}
	}
	return rules, faults
}

// read takes a value as YAML only if it is a mapping or a list, so that a URL, a
// sentence or a lone * needs no further quotes.
func (r *Rules) read(kind Kind, value string) error {
	value = strings.TrimSpace(value)
	if value == "" {
		return errors.New("it is empty")
	}
	node := &yamldoc.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if structured.MatchString(value) {
		var err error
		if node, err = (yamldoc.Document{Text: []byte(value), Line: 1}).Parse(); err != nil {
			return err
		}
	}
	if yamldoc.IsNull(node) {
		return errors.New("it is empty")
	}
	var one Rules
	key := &yamldoc.Node{Kind: yaml.ScalarNode, Value: kind.Key}
	err := yamldoc.DecodeStrictly(&yamldoc.Node{Kind: yaml.MappingNode, Content: []*yamldoc.Node{key, node}}, &one)
	if err == nil {
		reflect.ValueOf(r).Elem().Field(kind.index).Set(reflect.ValueOf(one).Field(kind.index))
	}
	return err
}

var structured = regexp.MustCompile(`^(\{|(?s:\[.*\])$|- |[a-z][A-Za-z]*:(\s|$)|#.*\n)`)

// Has reports whether the filter of that kind is given.
func (r *Rules) Has(kind Kind) bool {
	return r != nil && !reflect.ValueOf(r).Elem().Field(kind.index).IsNil()
}

// Build returns the filters that can be applied, and the faults of the others.
func (r *Rules) Build(site *filter.Site) (filters []table.Filter, faults []Fault) {
	for _, kind := range Kinds {
		if !r.Has(kind) {
			continue
		}
		if site.Relayed && kind.Key != "rateLimit" {
			faults = append(faults, Fault{kind, errors.New("the route's bytes are relayed unread")})
			continue
		}
		built, err := reflect.ValueOf(r).Elem().Field(kind.index).Interface().(filter.Config).Build(site)
		if err != nil {
			faults = append(faults, Fault{kind, err})
		} else if built != nil {
			filters = append(filters, built)
		}
	}
	return filters, faults
}

// Answers reports whether no request can get past the rules to a pod.
func (r *Rules) Answers() bool { return r != nil && (r.Redirect != nil || r.Respond != nil) }

// Closing returns what stands in for the guards among the faults, and a warning for each fault.
func Closing(faults []Fault) (filters []table.Filter, warnings []verdict.Warning) {
	for _, f := range faults {
		w := verdict.Warning{Kind: verdict.BadValue, Field: f.Annotation, Message: "is ignored: " + f.Err.Error()}
		if f.Guard {
			w.Kind, w.Message = verdict.Closed, "cannot be applied, so every request is refused: "+f.Err.Error()
			filters = append(filters, &respond.Closed{Why: w.String()})
		}
		warnings = append(warnings, w)
	}
	return filters, warnings
}
