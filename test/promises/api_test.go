package promises

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

const module = "github.com/zonerouter/zonerouter/"

func TestGoAPI(t *testing.T) {
	var public []string
	for path := range strings.FieldsSeq(string(goTool(t, "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./..."))) {
		if !strings.Contains(path, "/internal/") && path != module+"bench" { // The harness promises its flags only.
			public = append(public, path)
		}
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(strings.TrimSpace(string(goTool(t, "list", "-export", "-f", "{{.Export}}", path))))
	})
	all := facts{}
	for _, path := range public {
		pkg, err := compiled.Import(path)
		testkit.Must(t, err)
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				api{all, pkg}.declare(object)
			}
		}
	}
	for _, fact := range all.sorted() {
		if strings.Contains(fact, "/internal/") {
			t.Errorf("an internal type is exported: %s", fact)
		}
	}
	all.keep(t, "api.txt")
}

// api writes down the declarations of one package.
type api struct {
	facts facts
	pkg   *types.Package
}

func (a api) add(format string, args ...any) {
	a.facts.add(strings.TrimPrefix(a.pkg.Path(), module)+": "+format, args...)
}

func (a api) declare(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		a.add("const %s %s = %s", object.Name(), a.spell(object.Type()), object.Val())
	case *types.TypeName:
		a.declareType(object)
	default:
		a.add("%s %s", object.Name(), a.spell(object.Type()))
	}
}

func (a api) declareType(name *types.TypeName) {
	named, ok := name.Type().(*types.Named)
	if !ok {
		a.add("type %s = %s", name.Name(), a.spell(types.Unalias(name.Type())))
		return
	}
	if fields, ok := named.Underlying().(*types.Struct); ok {
		a.add("type %s struct", a.spell(named))
		for field := range fields.Fields() {
			if field.Exported() || field.Embedded() {
				a.add("%s.%s %s", name.Name(), field.Name(), a.spell(field.Type()))
			}
		}
	} else { // An interface is one fact, since a further method breaks its implementations.
		a.add("type %s %s", a.spell(named), a.spell(named.Underlying()))
	}
	for method := range named.Methods() {
		if method.Exported() {
			a.add("(%s).%s %s", a.spell(method.Signature().Recv().Type()), method.Name(), a.spell(method.Type()))
		}
	}
}

// spell writes a type. A function's parameters lose their names, which may change.
func (a api) spell(t types.Type) string {
	signature, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, types.RelativeTo(a.pkg))
	}
	var generic string
	for p := range signature.TypeParams().TypeParams() {
		generic += "[" + p.String() + " " + a.spell(p.Constraint()) + "]"
	}
	list := func(tuple *types.Tuple, variadic bool) string {
		var items []string
		for v := range tuple.Variables() {
			items = append(items, a.spell(v.Type()))
		}
		if variadic {
			items[len(items)-1] += "..."
		}
		return "(" + strings.Join(items, ", ") + ")"
	}
	return "func" + generic + list(signature.Params(), signature.Variadic()) + strings.TrimSuffix(" "+list(signature.Results(), false), " ()")
}
