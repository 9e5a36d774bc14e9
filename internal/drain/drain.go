// Package drain carries drains to every router of a shard, through the cluster.
//
// They are kept in an annotation on the routers' own Namespace. No tenant can
// edit that, the ingress operator leaves it alone, and the stock router's rights
// are enough to watch it. A [Follower] is a router's side, and a [Shard] is the
// command's.
package drain

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// path is where the stats port reports progress.
const path = "/healthz/drain"

// Target is a zone, or else a pod.
type Target struct{ Zone, Namespace, Pod string }

// ParseTarget reads a kind, zone or pod, and its name.
func ParseTarget(kind, name string) (Target, error) {
	switch kind {
	case "zone":
		if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
			return Target{}, fmt.Errorf("%.100q is not the name of a zone, such as us-east-1a", name)
		}
		return Target{Zone: name}, nil
	case "pod":
		namespace, pod, _ := strings.Cut(name, "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(pod)) > 0 {
			return Target{}, fmt.Errorf("%.100q is not a pod as NAMESPACE/NAME", name)
		}
		return Target{Namespace: namespace, Pod: pod}, nil
	}
	return Target{}, fmt.Errorf("%.100q is neither zone nor pod", kind)
}

func (t Target) String() string {
	if t.Zone != "" {
		return "zone " + t.Zone
	}
	return "pod " + t.Namespace + "/" + t.Pod
}

// Progress is how far one router has come in leaving a target alone.
type Progress struct {
	Endpoints int `json:"endpoints"`
	InFlight  int `json:"inFlight"`
	// LastResort counts the routes that have no other usable pod.
	LastResort int `json:"lastResort"`
}

func annotation(router string) string { return "drain.zonerouter.io/" + router }

// parse reads a list such as "zone a, pod shop/web-1". A bad item spoils no other.
func parse(text string) (targets []Target, err error) {
	for item := range strings.SplitSeq(text, ",") {
		words := strings.Fields(item)
		if len(words) == 0 {
			continue
		}
		if target, bad := ParseTarget(words[0], strings.Join(words[1:], " ")); bad != nil {
			err = errors.Join(err, bad)
		} else if !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	return targets, err
}

func format(targets []Target) string {
	var items []string
	for _, t := range targets {
		items = append(items, t.String())
	}
	return strings.Join(items, ", ")
}

// revision names a state of the annotation. Only who may read the Namespace can
// know it, so it also stands in for the credentials that the API server's proxy
// takes out of a request.
func revision(home *corev1.Namespace, router string) string {
	sum := sha256.Sum256([]byte(string(home.UID) + " " + home.Annotations[annotation(router)]))
	return hex.EncodeToString(sum[:16])
}
