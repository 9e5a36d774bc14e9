package explain

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// maxURL is well within the request head that the stats port reads.
const maxURL = 8 << 10

// Query is a made-up request.
type Query struct {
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
	// Gateway is the namespace/name of the one that the client dials. Without it,
	// that is one with a route for the host, unless the router's own ports have such a route.
	Gateway string
}

// Values returns q as the parameters of the API.
func (q Query) Values() url.Values {
	return url.Values{
		"url": {q.URL}, "method": {q.Method}, "client": {q.Client},
		"header": q.Headers, "http2": {strconv.FormatBool(q.HTTP2)}, "gateway": {q.Gateway},
	}
}

// FromValues undoes [Query.Values].
func FromValues(v url.Values) Query {
	return Query{
		URL: v.Get("url"), Method: v.Get("method"), Client: v.Get("client"), Headers: v["header"], HTTP2: v.Get("http2") == "true", Gateway: v.Get("gateway"),
	}
}

// Check returns what is wrong with q.
func (q Query) Check() error {
	_, _, err := q.probe()
	return err
}

// probe also returns the URL without user information or fragment.
func (q Query) probe() (p proxy.Probe, cleanURL string, err error) {
	scheme, authority, target, err := splitURL(strings.TrimSpace(q.URL))
	if err != nil {
		return p, "", err
	}
	p.Secure = scheme == "https"
	p.Request = &message.Request{Method: cmp.Or(q.Method, "GET"), Host: authority, Target: target}
	if p.Request.Length = message.UnknownLength; q.HTTP2 {
		p.Request.Version = message.HTTP2
	}
	if !message.IsToken(p.Request.Method) || p.Request.Method == "CONNECT" {
		return p, "", fmt.Errorf("%q is not a method that the router serves", q.Method)
	}
	if err := addHeaders(p.Request, q.Headers); err != nil {
		return p, "", err
	}

	if q.Gateway != "" {
		namespace, name, _ := strings.Cut(strings.TrimSpace(q.Gateway), "/")
		if p.Gateway = (table.ID{Kind: "Gateway", Namespace: namespace, Name: name}); namespace == "" || name == "" {
			return p, "", fmt.Errorf("the Gateway %q is not written as NAMESPACE/NAME", q.Gateway)
		}
	}

	client, err := netip.ParseAddr(cmp.Or(strings.TrimSpace(q.Client), "192.0.2.1"))
	if err != nil {
		return p, "", fmt.Errorf("the client %q is not an IP address", q.Client)
	}
	p.Client = netip.AddrPortFrom(client.Unmap().WithZone(""), 50000)

	parts := url.URL{Host: authority}
	port, err := strconv.ParseUint(cmp.Or(parts.Port(), map[string]string{"http": "80", "https": "443"}[scheme]), 10, 16)
	if err != nil || port == 0 || parts.Hostname() == "" || strings.Contains(parts.Hostname(), ":") && authority[0] != '[' {
		return p, "", fmt.Errorf("%q is not a host with a port from 1 to 65535", authority)
	}
	p.Dialled = netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(port))
	// RFC 6066, 3: no address, and no trailing dot.
	if ip, err := netip.ParseAddr(parts.Hostname()); err == nil {
		p.Dialled = netip.AddrPortFrom(ip, uint16(port))
	} else if p.Secure {
		p.SNI = strings.ToLower(parts.Hostname())
	}
	return p, scheme + "://" + authority + target, nil
}

// splitURL is by hand because net/url would refuse or respell some targets that
// the router passes on. Its errors leave out the URL, which may hold a password.
func splitURL(text string) (scheme, authority, target string, err error) {
	if len(text) > maxURL {
		return "", "", "", fmt.Errorf("the URL is longer than %d bytes", maxURL)
	}
	text, _, _ = strings.Cut(text, "#")
	scheme, rest, found := strings.Cut(text, "://")
	if !found || strings.ContainsAny(scheme, "/?") {
		scheme, rest = "http", text
	}
	if scheme = strings.ToLower(scheme); scheme != "http" && scheme != "https" {
		return "", "", "", errors.New("the URL must start with http:// or https://")
	}
	authority = rest
	if end := strings.IndexAny(rest, "/?"); end >= 0 {
		authority, target = rest[:end], rest[end:]
	}
	authority = authority[strings.LastIndexByte(authority, '@')+1:]
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	switch {
	case authority == "":
		err = errors.New("the URL has no host; give one such as https://shop.example.com/cart")
	case !message.IsHost(authority):
		err = fmt.Errorf("%q is not a host name; write an international one in its xn-- form", authority)
	case !message.IsTarget(target):
		err = errors.New("the URL holds a blank or a control character; write a blank as %20")
	}
	return scheme, authority, target, err
}

func addHeaders(request *message.Request, lines []string) error {
	if len(lines) >= message.MaxFields {
		return fmt.Errorf("a request has fewer than %d headers", message.MaxFields)
	}
	for i, line := range lines {
		name, value, found := strings.Cut(line, ":")
		name, value = strings.ToLower(name), message.TrimBlanks(value)
		switch {
		case !found || !message.IsToken(name) || !message.IsFieldValue(value) || name == "host" && !message.IsHost(value):
			return fmt.Errorf("header %d is not a valid line such as \"Name: value\"", i+1)
		case name == "host":
			request.Host = value
		case !message.IsHopByHop(name):
			request.Fields.Add(name, value)
		}
	}
	return nil
}
