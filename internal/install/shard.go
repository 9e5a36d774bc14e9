package install

import (
	"cmp"
	"maps"
	"slices"

	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// Shard is what an audit needs to know of an IngressController.
type Shard struct {
	Name, Domain string
	HostNetwork  bool
	// Env holds the variables that bear on its Routes, in the form of os.Environ.
	Env []string
}

// ReadShard reads the one IngressController among the documents.
func ReadShard(documents []yamldoc.Document) (Shard, error) {
	ic, _, err := readController(documents)
	if err != nil {
		return Shard{}, err
	}
	ic.Spec.ErrorPages.Name = "" // They are files in the pod.
	c := &conversion{ic: &ic, spec: &ic.Spec}
	s := Shard{Name: ic.Metadata.Name, Domain: cmp.Or(ic.Status.Domain, ic.Spec.Domain), HostNetwork: ic.Spec.Publishing.Type == "HostNetwork"}
	c.Env = map[string]string{"ROUTER_SERVICE_NAME": s.Name, domainVariable: s.Domain}
	c.admission()
	c.http()
	c.tuning()
	c.tls()
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		s.Env = append(s.Env, name+"="+c.Env[name])
	}
	return s, c.err
}
