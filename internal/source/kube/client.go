// Package kube is the router's side of the Kubernetes API.
//
// A [Client] makes single requests. A [Source] keeps watches open, and feeds
// what they see to the compiler. Each watch is a client-go reflector without an
// informer's cache behind it: the compiler keeps what it needs of each object,
// and a cache would hold every one a second time, whole.
//
// Nothing here needs more than the stock router's rights, except to watch the
// router's own Node, to share ticket keys, and for [Config.Kinds].
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/json"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// pageSize bounds how many whole objects are in memory at a time.
	pageSize = 500
	// requestTimeout limits every request but a watch.
	requestTimeout = time.Minute
)

// LoadConfig finds the API server as kubectl does, or else as a pod does. The
// path may be empty.
func LoadConfig(kubeconfig string, overrides *clientcmd.ConfigOverrides) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.WarnIfAllMissing, rules.MigrationRules = kubeconfig, false, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, errors.New("no cluster to watch: set KUBECONFIG to a kubeconfig that exists, or serve without one with --manifests or --route")
	case err != nil:
		return nil, fmt.Errorf("the kubeconfig is unusable (%w); correct it, or name another with --kubeconfig", err)
	}
	return config, nil
}

// Connect is [LoadConfig] and then [NewClient].
func Connect(kubeconfig string, overrides *clientcmd.ConfigOverrides) (*Client, error) {
	config, err := LoadConfig(kubeconfig, overrides)
	if err != nil {
		return nil, err
	}
	return NewClient(config)
}

// Client makes requests of one API server. It is safe for concurrent use.
type Client struct {
	rest *rest.RESTClient
	http *http.Client
	host string
	// token and tokenFile are its own credentials, if those are a bearer token.
	token, tokenFile string
}

// NewClient returns a client, without contacting the server.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	// One REST client serves every group, as each request gives its whole path.
	config.GroupVersion = &metav1.Unversioned
	config.NegotiatedSerializer = serializer.NewCodecFactory(newScheme()).WithoutConversion()
	config.ContentType = runtime.ContentTypeJSON
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent = "zonerouter"
	config.WarningHandler = rest.NoWarnings{}
	// Each caller bounds its own requests. A shared limit would let a backlog
	// of status writes delay a certificate.
	config.QPS = -1

	c := &Client{host: config.Host, token: config.BearerToken, tokenFile: config.BearerTokenFile}
	var err error
	if c.http, err = rest.HTTPClientFor(config); err == nil {
		c.rest, err = rest.RESTClientForConfigAndClient(config, c.http)
	}
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig's credentials are unusable (%w); correct them, or name another with --kubeconfig", err)
	}
	return c, nil
}

// Host returns the API server's address.
func (c *Client) Host() string { return c.host }

// Close closes the connections that are idle.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

// query selects objects of one resource.
type query struct {
	*resource
	// Each of these may be empty.
	namespace, labels, fields string
	// optional means that the router can do without the resource; see [query.lacks].
	optional bool
}

func named(r *resource, namespace, name string) query {
	return query{resource: r, namespace: namespace, fields: "metadata.name=" + fields.EscapeValue(name)}
}

func (c *Client) request(q query, options metav1.ListOptions) *rest.Request {
	options.LabelSelector, options.FieldSelector = q.labels, q.fields
	request := c.rest.Get().AbsPath(q.prefix()).NamespaceIfScoped(q.namespace, q.namespace != "").Resource(q.plural).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	if q.resource == routes {
		request.SetHeader("Accept", runtime.ContentTypeJSON)
	}
	return request
}

// listPages visits the objects a page at a time, and returns the list's version.
func (c *Client) listPages(ctx context.Context, q query, visit func(metav1.Object)) (version string, err error) {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page, err := c.request(q, options).Timeout(requestTimeout).Do(ctx).Get()
		if err != nil {
			return "", c.explain(err, "list", q)
		}
		head, err := meta.ListAccessor(page)
		if err != nil {
			return "", c.explain(err, "list", q)
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			o, err := meta.Accessor(item)
			if err == nil {
				visit(o)
			}
			return err
		})
		if options.Continue = head.GetContinue(); err != nil || options.Continue == "" {
			return head.GetResourceVersion(), err
		}
	}
}

// EachRoute visits the Routes of a namespace, or of all if that is empty.
func (c *Client) EachRoute(ctx context.Context, namespace string, visit func(*routev1.Route)) error {
	return c.eachRoute(ctx, query{resource: routes, namespace: namespace}, visit)
}

// FindRoute returns a Route, or nil if there is none. It lists, because the
// router has no right to get.
func (c *Client) FindRoute(ctx context.Context, namespace, name string) (found *routev1.Route, err error) {
	err = c.eachRoute(ctx, named(routes, namespace, name), func(route *routev1.Route) { found = route })
	return found, err
}

func (c *Client) eachRoute(ctx context.Context, q query, visit func(*routev1.Route)) error {
	_, err := c.list(ctx, q, func(o metav1.Object) { visit(&o.(*wireRoute).Route) })
	return err
}

// UpdateStatus writes a Route's status, provided that its resourceVersion is
// current. The rest must be as it was read: OpenShift stores the metadata too.
func (c *Client) UpdateStatus(ctx context.Context, route *routev1.Route) error {
	whole := *route
	if tls := route.Spec.TLS; tls != nil && tls.Key == withheld {
		stored, err := c.FindRoute(ctx, route.Namespace, route.Name)
		if err != nil {
			return err
		} else if stored == nil {
			return apierrors.NewNotFound(routev1.Resource(routes.plural), route.Name)
		}
		whole.Spec.TLS = stored.Spec.TLS // If that is a newer one, the write fails as a conflict.
	}
	whole.SetGroupVersionKind(routev1.GroupVersion.WithKind("Route"))
	body, err := json.Marshal(&whole)
	if err != nil {
		return err
	}
	_, err = send(ctx, c.rest.Put().AbsPath(routes.prefix()).Namespace(route.Namespace).Resource(routes.plural).Name(route.Name).SubResource("status").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
	return c.explain(err, "update", query{resource: routeStatus})
}
