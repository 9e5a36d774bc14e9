package files

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unique"

	routev1 "github.com/openshift/api/route/v1"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

func keyOf(n *yamldoc.Node, kind object.Kind) object.Key {
	key := object.Key{Kind: unique.Make(kind).Value(), Name: yamldoc.Text(n, "metadata", "name")}
	if t := object.TypeOf(kind); kind != object.Namespace && (t == nil || !t.ClusterScoped) {
		key.Namespace = unique.Make(cmp.Or(yamldoc.Text(n, "metadata", "namespace"), metav1.NamespaceDefault)).Value()
	}
	return key
}

// describe names an object for a message. The name may be invalid.
func describe(key object.Key) string {
	name := strings.TrimPrefix(key.Namespace+"/"+key.Name, "/")
	if key.Name == "" {
		return string(key.Kind)
	} else if quoted := fmt.Sprintf("%.320q", name); quoted != `"`+name+`"` {
		name = quoted
	}
	return string(key.Kind) + " " + name
}

// review is the API server's work on one object: defaults, then validation.
type review struct {
	node *yamldoc.Node
	key  object.Key
	// faults refuse the object, and warnings do not.
	faults, warnings []*yamldoc.Error
}

func (r *review) at(field, format string, args ...any) *yamldoc.Error {
	return &yamldoc.Error{Line: yamldoc.LineOf(r.node, field), Field: field, Message: fmt.Sprintf(format, args...)}
}

// Refuse implements [object.Review].
func (r *review) Refuse(field, format string, args ...any) {
	r.faults = append(r.faults, r.at(field, format, args...))
}

// Warn implements [object.Review].
func (r *review) Warn(field, format string, args ...any) {
	r.warnings = append(r.warnings, r.at(field, format, args...))
}

// oneOf gives *value the spelling of the choice that it equals but for case.
// The first choice is the default.
func oneOf[S ~string](r *review, field string, value *S, choices ...string) {
	if *value == "" {
		*value = S(choices[0])
	} else if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, string(*value)) }); i >= 0 {
		*value = S(choices[i])
	} else {
		listed := slices.DeleteFunc(slices.Clone(choices), func(c string) bool { return c == "" })
		r.Refuse(field, "%.60q is not one of %s%s", *value, strings.Join(listed, ", "), nearmiss.Hint(string(*value), listed))
	}
}

func (r *review) port(field string, port int32) {
	if port < 1 || port > 65535 {
		r.Refuse(field, "%d is not a port from 1 to 65535", port)
	}
}

func indexed(field string, i int) string { return field + "[" + strconv.Itoa(i) + "]" }

func (p *parser) decode(d *document, n *yamldoc.Node, kind object.Kind) {
	r := &review{node: n, key: keyOf(n, kind)}
	data := r.pack(p.domain)
	if kind == object.ConfigMap && len(r.faults)+len(r.warnings) > 0 {
		// Most are for other programs. A route that needs this one will say that it is missing.
		if r.warnings = nil; len(r.faults) > 0 {
			return
		}
	}
	for _, w := range r.warnings {
		d.report(w.Line, true, "%s: %v", describe(r.key), w)
	}
	if len(r.faults) == 0 {
		origin := object.Origin{File: d.origin.File, Line: n.Line}
		d.objects = append(d.objects, placed{&packed{r.key, data}, origin})
		if p.outlines != nil && (kind == object.Route || object.TypeOf(kind) != nil) {
			outline := yamldoc.OutlineOf(n)
			p.mu.Lock()
			defer p.mu.Unlock()
			p.outlines[definition{r.key, origin}] = outline
		}
		return
	}
	var faults []string
	for _, fault := range r.faults[:min(len(r.faults), 10)] {
		faults = append(faults, fault.Error())
	}
	d.refuse(n, kind, r.faults[0].Line, "%s is refused: %s", describe(r.key), strings.Join(faults, "; "))
}

// pack decodes r's node, fills in and checks the rest, and returns the encoded form.
func (r *review) pack(domain string) []byte {
	out := object.New(r.key.Kind)
	n := without(r.node, "apiVersion", "kind", "status")
	for i := 0; i < len(n.Content); i += 2 {
		if n.Content[i].Value == "metadata" {
			// What a server keeps for itself would make every new dump a change.
			n.Content[i+1] = without(n.Content[i+1], "resourceVersion", "generation", "managedFields", "selfLink")
		}
	}
	unknown, err := yamldoc.Decode(n, "", out)
	r.warnings = unknown
	if err != nil {
		r.faults = append(r.faults, &yamldoc.Error{Line: yamldoc.Line(err), Message: err.Error()})
		return nil
	}
	r.metadata(out)
	switch o := out.(type) {
	case *routev1.Route:
		r.route(o, domain)
	case *corev1.Service:
		r.service(o)
	case *discoveryv1.EndpointSlice:
		r.endpointSlice(o)
	case *corev1.Endpoints: //nolint:staticcheck // The stock router still reads them.
		r.endpoints(o)
	case *corev1.Secret:
		r.secret(o)
	case *corev1.Namespace:
		r.namespace(o)
	default:
		if complete := object.TypeOf(r.key.Kind).Complete; complete != nil {
			complete(o, r)
		}
	}
	data, err := object.Encode(out)
	if err != nil {
		r.Refuse("", "%v", err)
	}
	return data
}

// without returns a copy of a mapping that lacks some keys. Aliases share the original.
func without(n *yamldoc.Node, keys ...string) *yamldoc.Node {
	if n.Kind != yaml.MappingNode {
		return n
	}
	out := *n
	out.Content = make([]*yamldoc.Node, 0, len(n.Content))
	for i := 0; i < len(n.Content); i += 2 {
		if !slices.Contains(keys, n.Content[i].Value) {
			out.Content = append(out.Content, n.Content[i], n.Content[i+1])
		}
	}
	return &out
}

func (r *review) metadata(o metav1.Object) {
	o.SetNamespace(r.key.Namespace)
	delete(o.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	const rule = "use lower-case letters, digits and '-'"
	switch name := r.key.Name; {
	case name == "":
		r.Refuse("metadata.name", "required")
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		r.Refuse("metadata.name", "not a valid name; %s, or '.', at most 253", rule)
	}
	if r.key.Namespace != "" && len(validation.IsDNS1123Label(r.key.Namespace)) > 0 {
		r.Refuse("metadata.namespace", "not a valid namespace; %s, at most 63", rule)
	}
}
