package install

import (
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// node is a place in an object. Like Kubernetes' own patches, it treats a list
// as keyed by its items' names.
type node struct{ *yaml.Node }

var bare = regexp.MustCompile(`^[A-Za-z/][\w./:@-]*$`)

// scalar quotes all but a simple word that Kubernetes, which takes "on" for
// true, reads back as it is.
func scalar(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Style: yaml.DoubleQuotedStyle}
	if bare.MatchString(text) {
		if read, err := kubeyaml.YAMLToJSON([]byte(text)); err == nil && read[0] == '"' {
			n.Style = 0
		}
	}
	return n
}

func (n node) text(keys ...string) string { return yamldoc.Text(n.Node, keys...) }

func (n node) items() (items []node) {
	for _, item := range n.Content {
		items = append(items, node{item})
	}
	return items
}

func (n node) keys() (keys []string) {
	for pair := range slices.Chunk(n.Content, 2) {
		keys = append(keys, pair[0].Value)
	}
	return keys
}

// span returns the part of Content that a key takes up, its value last. It is
// empty if the key is missing.
func (n node) span(key string) (start, end int) {
	if n.Kind == yaml.SequenceNode {
		if i := slices.IndexFunc(n.items(), func(item node) bool { return item.text("name") == key }); i >= 0 {
			return i, i + 1
		}
	} else if i := slices.Index(n.keys(), key); i >= 0 {
		return 2 * i, 2*i + 2
	}
	return 0, 0
}

// at follows keys, and makes an empty mapping of each that is missing.
func (n node) at(keys ...string) node {
	for _, key := range keys {
		switch _, end := n.span(key); {
		case end > 0:
			n = node{n.Content[end-1]}
		case n.Kind == yaml.SequenceNode:
			n = n.push()
			n.Content = []*yaml.Node{scalar("name"), scalar(key)}
		default:
			n.Content = append(n.Content, scalar(key))
			n = n.push()
		}
	}
	return n
}

// list is at for a key that holds a list.
func (n node) list(key string) node {
	n = n.at(key)
	n.Kind = yaml.SequenceNode
	return n
}

// push appends an empty mapping, and returns it.
func (n node) push() node {
	added := &yaml.Node{Kind: yaml.MappingNode}
	n.Content = append(n.Content, added)
	return node{added}
}

func (n node) remove(key string) {
	start, end := n.span(key)
	n.Content = slices.Delete(n.Content, start, end)
}

func (n node) clone() node {
	copied := *n.Node
	copied.Content = nil
	for _, item := range n.items() {
		copied.Content = append(copied.Content, item.clone().Node)
	}
	return node{&copied}
}

// set replaces n.
func set[T any](n node, value T) {
	if text, ok := any(value).(string); ok {
		*n.Node = *scalar(text)
		return
	}
	var document yaml.Node
	text, err := kubeyaml.Marshal(value)
	if err == nil {
		err = yaml.Unmarshal(text, &document)
	}
	if err != nil {
		panic(err) // Only numbers and Kubernetes types get here.
	}
	*n.Node = *document.Content[0]
}

// merge applies a strategic merge patch, as far as deploy/ uses them: a null
// deletes, lists of named items merge unless they start with "$patch: replace",
// and all else is replaced.
func (n node) merge(patch node) {
	switch {
	case patch.Kind == yaml.MappingNode:
		for i, key := range patch.keys() {
			if value := (node{patch.Content[2*i+1]}); yamldoc.IsNull(value.Node) {
				n.remove(key)
			} else {
				n.at(key).merge(value)
			}
		}
	case n.Kind == yaml.SequenceNode && len(patch.Content) > 0 && patch.items()[0].text("name") != "":
		for _, item := range patch.items() {
			n.at(item.text("name")).merge(item)
		}
	default:
		*n.Node = *patch.clone().Node
		n.Content = slices.DeleteFunc(n.Content, func(item *yaml.Node) bool { return yamldoc.Text(item, "$patch") != "" })
	}
}
