package headers

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Config is edits to one side's headers, as people write them.
type Config struct {
	Set    map[string]string `json:"set,omitempty" doc:"Headers that replace any of the same name. A value may have variables, such as $remote_addr; $$ is a dollar sign."`
	Delete filter.Words      `json:"delete,omitempty" doc:"Headers that are removed."`
}

// RequestConfig is a [Config] for requests.
type RequestConfig Config

// ResponseConfig is a [Config] for responses.
type ResponseConfig Config

// Build implements [filter.Config].
func (c *RequestConfig) Build(*filter.Site) (table.Filter, error) {
	edits, err := (*Config)(c).edits(true)
	return &OnRequest{edits}, err
}

// Build implements [filter.Config].
func (c *ResponseConfig) Build(*filter.Site) (table.Filter, error) {
	edits, err := (*Config)(c).edits(false)
	return &OnResponse{edits}, err
}

const maxEdits = 64

func (c *Config) edits(mayNameHost bool) (Edits, error) {
	e := Edits{At: filter.Edit}
	if len(c.Delete)+len(c.Set) > maxEdits {
		return e, fmt.Errorf("there may be %d edits", maxEdits)
	}
	names, err := filter.HeaderNames(c.Delete)
	if err != nil {
		return e, fmt.Errorf("delete: %w", err)
	}
	for _, name := range names {
		e.Actions = append(e.Actions, Action{Name: name, Delete: true})
	}
	var host []Action
	for _, given := range slices.Sorted(maps.Keys(c.Set)) {
		action := Action{Name: message.Lower(given), Value: []ValuePart{{Fetch: FetchTemplate, Text: c.Set[given]}}}
		if err := filter.CheckTemplate(c.Set[given]); err != nil {
			return e, fmt.Errorf("set: %.60q: %w", given, err)
		}
		if _, err := filter.HeaderName(given); err == nil {
			e.Actions = append(e.Actions, action)
		} else if host = append(host, action); action.Name != "host" || !mayNameHost {
			return e, fmt.Errorf("set: %w", err)
		}
	}
	e.Actions = append(e.Actions, host...) // last, so that $host is the client's in the others
	return e, nil
}
