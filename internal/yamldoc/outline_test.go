package yamldoc

import (
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestOutlineFindsTheLinesOfItsNode(t *testing.T) {
	var document Node
	err := yaml.Unmarshal([]byte(`metadata:
  annotations:
    a.b/c: x
spec:
  ports:
  - name: a
  -
    name: b
`), &document)
	if err != nil {
		t.Fatal(err)
	}
	n := document.Content[0]
	for field, want := range map[string]int{
		"": 1, "status": 1, "metadata.annotations[a.b/c]": 3, "spec.tls.key": 4, "spec.ports[1].name": 8, "spec.ports[2]": 5,
	} {
		if outlined, direct := OutlineOf(n).LineOf(field), LineOf(n, field); outlined != want || direct != want {
			t.Errorf("%q is on line %d by the outline and %d by the node, want %d", field, outlined, direct, want)
		}
	}
}
