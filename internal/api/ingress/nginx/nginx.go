// Package nginx reads the annotations of ingress-nginx.
//
// Each is honoured, or accepted quietly because it tunes what does not exist here,
// or reported as a difference. One that may be a guard, and that cannot be
// honoured, closes its Ingress.
package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/api/ingress/step"
	"github.com/zonerouter/zonerouter/internal/filter/bodylimit"
	"github.com/zonerouter/zonerouter/internal/filter/sticky"
	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/keyed"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// Prefix begins the name of each annotation.
const Prefix = "nginx.ingress.kubernetes.io/"

// The reasons for which an Ingress is closed.
const (
	// UnsupportedAnnotation asks for what the router cannot do.
	UnsupportedAnnotation verdict.Reason = "UnsupportedAnnotation"
	// BrokenGuard is a guard with a faulty value, or whose Secret is of no use.
	BrokenGuard verdict.Reason = "BrokenGuard"
)

// Options is what an Ingress's annotations ask for. It is not modified once parsed.
type Options struct {
	// Closed, if it has a reason, has every request refused.
	Closed   verdict.Refusal
	Warnings []verdict.Warning

	// Of the hosts.
	Aliases               []string
	RedirectWWW           bool
	Passthrough, UseRegex bool
	AppRoot               step.Template
	Client                *ClientAuth
	// HostFilters and Locations are from a server-snippet.
	HostFilters []table.Filter
	Locations   []Location

	// Of the paths. Admit judges the client, and Answers reply in place of a pod.
	// Edits holds the rest.
	SSLRedirect, ForceSSLRedirect, KeepSlash bool
	MaxBody                                  bodylimit.Limit
	Admit, Answers, Edits                    []table.Filter
	Basic                                    *BasicAuth
	Forward                                  *ForwardAuth
	// Trusted are the clients that need no login.
	Trusted *step.Unless
	// Rewrite is nil without a rewrite-target, whose text is RewriteText.
	Rewrite     *step.Target
	RewriteText string
	// Headers names the ConfigMap of custom-headers.
	Headers string

	// Of the backends.
	Protocol Protocol
	PodTLS   PodTLS
	Timeout  time.Duration
	// Algorithm is nil unless one is asked for.
	Algorithm *table.Algorithm
	Cookie    *Cookie
	// Fallback is the Service that stands in for one without endpoints.
	Fallback string
	Mirror   *Mirror
	Canary   *Canary
}

// Protocol is what is spoken to the pods.
type Protocol uint8

// The values of backend-protocol. AsClient is HTTP or HTTPS, as the request came.
const (
	HTTP Protocol = iota
	HTTPS
	GRPC
	AsClient
)

// Reference names a Secret. Without a Name it names none.
type Reference struct{ Namespace, Name string }

// PodTLS says how pods are met over TLS.
type PodTLS struct {
	// Secret has the CA to Verify them by, and may have a certificate to show them.
	Secret          Reference
	Name            string
	Verify, SendSNI bool
}

// Cookie is cookie affinity. Without a Path it has that of each rule.
type Cookie struct {
	Name, Path, Attributes string
}

// For returns the filter for a rule's path.
func (c *Cookie) For(path string, secure bool) *sticky.Cookie {
	attributes := "; Path=" + cmp.Or(c.Path, path) + c.Attributes
	if secure && !strings.Contains(attributes, "; Secure") {
		attributes += "; Secure"
	}
	return sticky.New(c.Name, attributes)
}

// Mirror is a Service of the Ingress's namespace.
type Mirror struct {
	Service string
	Port    int32
}

// Canary says which requests for the same paths of another Ingress come to this one.
type Canary struct {
	// The first of these that holds decides. Failing all, Weight of Total come.
	Choices       []Choice
	Weight, Total int
}

// Choice sends the requests that meet it to the canary, or keeps them from it.
type Choice struct {
	table.Condition
	Canary bool
}

// parser takes the annotations one by one. What is left at the end is not known.
type parser struct {
	*Options
	namespace string
	// left is keyed by the name without Prefix.
	left map[string]string
}

// Plain is the options of an Ingress without annotations.
var Plain = parse("", nil)

// Parse reads the annotations of an Ingress in a namespace.
func Parse(namespace string, annotations map[string]string) *Options {
	for name := range annotations {
		if strings.Contains(name, "ingress.kubernetes.io/") || strings.HasPrefix(name, "nginx.") {
			return parse(namespace, annotations)
		}
	}
	return Plain
}

func parse(namespace string, annotations map[string]string) *Options {
	p := &parser{Options: &Options{}, namespace: namespace, left: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		if short, ours := strings.CutPrefix(name, Prefix); ours {
			p.left[short] = annotations[name]
		} else {
			p.stranger(name)
		}
	}
	for _, read := range []func(){
		p.readHosts, p.readRedirects, p.readAccess, p.readLimits, p.readBasic, p.readForward, p.readSatisfy, p.readClient,
		p.readCORS, p.readRewrite, p.readEdits, p.readSnippets, p.readBackend, p.readAffinity, p.readCanary, p.readRest,
	} {
		read()
	}
	return p.Options
}

// text takes an annotation. One that is empty counts as absent.
func (p *parser) text(name string) string {
	value := strings.TrimSpace(p.left[name])
	delete(p.left, name)
	return value
}

// take parses an annotation, and returns the preset if it is absent or faulty.
func take[T any](p *parser, name string, preset T, parse func(string) (T, error)) T {
	text := p.text(name)
	if text == "" {
		return preset
	}
	value, err := parse(text)
	if err == nil {
		return value
	}
	if isGuard(name) {
		p.close(BrokenGuard, name, "%v", err)
	} else {
		p.warn(verdict.BadValue, name, "%.80q is ignored: %v", text, err)
	}
	return preset
}

func (p *parser) flag(name string, preset bool) bool { return take(p, name, preset, grammar.Bool) }

func (p *parser) number(name string, preset, least, most int) int {
	return take(p, name, preset, grammar.Between(least, most))
}

// choice returns one of the choices in its own case. The first is the preset.
func (p *parser) choice(name string, choices ...string) string {
	return take(p, name, choices[0], func(text string) (string, error) {
		if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, text) }); i >= 0 {
			return choices[i], nil
		}
		return "", errors.New("expected one of " + strings.Trim(strings.Join(choices, ", "), ", "))
	})
}

func (p *parser) matching(name, preset string, pattern *regexp.Regexp, expected string) string {
	return take(p, name, preset, grammar.Text(expected, pattern.MatchString))
}

func (p *parser) template(name string) step.Template {
	return take(p, name, nil, func(text string) (step.Template, error) { return step.ParseTemplate(text, false) })
}

func (p *parser) pattern(name string) *regexp.Regexp { return take(p, name, nil, Compile) }

var reference = regexp.MustCompile(`^([a-z0-9-]{1,63}/)?[a-z0-9.-]{1,253}$`)

// reference takes [NAMESPACE/]NAME. Only what is public, such as a CA, may be of another namespace.
func (p *parser) reference(name string, public bool) Reference {
	return take(p, name, Reference{}, func(text string) (Reference, error) {
		namespace, object, full := strings.Cut(text, "/")
		switch {
		case !reference.MatchString(text):
			return Reference{}, errors.New("expected NAME or NAMESPACE/NAME")
		case !full:
			return Reference{p.namespace, text}, nil
		case namespace != p.namespace && !public:
			return Reference{}, errors.New("it is of another namespace")
		}
		return Reference{namespace, object}, nil
	})
}

// A pattern's cost for each byte of a path follows the size of its program.
const maxPattern, maxProgram = 1024, 2000

var patterns keyed.Memo[string, regexp.Regexp]

// Compile compiles a tenant's regular expression. Equal ones are in memory once.
func Compile(text string) (*regexp.Regexp, error) { return patterns.Get(text, compilePattern) }

func compilePattern(text string) (*regexp.Regexp, error) {
	if len(text) > maxPattern {
		return nil, fmt.Errorf("a pattern may have %d bytes", maxPattern)
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if e, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("%s at %.40q; patterns are in RE2's syntax, which has no look-around or back-reference", e.Code, e.Expr)
	}
	if program, err := syntax.Compile(tree.Simplify()); err != nil || len(program.Inst) > maxProgram {
		return nil, errors.New("the pattern repeats too much")
	}
	return regexp.Compile(text)
}

// maxWarnings bounds what one Ingress can cause.
const maxWarnings = 64

func (p *parser) warn(kind verdict.Kind, name, format string, args ...any) {
	if !strings.Contains(name, "/") {
		name = Prefix + name
	}
	if len(p.Warnings) < maxWarnings {
		p.Warnings = append(p.Warnings, verdict.Warning{Kind: kind, Field: name, Message: fmt.Sprintf(format, args...)})
	}
}

func (p *parser) close(reason verdict.Reason, name, format string, args ...any) {
	if !strings.Contains(name, "/") {
		name = Prefix + name
	}
	if p.Closed.Reason == "" {
		p.Closed = Closing(reason, name, fmt.Errorf(format, args...))
	}
}

// Closing words the refusal of an Ingress that is closed for one of its fields.
func Closing(reason verdict.Reason, field string, err error) verdict.Refusal {
	return verdict.Refuse(reason, "%s cannot be applied, so every request gets 503: %v", field, err)
}

var guardWords = regexp.MustCompile(`auth(?:[^o]|$)|allow-?list|white-?list|deny|black-?list|block|source-range|snippet|proxy-ssl-verify$|modsec|owasp|jwt|oidc|waf|app-protect|policies`)

// isGuard reports whether to ignore an annotation might let in more than its author meant.
func isGuard(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	return guardWords.MatchString(name) && !slices.Contains(quiet, name) && name != "limit-allowlist" && name != "limit-whitelist"
}

// stranger looks at an annotation that has another prefix.
func (p *parser) stranger(name string) {
	prefix, short, _ := strings.Cut(name, "/")
	_, misspelt := nearmiss.Closest(prefix+"/", []string{Prefix})
	switch {
	case prefix == "ingress.kubernetes.io" || prefix == "traefik.ingress.kubernetes.io" || prefix == "alb.ingress.kubernetes.io":
		if prefix != "ingress.kubernetes.io" || slices.Contains(Known, short) {
			p.warn(verdict.Foreign, name, "is ignored, as it is by ingress-nginx")
		}
	case prefix != "nginx.org" && prefix != "nginx.com" && !misspelt:
	case isGuard(short):
		p.close(UnsupportedAnnotation, name, "it may be a guard, and only the annotations that begin with %s are read", Prefix)
	default:
		p.warn(verdict.Foreign, name, "is ignored: only the annotations that begin with %s are read", Prefix)
	}
}

// readRest deals with all that no reader has taken.
func (p *parser) readRest() {
	for _, name := range slices.Sorted(maps.Keys(p.left)) {
		value := strings.TrimSpace(p.left[name])
		near, _ := nearmiss.Closest(name, Known)
		switch {
		case value == "" || slices.Contains(quiet, name):
		case slices.Contains(closing, name):
			if on, err := strconv.ParseBool(value); on || err != nil {
				p.close(UnsupportedAnnotation, name, "the router has nothing like it")
			}
		case lacking[name] != "":
			if value != "false" && value != "0" {
				p.warn(verdict.Differs, name, "has no effect: %s", lacking[name])
			}
		case slices.Contains(Known, name):
			p.warn(verdict.NoEffect, name, "has no effect without the annotation that it goes with")
		case isGuard(name) || isGuard(near):
			p.close(UnsupportedAnnotation, name, "it is not known, and may be a guard%s", nearmiss.Hint(name, Known))
		default:
			p.warn(verdict.Unknown, name, "is not a known annotation%s", nearmiss.Hint(name, Known))
		}
	}
}
