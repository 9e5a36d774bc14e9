package files

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// Other is an object of a kind that the router itself does not read.
type Other struct {
	Origin object.Origin
	Node   *yamldoc.Node
}

// parser turns documents into objects.
type parser struct {
	domain string
	// workers is more than 1 only while nothing is served.
	workers int

	// The rest is used only when the files are read once.
	otherKinds []string
	mu         sync.Mutex
	others     []Other
	outlines   map[definition]yamldoc.Outline
}

// document is what one document held, at the place where it was parsed.
type document struct {
	origin  object.Origin
	objects []placed
	others  []Other
	// refused names the objects that are there but invalid.
	refused  []object.Key
	problems []object.Problem
	// unparsed means that nothing is known of what it was meant to hold, and
	// unrendered that the same goes for the whole file.
	unparsed, unrendered bool
}

func problemAt(path string, err error) object.Problem {
	return object.Problem{Origin: object.Origin{File: path, Line: yamldoc.Line(err)}, Message: err.Error()}
}

// parseFile returns the file that docs make up. old is its previous version, or nil.
func (p *parser) parseFile(path string, docs []yamldoc.Document, old *file) *file {
	f := &file{whole: true, objects: make([]placed, 0, len(docs)), docs: make(map[uint64]span, len(docs))}
	hashes, known := make([]uint64, len(docs)), cmp.Or(old, &file{})
	var changed []yamldoc.Document
	for i, doc := range docs {
		hashes[i] = xxhash.Sum64(doc.Text)
		if _, ok := known.docs[hashes[i]]; !ok {
			changed = append(changed, doc)
		}
	}
	parsed := p.parseAll(path, changed)
	var refused []object.Key
	for i, doc := range docs {
		d := new(document)
		if s, ok := known.docs[hashes[i]]; ok {
			d.origin.Line, d.objects = int(s.line), old.objects[s.first:s.end]
		} else if d, parsed = parsed[0], parsed[1:]; d.unrendered {
			return old.broken(d.problems[:1])
		}
		// A message may mention lines, which may have moved by the next time.
		if len(d.problems) == 0 {
			f.docs[hashes[i]] = span{int32(doc.Line), int32(len(f.objects)), int32(len(f.objects) + len(d.objects))}
		}
		f.whole = f.whole && !d.unparsed
		f.problems, refused, p.others = append(f.problems, d.problems...), append(refused, d.refused...), append(p.others, d.others...)
		for _, o := range d.objects {
			o.origin.Line += doc.Line - d.origin.Line
			f.objects = append(f.objects, o)
		}
	}
	if old == nil {
		return f
	}
	if !f.whole && old.whole && len(old.objects) > 0 {
		return old.broken(f.problems)
	}
	// An API server that refuses an edit keeps the version that it has.
	if len(refused) > 0 {
		keep := map[object.Key]bool{}
		for _, key := range refused {
			keep[key] = true
		}
		for _, o := range f.objects {
			delete(keep, o.key)
		}
		kept := map[object.Key]bool{}
		for _, o := range old.objects {
			if keep[o.key] {
				f.objects, kept[o.key] = append(f.objects, o), true
			}
		}
		for i := range f.problems {
			if p := &f.problems[i]; kept[p.Key] {
				p.Kept, p.Message = true, p.Message+"; the last good version is serving"
			}
		}
	}
	return f
}

// templateAction finds {{ where a key or a value should start.
var templateAction = regexp.MustCompile(`(?m)^[ \t-]*([\w./-]+: +[^\s#]*)?\{\{`)

const unrenderedMessage = "this is an unrendered Helm template, or the like; render it first, as with `helm template`"

// minShare is the fewest documents that are worth a goroutine.
const minShare = 32

func (p *parser) parseAll(path string, docs []yamldoc.Document) []*document {
	parsed, share := make([]*document, len(docs)), max(minShare, len(docs)/p.workers+1)
	var workers sync.WaitGroup
	for first := 0; first < len(docs); first += share {
		workers.Go(func() {
			yamldoc.ParseEach(docs[first:min(first+share, len(docs))], func(i int, root *yamldoc.Node, err error) {
				parsed[first+i] = p.parseDocument(path, docs[first+i], root, err)
			})
		})
	}
	workers.Wait()
	return parsed
}

func (p *parser) parseDocument(path string, doc yamldoc.Document, root *yamldoc.Node, err error) *document {
	d := &document{origin: object.Origin{File: path, Line: doc.Line}}
	if err != nil {
		d.unparsed = true
		problem := problemAt(path, err)
		if templateAction.Match(doc.Text) {
			d.unrendered = true
			problem.Message = fmt.Sprintf("%s (%v)", unrenderedMessage, err)
		}
		d.problems = append(d.problems, problem)
		return d
	}
	p.parseObject(d, root, "", "")
	// Some templates happen to be valid YAML.
	if len(d.problems) > 0 && templateAction.Match(doc.Text) {
		lines := bytes.Split(doc.Text, []byte("\n"))
		for _, problem := range d.problems {
			if i := problem.Origin.Line - doc.Line; !problem.Warning && i >= 0 && i < len(lines) && templateAction.Match(lines[i]) {
				problem.Message = unrenderedMessage
				return &document{unrendered: true, problems: []object.Problem{problem}}
			}
		}
	}
	return d
}

func (d *document) report(line int, warning bool, format string, args ...any) {
	d.problems = append(d.problems, object.Problem{
		Origin: object.Origin{File: d.origin.File, Line: line}, Warning: warning, Message: fmt.Sprintf(format, args...),
	})
}

// refuse reports an object that is there but invalid.
func (d *document) refuse(n *yamldoc.Node, kind object.Kind, line int, format string, args ...any) {
	d.report(line, false, format, args...)
	p := &d.problems[len(d.problems)-1]
	p.Key, p.Host = keyOf(n, kind), strings.ToLower(yamldoc.Text(n, "spec", "host"))
	d.refused = append(d.refused, p.Key)
}

// apiVersions lists the versions that are read of each kind, the current one first.
var apiVersions = sync.OnceValue(func() map[object.Kind][]string {
	all := maps.Clone(coreVersions)
	for t := range object.Types() {
		all[t.Kind] = t.APIVersions()
	}
	return all
})

var coreVersions = map[object.Kind][]string{
	object.Route:         {"route.openshift.io/v1", "v1"},
	object.Service:       {"v1"},
	object.EndpointSlice: {"discovery.k8s.io/v1"},
	object.Endpoints:     {"v1"},
	object.Secret:        {"v1"},
	object.Namespace:     {"v1"},
}

// parseObject adds what n holds to d. The items of a RouteList and the like
// have no kind and version of their own, so the list's are passed down.
func (p *parser) parseObject(d *document, n *yamldoc.Node, kind, version string) {
	kind, version = cmp.Or(yamldoc.Text(n, "kind"), kind), cmp.Or(yamldoc.Text(n, "apiVersion"), version)
	items := yamldoc.Get(n, "items")
	itemKind, isList := strings.CutSuffix(kind, "List")
	accepted := apiVersions()[object.Kind(kind)]
	switch {
	case yamldoc.IsNull(n):
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			p.parseObject(d, item, kind, version)
		}
	case n.Kind != yaml.MappingNode:
		d.unparsed = true
		d.report(n.Line, false, "expected an object with apiVersion and kind, found text")
	case kind == "" && version == "" && yamldoc.Get(n, "metadata") == nil:
		d.report(n.Line, true, "skipped: with no apiVersion and kind, this is not a Kubernetes object")
	case kind == "":
		d.unparsed = true
		d.report(n.Line, false, "kind: required")
	case yamldoc.Repeated(n) != nil:
		d.unparsed = true
		repeat := yamldoc.Repeated(n)
		d.report(repeat.Line, false, "%v; is a line of --- missing between two objects?", repeat)
	case isList && items != nil:
		if itemKind == "" {
			version = ""
		}
		p.parseObject(d, items, itemKind, version)
	case kind == "Template" && (version == "v1" || version == "template.openshift.io/v1"):
		d.report(n.Line, false, "this is an OpenShift Template; process it first, as with `oc process --local -o yaml -f`")
	case slices.Contains(accepted, version):
		p.decode(d, n, object.Kind(kind))
	case slices.Contains(p.otherKinds, kind):
		d.others = append(d.others, Other{object.Origin{File: d.origin.File, Line: n.Line}, n})
	case accepted != nil:
		// Other groups have kinds of these names, as Knative has.
		group, _, _ := strings.Cut(accepted[0], "/")
		if _, near := nearmiss.Closest(version, accepted); near || !strings.Contains(version, "/") || strings.HasPrefix(version, group) || version == "extensions/v1beta1" {
			d.refuse(n, object.Kind(kind), yamldoc.LineOf(n, "apiVersion"), "apiVersion: a %s needs %s, not %.60q", kind, accepted[0], version)
		}
	default:
		d.checkStranger(n, kind, version)
	}
}

var kindName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// checkStranger reports a kind that is unlikely to be somebody else's.
func (d *document) checkStranger(n *yamldoc.Node, kind, version string) {
	line := yamldoc.LineOf(n, "kind")
	for _, known := range slices.Sorted(maps.Keys(apiVersions())) {
		if hint := nearmiss.Hint(kind, []string{string(known)}); hint != "" && slices.Contains(apiVersions()[known], version) {
			d.refuse(n, known, line, "kind: %s has no %q%s", version, kind, hint)
			return
		}
	}
	if !kindName.MatchString(kind) {
		d.unparsed = true
		d.report(line, false, "kind: %+.60q is not a name of ASCII letters and digits", kind)
	}
}
