package settings

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// What a config file calls itself.
const (
	fileVersion = "zonerouter.io/v1"
	fileKind    = "RouterConfig"
)

// file is what --config gave.
type file struct {
	// path is empty unless it was a RouterConfig.
	path    string
	entries map[string]entry // by row name
	direct  routespec.Spec
}

func readFile(path string, rows []row) (file, error) {
	if path == "" {
		return file{}, nil
	}
	root, err := readRoot(path)
	if err != nil {
		return file{}, yamldoc.InFile(path, err)
	}
	// To the stock router, --config is a kubeconfig, which need not state its kind.
	if kind := yamldoc.Text(root, "kind"); kind == "Config" || kind == "" && yamldoc.Get(root, "clusters") != nil {
		return file{entries: map[string]entry{"kubeconfig": {items: []string{path}, origin: "--config"}}}, nil
	}
	f := file{path: path, entries: map[string]entry{}}
	if err := f.read(root, rows); err != nil {
		return file{}, yamldoc.InFile(path, err)
	}
	f.direct, err = routespec.FromFile(root, path)
	return f, err
}

func readRoot(path string) (*yamldoc.Node, error) {
	docs, err := yamldoc.ReadFile(path)
	switch {
	case err != nil:
		return nil, err
	case len(docs) == 0:
		return nil, errors.New("the file is empty; --write-config writes one to start from")
	case len(docs) > 1:
		return nil, &yamldoc.Error{Line: docs[1].Line, Message: "a config file holds one document; Routes and Services go in --manifests"}
	}
	return docs[0].Parse()
}

func (f *file) read(root *yamldoc.Node, rows []row) error {
	fault := func(key, format string, args ...any) error {
		return &yamldoc.Error{Line: yamldoc.LineOf(root, key), Field: key, Message: fmt.Sprintf(format, args...)}
	}
	switch kind := yamldoc.Text(root, "kind"); kind {
	case fileKind:
	case "":
		return fault("kind", "is missing; start the file with kind: %s", fileKind)
	default:
		return fault("kind", "is %.40q; expected %s or a kubeconfig. Routes and Services go in --manifests", kind, fileKind)
	}
	if version := yamldoc.Text(root, "apiVersion"); version != "" && version != fileVersion {
		return fault("apiVersion", "is %.40q; expected %s", version, fileVersion)
	}

	keys := slices.Concat([]string{"apiVersion", "kind"}, routespec.Keys)
	others := len(keys)
	for _, r := range rows {
		keys = append(keys, r.key())
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(root.Content, 2) {
		key, line := pair[0].Value, pair[0].Line
		i := slices.Index(keys, key)
		switch {
		case i < 0:
			return &yamldoc.Error{Line: line, Message: fmt.Sprintf("unknown setting %.60q%s", key, hintAtKey(key, keys, rows))}
		case seen[key] > 0:
			return &yamldoc.Error{Line: line, Field: key, Message: fmt.Sprintf("is already set on line %d", seen[key])}
		case i >= others:
			r := rows[i-others]
			e, err := f.entry(r, pair[1])
			if err != nil {
				return err
			}
			e.origin = fmt.Sprintf("%s:%d: %s", f.path, line, key)
			f.entries[r.name] = e
		}
		seen[key] = line
	}
	return nil
}

// hintAtKey also recognises a setting that is called by its variable.
func hintAtKey(key string, keys []string, rows []row) string {
	for _, r := range rows {
		if r.variables == key {
			key = r.key()
		}
	}
	return nearmiss.Hint(key, keys)
}

func (f *file) entry(r row, node *yamldoc.Node) (e entry, err error) {
	dir := filepath.Dir(f.path)
	switch {
	case yamldoc.IsNull(node):
	case r.kind.isSecret && node.Kind == yaml.MappingNode:
		var reference secret.Value
		_, err = yamldoc.Decode(node, r.key(), &reference)
		e.reference = reference.In(dir)
	case r.kind.shape == listShape && node.Kind != yaml.ScalarNode:
		_, err = yamldoc.Decode(node, r.key(), &e.items)
	case r.kind.shape == booleanShape:
		var value bool
		_, err = yamldoc.Decode(node, r.key(), &value)
		e.items = []string{fmt.Sprint(value)}
	default:
		var text string
		_, err = yamldoc.Decode(node, r.key(), &text)
		if text == "false" && slices.Contains(r.kind.choices, "off") { // What a YAML 1.1 tool makes of off.
			text = "off"
		}
		e.items = r.kind.items(text)
	}
	for i, item := range e.items {
		if r.kind.isPath && isRelative(item) {
			e.items[i] = filepath.Join(dir, item)
		}
	}
	return e, err
}

// isRelative is false for "-", which stands for standard output.
func isRelative(path string) bool { return path != "" && path != "-" && !filepath.IsAbs(path) }
