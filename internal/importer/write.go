package importer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// write returns the RouterConfig.
func (im *importer) write() ([]byte, error) {
	text, err := json.Marshal(struct {
		Certificates []routespec.Certificate `json:"certificates,omitempty"`
		Listeners    []routespec.Listener    `json:"listeners,omitempty"`
		Routes       []routespec.Route       `json:"routes,omitempty"`
	}{im.spec.Certificates, im.spec.Listeners, im.spec.Routes})
	if err != nil {
		return nil, err
	}
	docs, err := yamldoc.Split(".json", text)
	if err != nil {
		return nil, err
	}
	root, err := docs[0].Parse()
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(root.Content, 2) {
		for _, entry := range pair[1].Content {
			restyle(entry)
			entry.Style = 0
			if number := im.closedBy[yamldoc.Text(entry, "name")]; number != 0 && pair[0].Value != "certificates" {
				entry.HeadComment = fmt.Sprintf("CLOSED: line %d could not be carried over. Put a guard in its place, and then lift allow or deny.", number)
			}
			if login := yamldoc.Get(entry, "basicAuth"); login != nil {
				users := yamldoc.Get(login, "users")
				login.Style, *users = 0, yaml.Node{Kind: yaml.ScalarNode, Style: yaml.LiteralStyle, Value: im.users[yamldoc.Text(users, "env")]}
			}
		}
		pair[0].Style, pair[1].Style = 0, 0
	}

	var head []*yaml.Node
	add := func(key, value string) {
		head = append(head, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Value: value})
	}
	add("apiVersion", "zonerouter.io/v1")
	add("kind", "RouterConfig")
	for _, key := range slices.Sorted(maps.Keys(im.settings)) {
		add(key, im.settings[key])
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&yaml.Node{Kind: yaml.MappingNode, Content: append(head, root.Content...)}); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return out.Bytes(), err
}

// lineWidth is about the most that is written on one line.
const lineWidth = 64

// restyle puts short lists and mappings on one line, and returns about how wide that is.
func restyle(n *yaml.Node) (width int) {
	width = len(n.Value) + 2
	for _, child := range n.Content {
		width += restyle(child)
	}
	switch n.Style = 0; {
	case n.Kind != yaml.ScalarNode && width <= lineWidth:
		n.Style = yaml.FlowStyle
	case yamldoc.IsOldBoolean(n.Value):
		n.Style = yaml.DoubleQuotedStyle
	}
	return width
}
