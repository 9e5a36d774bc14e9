package kube

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// absentPause is the longest pause between looks for a kind that the cluster
// lacks, or that the router may not read.
const absentPause = 10 * time.Second

// resourceOf returns the resource of a registered kind.
func resourceOf(kind object.Kind) *resource {
	t := object.TypeOf(kind)
	return &resource{group: t.Group, plural: t.Plural, kind: kind, versions: t.Versions}
}

func addRegistered(scheme *runtime.Scheme) {
	for t := range object.Types() {
		for _, version := range t.Versions {
			gv := schema.GroupVersion{Group: t.Group, Version: version}
			scheme.AddKnownTypeWithName(gv.WithKind(string(t.Kind)), t.Empty)
			scheme.AddKnownTypeWithName(gv.WithKind(string(t.Kind)+"List"), t.EmptyList)
			metav1.AddToGroupVersion(scheme, gv)
		}
	}
}

// optionalQueries returns those of Config.Kinds.
func (cfg *Config) optionalQueries() (queries []query) {
	shard := &cfg.Admission.Shard
	for _, kind := range cfg.Kinds {
		q := query{resource: namespaces, optional: true}
		if kind != object.Namespace {
			if q.resource = resourceOf(kind); !object.TypeOf(kind).ClusterScoped {
				q.namespace = shard.Namespace
			}
		} else if shard.FiltersNamespaces() {
			continue // Those of the shard are watched already.
		}
		queries = append(queries, q)
	}
	return queries
}

// lacks reports whether a failed list means only that there is nothing to read.
func (q query) lacks(err error) bool {
	return q.optional && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && q.resource != routes)
}

// list is listPages in the best version that the cluster has, which the resource then remembers.
func (c *Client) list(ctx context.Context, q query, visit func(metav1.Object)) (version string, err error) {
	for i := range max(len(q.versions), 1) {
		q.served.Store(int32(i))
		if version, err = c.listPages(ctx, q, visit); !apierrors.IsNotFound(err) {
			break
		}
	}
	return version, err
}

// awaitServer holds an optional mirror back until the API server has answered
// another, because one that is starting forbids everything for a moment.
func (s *Source) awaitServer(ctx context.Context, m *mirror) {
	if m.query.optional && m.query.resource != routes {
		select {
		case <-s.answering:
		case <-ctx.Done():
		}
	}
}

// nothingToServe returns why there are no Routes, if there is no other kind either.
func nothingToServe(queries []query, absent func(i int) error) error {
	for i, q := range queries {
		if q.optional && q.kind != object.Namespace && absent(i) == nil {
			return nil
		}
	}
	return absent(slices.IndexFunc(queries, func(q query) bool { return q.resource == routes }))
}
