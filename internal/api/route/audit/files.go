package audit

import (
	"cmp"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/source/files"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// ReadFiles adds the objects of manifests, NetworkPolicies included.
func (in *Input) ReadFiles(config files.Config) error {
	contents, err := files.Read(config, "NetworkPolicy")
	if err != nil {
		return err
	}
	in.files, in.Problems = contents, append(in.Problems, contents.Problems...)
	for _, other := range contents.Others {
		// Calico has a kind of this name too.
		if yamldoc.Text(other.Node, "apiVersion") != networkingv1.SchemeGroupVersion.String() {
			continue
		}
		var p networkingv1.NetworkPolicy
		if _, err := yamldoc.Decode(other.Node, "", &p); err != nil {
			origin := object.Origin{File: other.Origin.File, Line: yamldoc.Line(err)}
			in.Problems = append(in.Problems, object.Problem{Origin: origin, Warning: true, Message: "a NetworkPolicy is not checked: " + err.Error()})
			continue
		}
		p.Namespace = cmp.Or(p.Namespace, metav1.NamespaceDefault)
		in.addPolicy(policy{&p, other.Origin})
	}
	return nil
}
