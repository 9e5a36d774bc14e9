package kube

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/flowcontrol"
)

// The stock router's cache times.
const (
	tokenTTL = 10 * time.Second
	allowTTL = 2 * time.Minute
	denyTTL  = 5 * time.Second
)

const (
	reviewCacheSize = 1024
	reviewTimeout   = 10 * time.Second
	// Anyone who can reach the stats port can cause a review, so their rate is
	// limited to spare the API server.
	reviewsPerSecond = 50
)

// User is who a token stands for.
type User = authenticationv1.UserInfo

var anonymous = User{Username: "system:anonymous", Groups: []string{"system:unauthenticated"}}

// Reviewer asks the API server who may read a router's metrics and profiles.
// It is safe for concurrent use.
type Reviewer struct {
	client           *Client
	router           string
	limit            flowcontrol.RateLimiter
	tokens, verdicts *cache.LRUExpireCache
}

// NewReviewer returns a reviewer for the router of that name.
func NewReviewer(client *Client, router string) *Reviewer {
	return &Reviewer{
		client:   client,
		router:   router,
		limit:    flowcontrol.NewTokenBucketRateLimiter(reviewsPerSecond, reviewsPerSecond),
		tokens:   cache.NewLRUExpireCache(reviewCacheSize),
		verdicts: cache.NewLRUExpireCache(reviewCacheSize),
	}
}

// Authenticate finds the owner of a bearer token. No token is the anonymous user.
func (r *Reviewer) Authenticate(ctx context.Context, token string) (user User, ok bool, err error) {
	if token == "" {
		return anonymous, true, nil
	}
	key := sha256.Sum256([]byte(token))
	if cached, hit := r.tokens.Get(key); hit {
		status := cached.(authenticationv1.TokenReviewStatus)
		return status.User, status.Authenticated, nil
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	if err := r.limit.Wait(ctx); err != nil {
		return User{}, false, err
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	if err := r.client.create(ctx, tokenReviews, review); err != nil {
		return User{}, false, err
	}
	r.tokens.Add(key, review.Status, tokenTTL)
	return review.Status.User, review.Status.Authenticated, nil
}

// Authorize reports whether a user may apply a verb to this router's
// subresource, which is metrics or debug.
func (r *Reviewer) Authorize(ctx context.Context, user User, verb, subresource string) (bool, error) {
	key := fmt.Sprintf("%q %q %q %q %q %q", user.Username, user.UID, user.Groups, user.Extra, verb, subresource)
	if cached, hit := r.verdicts.Get(key); hit {
		return cached.(bool), nil
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	if err := r.limit.Wait(ctx); err != nil {
		return false, err
	}
	allowed, err := r.client.May(ctx, user, authorizationv1.ResourceAttributes{
		Group: routev1.GroupName, Resource: "routers", Name: r.router, Subresource: subresource, Verb: verb,
	})
	if err != nil {
		return false, err
	}
	ttl := denyTTL
	if allowed {
		ttl = allowTTL
	}
	r.verdicts.Add(key, allowed, ttl)
	return allowed, nil
}

// May asks the API server whether a user may do something.
func (c *Client) May(ctx context.Context, user User, what authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, ResourceAttributes: &what,
		Extra: map[string]authorizationv1.ExtraValue{},
	}}
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	err := c.create(ctx, accessReviews, review)
	return review.Status.Allowed, err
}

// MayReadSecret reports whether a router that runs as a service account could
// follow a Secret.
func (c *Client) MayReadSecret(ctx context.Context, accountNamespace, account, namespace, name string) (bool, error) {
	user := User{
		Username: "system:serviceaccount:" + accountNamespace + ":" + account,
		Groups:   []string{"system:serviceaccounts", "system:serviceaccounts:" + accountNamespace, "system:authenticated"},
	}
	for _, verb := range []string{"list", "watch"} {
		allowed, err := c.May(ctx, user, authorizationv1.ResourceAttributes{Verb: verb, Resource: secrets.plural, Namespace: namespace, Name: name})
		if !allowed {
			return false, err
		}
	}
	return true, nil
}

// create posts a review, and decodes the answer into it.
func (c *Client) create(ctx context.Context, r *resource, review runtime.Object) error {
	err := c.rest.Post().AbsPath(r.prefix()).Resource(r.plural).Body(review).Timeout(requestTimeout).Do(ctx).Into(review)
	return c.explain(err, "create", query{resource: r})
}
