package app

import (
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/status"
)

// furtherAPIs returns those beside Routes and the operator's own. They keep
// state, so each compiler needs new ones.
func (c *Config) furtherAPIs() (apis []compile.API) {
	return apis
}

// furtherWriters returns what writes to the cluster for furtherAPIs.
func (r *Router) furtherWriters(*Config) (writers []status.Writer) {
	return writers
}
