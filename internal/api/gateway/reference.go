package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// reference is any of the API's references, with its defaults filled in.
type reference struct {
	group string
	table.ID
}

func refer(from table.ID, group *v1.Group, kind *v1.Kind, usual object.Kind, namespace *v1.Namespace, name v1.ObjectName) reference {
	return reference{string(ptr.Deref(group, "")), table.ID{
		Kind: cmp.Or(string(ptr.Deref(kind, "")), string(usual)), Namespace: cmp.Or(string(ptr.Deref(namespace, "")), from.Namespace), Name: string(name),
	}}
}

func (r reference) is(kind object.Kind) bool { return r.group == "" && r.Kind == string(kind) }

func (r reference) String() string {
	if r.group != "" {
		return r.Kind + "." + r.group + " " + r.ID.String()
	}
	return r.Kind + " " + r.ID.String()
}

// permit refuses a reference to another namespace that no ReferenceGrant there allows.
// It comes before any look at the object, whose existence is that namespace's secret.
func (a *API) permit(refs *compile.Refs, from table.ID, to reference) verdict.Refusal {
	if from.Namespace == to.Namespace {
		return verdict.Refusal{}
	}
	refs.Watch(grantsKey(to.Namespace))
	for grant := range maps.Values(a.grants[to.Namespace]) {
		if slices.Contains(grant.From, v1.ReferenceGrantFrom{Group: v1.GroupName, Kind: v1.Kind(from.Kind), Namespace: v1.Namespace(from.Namespace)}) &&
			slices.ContainsFunc(grant.To, func(t v1.ReferenceGrantTo) bool {
				return string(t.Group) == to.group && string(t.Kind) == to.Kind && (t.Name == nil || string(*t.Name) == to.Name)
			}) {
			return verdict.Refusal{}
		}
	}
	return refuse(v1.RouteReasonRefNotPermitted, "no ReferenceGrant lets the %ss of %s refer to %s", from.Kind, from.Namespace, to)
}

var errAbsent = errors.New("it does not exist")

func unreadable(s compile.Secret) error {
	if s.Err == nil && !s.Exists {
		return errAbsent
	}
	return s.Err
}

// certificate reads a certificate with its key. Any fault but a missing grant has the reason invalid.
func (a *API) certificate(refs *compile.Refs, from table.ID, ref *v1.SecretObjectReference, invalid string) (*table.Certificate, verdict.Refusal) {
	to := refer(from, ref.Group, ref.Kind, object.Secret, ref.Namespace, ref.Name)
	if refusal := a.permit(refs, from, to); refusal.Reason != "" {
		return nil, refusal
	}
	if !to.is(object.Secret) {
		return nil, refuse(invalid, "%s is not a Secret", to)
	}
	secret := refs.SecretIn(to.Namespace, to.Name)
	if err := unreadable(secret); err != nil {
		return nil, refuse(invalid, "%s: %v", to, err)
	}
	in := certs.Input{Certificate: string(secret.Data[corev1.TLSCertKey]), Key: string(secret.Data[corev1.TLSPrivateKeyKey])}
	if in.Certificate == "" || in.Key == "" {
		return nil, refuse(invalid, "%s needs both %s and %s", to, corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	}
	chain, err := compile.Chain(in, false)
	if err != nil {
		return nil, refuse(invalid, "%s: %v", to, err)
	}
	return chain, verdict.Refusal{}
}

const caKey = "ca.crt"

// authority joins the CAs of those references that are good, and is nil if none is.
// The refusal is that of the first that is not.
func (a *API) authority(refs *compile.Refs, from table.ID, list []reference, wrongKind string) (all *table.Authority, first verdict.Refusal) {
	var bundle string
	for _, to := range list {
		refusal := a.permit(refs, from, to)
		if refusal.Reason == "" && !to.is(object.ConfigMap) && !to.is(object.Secret) {
			refusal = refuse(wrongKind, "%s is neither a ConfigMap nor a Secret", to)
		}
		if refusal.Reason == "" {
			if text, err := readCAs(refs, to); err != nil {
				refusal = refuse(v1.ListenerReasonInvalidCACertificateRef, "%s: %v", to, err)
			} else {
				bundle += text + "\n"
			}
		}
		first = cmp.Or(first, refusal)
	}
	all, _ = compile.Authority(caKey, bundle, false) // each part has been parsed
	return all, first
}

func readCAs(refs *compile.Refs, from reference) (string, error) {
	read := refs.ConfigMap
	if from.is(object.Secret) {
		read = refs.SecretIn
	}
	source := read(from.Namespace, from.Name)
	if err := unreadable(source); err != nil {
		return "", err
	}
	text := string(source.Data[caKey])
	if text == "" {
		return "", fmt.Errorf("it has no %s", caKey)
	}
	_, err := compile.Authority(caKey, text, false)
	return text, err
}
