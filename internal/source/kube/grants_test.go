package kube

import (
	"testing"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/zonerouter/zonerouter/internal/statedir"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestAGrantStandsInForAReviewWithinItsLimits(t *testing.T) {
	client, err := NewClient(&rest.Config{Host: "http://" + testkit.FreeAddr(t), BearerToken: "own"})
	testkit.Must(t, err)
	stored := statedir.At("testdata") // As the first release wrote it.
	stored.Freeze()
	gate := NewGate(NewReviewer(client, "default"), stored, zap.NewNop())
	want := func(allowed bool, token, verb, subresource string) {
		t.Helper()
		if verdict, err := gate.Review(t.Context(), token, verb, subresource); (verdict == Allowed) != allowed || (err == nil) != allowed {
			t.Errorf("%s, to %s %s: got %d, %v", token, verb, subresource, verdict, err)
		}
	}
	want(false, "prometheus", "get", "metrics")
	for digest := range gate.grants {
		gate.grants[digest] = time.Now().Add(time.Minute - grantLife)
		defer want(false, "prometheus", "get", "metrics")
		defer gate.record(digest, false)
	}
	want(true, "prometheus", "get", "metrics")
	want(false, "prometheus", "get", "debug")
	want(false, "prometheus", "create", "metrics")
	want(true, "own", "get", "metrics")
	want(false, "own", "get", "debug")
	want(false, "stranger", "get", "metrics")
	want(false, "", "get", "metrics")
}
