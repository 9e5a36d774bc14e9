package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/zonerouter/zonerouter/internal/api/ingress"
	"github.com/zonerouter/zonerouter/internal/source/files"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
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

// ReadCluster adds a cluster's objects as the router would see them, although
// it reads with the caller's rights. It changes nothing.
func (in *Input) ReadCluster(ctx context.Context, client *kube.Client, config kube.Config) error {
	events, err := client.Snapshot(ctx, config)
	if err != nil {
		return err
	}
	in.live = true
	// On OpenShift the router's pod is given the service CA.
	if in.NoDestinationCA {
		in.NoDestinationCA = apierrors.IsNotFound(client.Get(ctx, "/apis/operator.openshift.io", new(metav1.APIGroup)))
	}
	in.Events = append(in.Events, in.asRouterSeesSecrets(ctx, client, events)...)
	in.readNginxSettings(ctx, client)
	in.readPolicies(ctx, client, config.Admission.Shard.Namespace)
	return ctx.Err()
}

// NotChecked records what the audit has to leave out. The route may be empty.
func (in *Input) NotChecked(route, format string, args ...any) {
	in.findings = append(in.findings, Finding{Severity: Warning, Code: "NotChecked", Route: route, Message: fmt.Sprintf(format, args...)})
}

// asRouterSeesSecrets replaces the caller's access to Secrets by the router's.
func (in *Input) asRouterSeesSecrets(ctx context.Context, client *kube.Client, events []object.Event) []object.Event {
	users := map[table.ID][]int{}
	hidden := map[table.ID]error{}
	for i, e := range events {
		if e.Route != nil {
			if name := in.Admission.SecretName(e.Route); name != "" {
				id := table.ID{Namespace: e.Key.Namespace, Name: name}
				users[id] = append(users[id], i)
			}
		} else if e.Err != nil {
			hidden[table.ID{Namespace: e.Key.Namespace, Name: e.Key.Name}] = e.Err
		}
	}
	for _, e := range events {
		if id := (table.ID{Namespace: e.Key.Namespace, Name: e.Key.Name}); e.Err != nil && users[id] == nil {
			in.NotChecked("", "the %s %s, which you cannot read; whatever needs it is judged as if the router could not either", e.Key.Kind, id)
		}
	}
	var reviewErr error
	for _, id := range slices.SortedFunc(maps.Keys(users), func(a, b table.ID) int { return users[a][0] - users[b][0] }) {
		allowed := true
		if reviewErr == nil {
			if allowed, reviewErr = client.MayReadSecret(ctx, in.Router.Namespace, in.Router.ServiceAccount, id.Namespace, id.Name); reviewErr != nil {
				allowed = true
				in.NotChecked("", "whether the router may read the Secrets of external certificates: %v", reviewErr)
			}
		}
		if !allowed {
			events = append(events, object.Event{
				Key: object.Key{Kind: object.Secret, Namespace: id.Namespace, Name: id.Name},
				Err: apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, id.Name, nil),
			})
		} else if hidden[id] != nil {
			// The rest of the route can still be judged.
			for _, i := range users[id] {
				route := events[i].Route.DeepCopy()
				route.Spec.TLS.ExternalCertificate, route.Spec.TLS.CACertificate = nil, ""
				events[i].Route = route
				routeID := table.ID{Namespace: route.Namespace, Name: route.Name}
				in.unseen = append(in.unseen, routeID)
				in.NotChecked(routeID.String(), "its certificate, as you cannot read the Secret %q: %s", id.Name, apierrors.ReasonForError(hidden[id]))
			}
		}
	}
	return events
}

func (in *Input) readPolicies(ctx context.Context, client *kube.Client, namespace string) {
	path := "/apis/networking.k8s.io/v1/networkpolicies"
	if namespace != "" {
		path = "/apis/networking.k8s.io/v1/namespaces/" + namespace + "/networkpolicies"
	}
	var list networkingv1.NetworkPolicyList
	if err := client.Get(ctx, path, &list); err != nil {
		in.NotChecked("", "NetworkPolicies: %v", err)
		return
	}
	for i := range list.Items {
		in.addPolicy(policy{NetworkPolicy: &list.Items[i]})
	}
	guarded := map[string]bool{}
	for _, e := range in.Events {
		if (e.Route != nil || e.Object != nil) && len(in.policies[e.Key.Namespace]) > 0 {
			guarded[e.Key.Namespace] = true
		}
	}
	if len(guarded) == 0 {
		return
	}

	var home metav1.PartialObjectMetadataList
	if err := client.Get(ctx, "/api/v1/namespaces?fieldSelector=metadata.name%3D"+in.Router.home(), &home); err != nil {
		in.NotChecked("", "the labels of the namespace %s, which NetworkPolicies select: %v", in.Router.home(), err)
	} else if len(home.Items) == 1 {
		in.homeLabels = home.Items[0].Labels
	}
	in.pods = map[table.ID]map[string]string{}
	for _, namespace := range slices.Sorted(maps.Keys(guarded)) {
		var pods metav1.PartialObjectMetadataList
		if err := client.Get(ctx, "/api/v1/namespaces/"+namespace+"/pods", &pods); err != nil {
			in.NotChecked("", "the labels of pods, which NetworkPolicies select: %v", err)
			return
		}
		for _, pod := range pods.Items {
			in.pods[table.ID{Namespace: namespace, Name: pod.Name}] = pod.Labels
		}
	}
}

// readNginxSettings reports what ingress-nginx does to all Ingresses, of which
// their annotations show nothing.
func (in *Input) readNginxSettings(ctx context.Context, client *kube.Client) {
	for _, api := range in.Compile.APIs {
		api, ok := api.(*ingress.API)
		if !ok || !api.TakesOver() {
			continue
		}
		var list corev1.ConfigMapList
		if err := client.Get(ctx, "/api/v1/configmaps?labelSelector=app.kubernetes.io/name%3Dingress-nginx", &list); err != nil {
			in.NotChecked("", "the ConfigMap of ingress-nginx, which may guard all Ingresses: %v", err)
		}
		for _, m := range list.Items {
			for _, key := range slices.Sorted(maps.Keys(m.Data)) {
				advice, guard := api.Annotations().Lacks(key, m.Data[key])
				f := Finding{Severity: Difference, Code: "NginxSetting", Message: fmt.Sprintf("the ConfigMap %s/%s sets %s, which is not read: %s", m.Namespace, m.Name, key, advice)}
				if guard {
					f.Severity, f.Message = Error, f.Message+"; it may be a guard"
				}
				if advice != "" {
					in.findings = append(in.findings, f)
				}
			}
		}
	}
}
