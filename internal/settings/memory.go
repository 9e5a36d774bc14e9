package settings

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/grammar"
)

// Memory concerns the memory budget, and what one namespace may use.
type Memory struct {
	// Limit is in bytes. Zero follows the container or the machine.
	Limit                                   int64
	NamespaceConnections, NamespaceRequests budget.Caps
}

func (s *Settings) memoryRows() []row {
	m := &s.Memory
	return []row{
		{"memory-limit", "ZONEROUTER_MEMORY_LIMIT", "auto", parsed(&m.Limit, "SIZE", parseMemoryLimit),
			"Memory to keep within, such as 512Mi. With auto it is the cgroup's limit or GOMEMLIMIT, or else half of the machine."},
		{"namespace-connection-limit", "ZONEROUTER_NAMESPACE_CONNECTION_LIMIT", "", caps(&m.NamespaceConnections),
			"Client connections that one namespace may have, such as 1000,shop=5000; more get 503. 0 is no limit."},
		{"namespace-request-limit", "ZONEROUTER_NAMESPACE_REQUEST_LIMIT", "", caps(&m.NamespaceRequests),
			"Requests and tunnels that one namespace may have in flight, in the same form."},
	}
}

func parseMemoryLimit(text string) (int64, error) {
	const least, most = 64 << 20, 1 << 50
	if text == "auto" {
		return 0, nil
	}
	text = strings.TrimSuffix(text, "B") // as GOMEMLIMIT spells it
	size, err := resource.ParseQuantity(text)
	if err != nil || size.CmpInt64(least) < 0 || size.CmpInt64(most) > 0 {
		return 0, errors.New("expected a size of at least 64Mi, such as 512Mi or 2Gi, or auto")
	}
	return size.Value(), nil
}

// caps reads a list of a number for all namespaces, and exceptions.
func caps(field *budget.Caps) kind {
	return kind{shape: listShape, placeholder: "[NAMESPACE=]N,...", set: func(text string) error {
		namespace, count, named := strings.Cut(text, "=")
		if !named {
			count = text
		}
		n, err := grammar.Between(0, 1<<30)(count)
		switch {
		case err != nil:
			return fmt.Errorf("%w, alone or after a namespace and =", err)
		case !named:
			field.Default = n
		case validation.IsDNS1123Label(namespace) != nil:
			return fmt.Errorf("%q cannot be the name of a namespace", namespace)
		case field.ByNamespace == nil:
			field.ByNamespace = map[string]int{namespace: n}
		default:
			field.ByNamespace[namespace] = n
		}
		return nil
	}}
}
