// Package forwardauth asks another server whether a request may go on.
package forwardauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/hops"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Check sends the server the request's headers without its body, and the request's
// URL in the headers that nginx and Traefik use. A 2xx admits the request.
type Check struct {
	// URL and SignIn may have the variables of [filter.Flow.Expand].
	URL string
	// Method is GET unless it is set.
	Method string
	// SignIn is where a 401 sends the client, with its URL in the parameter ReturnParameter.
	SignIn, ReturnParameter string
	// Copy names, in lower case, the server's headers that the pod gets.
	Copy []string
	// Set has further headers for the server, whose values may have variables.
	Set message.Fields
	// RelayRedirects lets the server send the client elsewhere. Otherwise that is a failure.
	RelayRedirects bool
	Timeout        time.Duration
	// CacheFor is how long an admission holds for requests that are the same in
	// every way that the server was told of.
	CacheFor time.Duration
	// FailStatus is what the client gets if the server gives no verdict.
	FailStatus int
	// Operator means that no tenant wrote it.
	Operator bool
}

const (
	maxInFlight = 512 // on one route
	maxBody     = 16 << 10
	// maxCachedSize bounds the headers of an admission that is remembered.
	maxCachedSize = 4 << 10
)

// Describe implements a filter.
func (c *Check) Describe() (name, text string) {
	address, _, _ := strings.Cut(c.URL, "?")
	return "forward auth", "asks " + address
}

// Phase implements a filter.
func (*Check) Phase() filter.Phase { return filter.Login }

// Start implements [filter.Stateful].
func (c *Check) Start(state *filter.State) filter.Request {
	return &running{check: c, client: state.Env.Client(c.Operator), inFlight: filter.Keep[inFlight](state)}
}

type inFlight struct{ atomic.Int32 }

type running struct {
	check    *Check
	client   *http.Client
	inFlight *inFlight
	admitted filter.Cache[http.Header]
}

var errBusy = errors.New("too many requests are waiting for the auth server")

func (r *running) Request(f *filter.Flow) filter.Outcome {
	c := r.check
	for _, name := range c.Copy {
		if name != "authorization" && name != "cookie" { // which the server may need to see
			f.SetOwn(name)
		}
	}
	if f.Dry {
		return filter.Outcome{}
	}
	address, header := f.Expand(c.URL), r.headerFor(f)
	var key filter.Digest
	if c.CacheFor > 0 {
		key = digestOf(address, header)
		if copied, ok := r.admitted.Get(key, f.Start); ok {
			return r.admit(f, copied)
		}
	}
	resp, body, err := r.ask(address, header)
	if err != nil {
		return f.Refuse(record.CauseGuardFailed, c.FailStatus, err)
	}
	for _, cookie := range resp.Header.Values("Set-Cookie") { // as when a session is renewed
		f.Always.Add("set-cookie", f.FieldValue(cookie))
	}
	if resp.StatusCode/100 != 2 {
		return r.refuse(f, resp, body)
	}
	copied, size := http.Header{}, 0
	for _, name := range c.Copy {
		for _, value := range resp.Header.Values(name) {
			copied.Add(name, value)
			size += len(value)
		}
	}
	if c.CacheFor > 0 && size <= maxCachedSize {
		r.admitted.Put(key, copied, f.Start.Add(c.CacheFor))
	}
	return r.admit(f, copied)
}

func (r *running) admit(f *filter.Flow, copied http.Header) filter.Outcome {
	for _, name := range r.check.Copy {
		f.SetOwn(name, copied.Values(name)...)
	}
	return filter.Outcome{}
}

// headerFor clones the strings, since the transport may outlive the exchange.
func (r *running) headerFor(f *filter.Flow) http.Header {
	own := message.Fields{
		{Name: "x-original-url", Value: "$scheme://$http_host$request_uri"}, {Name: "x-original-uri", Value: "$request_uri"},
		{Name: "x-original-method", Value: "$request_method"}, {Name: "x-auth-request-redirect", Value: "$request_uri"},
		{Name: "x-forwarded-method", Value: "$request_method"}, {Name: "x-forwarded-proto", Value: "$scheme"},
		{Name: "x-forwarded-host", Value: "$http_host"}, {Name: "x-forwarded-uri", Value: "$request_uri"},
		{Name: "x-forwarded-port", Value: "$server_port"}, {Name: "x-forwarded-for", Value: "$remote_addr"}, {Name: "x-real-ip", Value: "$remote_addr"},
	}
	own = append(own, r.check.Set...)
	header := http.Header{"User-Agent": nil}
	_, lines := f.Request.Fields.CutNeverIndexed()
	for _, line := range lines {
		ours := slices.ContainsFunc(own, func(o message.Field) bool { return filter.LooksLike(o.Name, line.Name) })
		if !ours && line.Name != "expect" && line.Name != "forwarded" && line.Name != "trailer" && httpguts.ValidHeaderFieldValue(line.Value) {
			header.Add(strings.Clone(line.Name), strings.Clone(line.Value))
		}
	}
	for _, line := range own {
		header.Set(line.Name, strings.Clone(f.Expand(line.Value)))
	}
	// An auth URL may lead back to a route that asks it again.
	header.Add(hops.Stamp(f))
	return header
}

// digestOf leaves out only the headers that make every request unique.
func digestOf(address string, header http.Header) filter.Digest {
	texts := []string{address}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if name != "Traceparent" && name != "Tracestate" && name != "X-Request-Id" {
			texts = append(texts, name, strings.Join(header[name], "\n"))
		}
	}
	return filter.DigestOf(texts...)
}

// verdict is the auth server's answer.
type verdict struct {
	StatusCode int
	Header     http.Header
}

func (r *running) ask(address string, header http.Header) (*verdict, []byte, error) {
	defer r.inFlight.Add(-1)
	if r.inFlight.Add(1) > maxInFlight {
		return nil, nil, errBusy
	}
	ctx, cancel := context.WithTimeout(context.Background(), r.check.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, r.check.Method, strings.Clone(address), nil)
	if err != nil {
		return nil, nil, errors.New("the auth URL is malformed")
	}
	req.Header = header
	resp, err := r.client.Do(req)
	if err != nil {
		return nil, nil, fmt.Errorf("the auth server: %w", errors.Unwrap(err)) // without the URL, whose query may be private
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	if err != nil || len(body) > maxBody || resp.Header.Get("Content-Encoding") != "" {
		body = nil
	}
	return &verdict{resp.StatusCode, resp.Header}, body, nil
}

func (r *running) refuse(f *filter.Flow, resp *verdict, body []byte) filter.Outcome {
	c, status := r.check, resp.StatusCode
	why := fmt.Errorf("the auth server answered %d", status)
	relay := func(name string) {
		for _, value := range resp.Header.Values(name) {
			f.Reply.Add(name, f.FieldValue(value))
		}
	}
	switch {
	case status == 401 && c.SignIn != "":
		status = 302
		f.Reply.Add("location", f.FieldValue(r.signInURL(f)))
	case status == 401 || status == 403:
		if relay("www-authenticate"); len(body) > 0 {
			f.ReplyBody = body
			relay("content-type")
		}
	case status/100 == 3 && c.RelayRedirects && resp.Header.Get("Location") != "":
		relay("location")
	default:
		return f.Refuse(record.CauseGuardFailed, c.FailStatus, why)
	}
	f.Reply.Add("cache-control", "no-store")
	return f.Refuse(record.CauseLogin, status, why)
}

func (r *running) signInURL(f *filter.Flow) string {
	address, parameter, separator := f.Expand(r.check.SignIn), cmp.Or(r.check.ReturnParameter, "rd")+"=", "?"
	if strings.Contains(r.check.SignIn, "?"+parameter) || strings.Contains(r.check.SignIn, "&"+parameter) {
		return address
	}
	if strings.Contains(address, "?") {
		separator = "&"
	}
	return address + separator + parameter + url.QueryEscape(f.Expand("$scheme://$http_host$request_uri"))
}

// Config is forward authentication.
type Config struct {
	URL     string          `json:"url" short:"" required:"" doc:"The server to ask. A 2xx admits the request; a 401, a 403 or a redirect goes to the client."`
	SignIn  string          `json:"signIn,omitempty" doc:"A URL or a path to which a 401 sends the client instead, with its own URL in rd."`
	Headers filter.Words    `json:"headers,omitempty" doc:"The server's headers that the pod gets. A client cannot send them."`
	Timeout filter.Duration `json:"timeout,omitempty" doc:"How long the server may take, up to 1m; 5s by default."`
	Cache   filter.Duration `json:"cache,omitempty" doc:"How long an admission holds for the very same request, up to 1h. By default the server is asked each time."`
}

// Build implements [filter.Config].
func (c *Config) Build(site *filter.Site) (table.Filter, error) {
	check := &Check{
		URL: c.URL, SignIn: c.SignIn, RelayRedirects: true, FailStatus: 503, Operator: site.Operator,
		Timeout: cmp.Or(time.Duration(c.Timeout), 5*time.Second), CacheFor: time.Duration(c.Cache),
	}
	if strings.HasPrefix(c.SignIn, "/") {
		check.SignIn = "$scheme://$http_host" + c.SignIn
	}
	var err error
	if check.Copy, err = filter.HeaderNames(c.Headers); err != nil {
		return nil, fmt.Errorf("headers: %w", err)
	}
	if err := filter.CheckURL(c.URL); err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	if err := filter.CheckURL(cmp.Or(check.SignIn, c.URL)); err != nil {
		return nil, fmt.Errorf("signIn: %w", err)
	}
	_, rest, _ := strings.Cut(c.URL, "://")
	switch server := rest[:strings.IndexAny(rest+"/", "/?")]; {
	case strings.Contains(server, "$"):
		return nil, errors.New("url: a variable in its host would let the client choose who admits it")
	case check.Timeout > time.Minute || check.CacheFor > time.Hour:
		return nil, errors.New("expected a timeout of at most 1m, and a cache of at most 1h")
	}
	return check, nil
}
