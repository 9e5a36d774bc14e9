package install

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/zonerouter/zonerouter/deploy"
)

// baseName is the router's name in deploy/, and starts the names of its objects.
const baseName = "zonerouter"

type object = unstructured.Unstructured

type objects []*object

// must is for what only a fault in deploy/ could make fail.
func must[T any](value T, err error) T {
	utilruntime.Must(err)
	return value
}

// read returns the objects of a file in deploy/, with name in place of baseName.
func read(file, name string) (all objects) {
	const product = "app.kubernetes.io/name: " + baseName
	rename := strings.NewReplacer(product, product, ": "+baseName, ": "+name, "["+baseName+"]", "["+name+"]")
	for document := range strings.SplitSeq(rename.Replace(string(must(deploy.Kustomize.ReadFile(file)))), "\n---\n") {
		all = append(all, parse([]byte(document)))
	}
	return all
}

func parse(document []byte) *object {
	var o object
	utilruntime.Must(kubejson.Unmarshal(must(yaml.YAMLToJSON(document)), &o.Object))
	return &o
}

// add takes in the resources of a kustomization, and applies its patches.
// Kustomize's own library would add its loaders, plugins and OpenAPI schemas to
// every running router; a test holds the result to that of kubectl kustomize.
func (all *objects) add(folder, name string) {
	k := read(path.Join(folder, "kustomization.yaml"), name)[0]
	for _, file := range get[[]string](k, "resources") {
		*all = append(*all, read(path.Join(folder, file), name)...)
	}
	for _, o := range *all {
		for _, p := range get[[]patch](k, "patches") {
			if slices.Contains(strings.Split(p.Target.Kind, "|"), o.GetKind()) && cmp.Or(p.Target.Name, o.GetName()) == o.GetName() {
				p.apply(o)
			}
		}
		if namespace := get[string](k, "namespace"); namespace != "" && o.GetNamespace() != "" {
			o.SetNamespace(namespace)
		}
	}
}

// patch is a JSON patch (RFC 6902) or a merge patch (RFC 7386). Kustomize reads
// the second as a strategic merge, so deploy/ uses the first to change the lists
// that the two treat differently: containers, volumes and the like.
type patch struct {
	Target struct{ Kind, Name string }
	Patch  string
}

func (p patch) apply(o *object) {
	text, changes := must(json.Marshal(o.Object)), must(yaml.YAMLToJSON([]byte(p.Patch)))
	if changes[0] == '[' {
		*o = *parse(must(must(jsonpatch.DecodePatch(changes)).Apply(text)))
		return
	}
	kind, name := o.GetKind(), o.GetName()
	*o = *parse(must(jsonpatch.MergePatch(text, changes)))
	o.SetKind(kind)
	o.SetName(name)
}

func (all objects) find(kind, name string) *object {
	return all[slices.IndexFunc(all, func(o *object) bool { return o.GetKind() == kind && o.GetName() == name })]
}

// get returns a copy of a field, or zero if it is missing.
func get[T any](o *object, fields ...string) (value T) {
	field, _, _ := unstructured.NestedFieldNoCopy(o.Object, fields...)
	utilruntime.Must(json.Unmarshal(must(json.Marshal(field)), &value))
	return value
}

func set[T any](o *object, value T, fields ...string) {
	var field any
	utilruntime.Must(kubejson.Unmarshal(must(json.Marshal(value)), &field))
	utilruntime.Must(unstructured.SetNestedField(o.Object, field, fields...))
}

// encode writes each object after those that it needs.
func (all objects) encode() []byte {
	rank := map[string]int{"Namespace": -2, "CustomResourceDefinition": -1, "DaemonSet": 1, "Deployment": 1}
	slices.SortStableFunc(all, func(a, b *object) int { return cmp.Compare(rank[a.GetKind()], rank[b.GetKind()]) })
	var documents [][]byte
	for _, o := range all {
		// Version 2 is the one that Kubernetes reads with, so both take "on" for true.
		documents = append(documents, must(yamlv2.Marshal(o.Object)))
	}
	return bytes.Join(documents, []byte("---\n"))
}
