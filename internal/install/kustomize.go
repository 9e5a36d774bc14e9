package install

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/deploy"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// baseName is the router's name in deploy/, and starts the names of its objects.
const baseName = "zonerouter"

// kustomization is the part of that format which deploy/ uses. Kustomize's own
// library would add its OpenAPI machinery to every running router; instead, a
// test holds this code to the output of kubectl kustomize.
type kustomization struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Namespace  string   `json:"namespace"`
	Resources  []string `json:"resources"`
	Patches    []patch  `json:"patches"`
}

type patch struct {
	Target struct {
		// Kind holds alternatives between bars.
		Kind string `json:"kind"`
		Name string `json:"name"`
	} `json:"target"`
	Options struct {
		AllowKindChange bool `json:"allowKindChange"`
	} `json:"options"`
	Patch string `json:"patch"`
}

type objects []node

// kustomize returns the base with the components laid over it.
func kustomize(components []string) (objects, error) {
	var all objects
	folders := []string{"base"}
	for _, name := range components {
		folders = append(folders, "components/"+name)
	}
	for _, folder := range folders {
		if err := all.lay(folder); err != nil {
			return nil, fmt.Errorf("deploy/%s: %w", folder, err)
		}
	}
	return all, nil
}

func (all *objects) lay(folder string) error {
	found, err := readEmbedded(path.Join(folder, "kustomization.yaml"))
	if err != nil {
		return err
	}
	var k kustomization
	if unknown, err := yamldoc.Decode(found[0].Node, "", &k); err != nil {
		return err
	} else if len(unknown) > 0 {
		return unknown[0]
	}
	for _, name := range k.Resources {
		if found, err = readEmbedded(path.Join(folder, name)); err != nil {
			return err
		}
		*all = append(*all, found...)
	}
	for _, p := range k.Patches {
		if err := all.patch(p); err != nil {
			return err
		}
	}
	for _, object := range *all {
		if k.Namespace != "" && object.text("metadata", "namespace") != "" {
			set(object.at("metadata", "namespace"), k.Namespace)
		}
	}
	return nil
}

func (all objects) patch(p patch) error {
	parsed, err := parse([]byte(p.Patch))
	if err != nil {
		return err
	}
	changes := parsed[0]
	changes.at("metadata").remove("name")
	if !p.Options.AllowKindChange {
		changes.remove("kind")
	}
	for _, object := range all {
		if slices.Contains(strings.Split(p.Target.Kind, "|"), object.text("kind")) && (p.Target.Name == "" || p.Target.Name == object.text("metadata", "name")) {
			object.merge(changes)
		}
	}
	return nil
}

func readEmbedded(name string) (objects, error) {
	text, err := fs.ReadFile(deploy.Kustomize, name)
	if err != nil {
		return nil, err
	}
	return parse(text)
}

func parse(text []byte) (all objects, err error) {
	documents, err := yamldoc.Split("", text)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		root, err := document.Parse()
		if err != nil {
			return nil, err
		}
		all = append(all, node{root})
	}
	return all, nil
}

func (all objects) find(kind, name string) node {
	return all[slices.IndexFunc(all, func(n node) bool { return n.text("kind") == kind && n.text("metadata", "name") == name })]
}

// walk visits every node, with the one before it, which for a value is its key.
func (all objects) walk(visit func(before string, n node)) {
	before := ""
	for _, n := range all {
		visit(before, n)
		objects(n.items()).walk(visit)
		before = n.Value
	}
}

// rename changes the name of every object, and every reference to one.
func (all objects) rename(name string) {
	all.walk(func(key string, n node) {
		if rest, ok := strings.CutPrefix(n.Value, baseName); ok && (rest == "" || rest[0] == '-') && key != "app.kubernetes.io/name" {
			n.Value = name + rest
		}
	})
}

// encode writes each object after those that it needs. Comments are left out,
// as they speak of the defaults.
func (all objects) encode() ([]byte, error) {
	rank := map[string]int{"Namespace": -2, "CustomResourceDefinition": -1, "DaemonSet": 1, "Deployment": 1}
	slices.SortStableFunc(all, func(a, b node) int { return cmp.Compare(rank[a.text("kind")], rank[b.text("kind")]) })
	all.walk(func(_ string, n node) { n.HeadComment, n.LineComment, n.FootComment = "", "", "" })

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, object := range all {
		if err := encoder.Encode(object.Node); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return out.Bytes(), err
}
