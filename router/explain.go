package router

import (
	"context"

	"github.com/zonerouter/zonerouter/internal/app"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
)

// Request is a made-up request.
type Request struct {
	// URL is taken as a client would send it, with nothing decoded or cleaned
	// up. Without a scheme it is http.
	URL string
	// Method is GET by default.
	Method string
	// Client is an IP address. The default is 192.0.2.1, a stranger.
	Client string
	// Headers are lines such as "Cookie: a=b". A Host line leaves SNI as it is.
	Headers []string
	HTTP2   bool
}

// Explanation says what would happen to a [Request], and why.
type Explanation struct {
	// Route is the namespace/name of the route that matches, or empty.
	Route string
	// Outcome is "forwarded" to a pod as HTTP, "relayed" to one as the client's
	// own TLS, "answered" by the router, or "closed".
	Outcome string
	// Fails means that the client gets an error.
	Fails bool
	// Status is set when the router answers, and Location when it redirects.
	Status   int
	Location string
	// Cause is as in the access log. It is empty if the request goes to a pod.
	Cause string
	// Summary and Fix are for people. Their wording may change.
	Summary, Fix string
}

// Explain reads what a router would read and traces a request through it, as
// "zonerouter explain --offline" does. It opens no port and reaches no pod, so
// it takes every pod to be healthy.
func Explain(ctx context.Context, config *Config, request Request) (*Explanation, error) {
	resolved, err := config.resolve()
	if err != nil {
		return nil, err
	}
	r, err := app.Explain(ctx, resolved, explain.Query{
		URL: request.URL, Method: request.Method, Client: request.Client, Headers: request.Headers, HTTP2: request.HTTP2,
	})
	if err != nil {
		return nil, err
	}
	e := &Explanation{
		Outcome: string(r.Outcome), Fails: r.Fails, Status: r.Status, Location: r.Location, Cause: r.Cause, Summary: r.Summary, Fix: r.Fix,
	}
	if r.Route != nil {
		e.Route = r.Route.Namespace + "/" + r.Route.Name.Name
	}
	return e, nil
}
