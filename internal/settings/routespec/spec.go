// Package routespec reads what the operator gives the router directly: --route,
// --tcp, and the routes, listeners and certificates of the config file. Flags and
// the file both become a [Spec], as written. Package direct judges it.
package routespec

//go:generate go test -run TestManualLists -update

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// Keys are the keys of the config file that this package reads.
var Keys = []string{"routes", "listeners", "certificates", "include"}

// Spec is a set of routes, listeners and certificates, as written. The doc,
// enum and required tags give the JSON Schema and the reference page.
type Spec struct {
	Routes       []Route       `json:"routes" doc:"HTTP routes. Changes apply live."`
	Listeners    []Listener    `json:"listeners" doc:"Further ports, for raw TCP, HTTP or HTTPS. Changes apply live."`
	Certificates []Certificate `json:"certificates" doc:"Certificates that routes refer to by name. Changes apply live."`
	// Include is the folder whose files have been added to the rest, if there is one.
	Include string `json:"include,omitempty" doc:"A folder whose .yaml and .yml files hold more routes, listeners and certificates. Changes apply live."`
}

// Route sends a host's requests to addresses.
type Route struct {
	Name  string `json:"name,omitempty" doc:"Its name in logs and metrics. By default it follows from host and path."`
	Host  Names  `json:"host" required:"" doc:"One host or several. *.example.com is every name one label below, **.example.com every name at any depth below, and * every name that has no other route."`
	Path  string `json:"path,omitempty" doc:"Serves only this path and those below it."`
	Match string `json:"match,omitempty" enum:"segments,prefix,exact" doc:"How path is compared. By default /a covers /a/b; with prefix also /ab, and with exact neither."`
	Backend
	Termination string `json:"termination,omitempty" enum:"edge,passthrough,none" doc:"What the HTTPS port does: end TLS (the default), relay it by SNI, or not serve the route."`
	HTTP        string `json:"http,omitempty" enum:"allow,redirect,none" doc:"What the HTTP port does: serve the route (the default, but for passthrough), redirect to HTTPS, or neither."`
	Certificate string `json:"certificate,omitempty" doc:"The name of one of certificates. By default the first that covers the host is served, or else the router's own."`
	Rewrite     string `json:"rewrite,omitempty" doc:"Replaces path at the start of the path that the address gets."`
	Listeners   Names  `json:"listeners,omitempty" doc:"The names of the listeners that serve it, instead of the HTTP and HTTPS ports."`
	SendProxy   string `json:"sendProxy,omitempty" enum:"v1,v2" doc:"Sends a PROXY protocol header of this version. Connections to the addresses are then not reused."`
	Verify
	everyday.Rules

	place
}

// Listener sends a port's connections to addresses or to a Service.
type Listener struct {
	Name     string `json:"name,omitempty" doc:"Its name in logs and metrics, after tcp:. By default it is its address."`
	Listen   string `json:"listen" required:"" doc:"PORT or IP:PORT."`
	Protocol string `json:"protocol,omitempty" enum:"tcp,http,https" doc:"With tcp, the default, bytes are relayed. The others serve the routes that name the listener or, if none does, those of the HTTP and HTTPS ports."`
	Service  string `json:"service,omitempty" doc:"NAMESPACE/SERVICE:PORT, instead of to. PORT is the name or number of one of its ports."`
	Backend
	AcceptProxy bool   `json:"acceptProxy,omitempty" doc:"Requires a PROXY protocol header from every client."`
	SendProxy   string `json:"sendProxy,omitempty" enum:"v1,v2" doc:"Sends a PROXY protocol header of this version."`

	place
}

// Backend is where traffic goes, and how.
type Backend struct {
	To          Addresses         `json:"to,omitempty" doc:"Addresses, each HOST:PORT or unix:PATH, with @ZONE if wanted. On a route, https:// before one re-encrypts and h2c:// speaks HTTP/2. An item may also be {address, weight, drained}."`
	Backup      Addresses         `json:"backup,omitempty" doc:"Addresses that are used only while no other is usable."`
	Balance     string            `json:"balance,omitempty" enum:"random,roundrobin,leastconn,source" doc:"How an address is chosen. Listeners default to leastconn."`
	Timeout     string            `json:"timeout,omitempty" doc:"How long a route's server, or a listener's connection, may stay silent, as in 90s."`
	Allow       Names             `json:"allow,omitzero" doc:"The only addresses and ranges that may use it. Others get 403, or are disconnected."`
	Deny        Names             `json:"deny,omitempty" doc:"Addresses and ranges that may not use it, even if allow has them."`
	Check       Check             `json:"check,omitzero" doc:"The health check. By default it only connects."`
	Annotations map[string]string `json:"annotations,omitempty" doc:"Annotations, as on a Route."`
}

// Check describes a health check.
type Check struct {
	Path     string      `json:"path,omitempty" doc:"Asks for this path with an HTTP GET."`
	Port     uint16      `json:"port,omitempty" doc:"Checks this port instead of each address's own."`
	Interval string      `json:"interval,omitempty" doc:"The time between checks, as in 2s."`
	Host     string      `json:"host,omitempty" doc:"The Host of that GET. By default it is the route's."`
	Rise     json.Number `json:"rise,omitempty" doc:"How many checks in a row must pass for an address to be used again; 2 by default."`
	Fall     json.Number `json:"fall,omitempty" doc:"How many checks in a row must fail for an address to be taken out; 3 by default."`
	HTTPS    bool        `json:"https,omitempty" doc:"Checks over TLS. It needs ca, serverName or insecureSkipVerify."`
	Verify
}

// Verify says how a server's certificate is verified.
type Verify struct {
	CA                 PEM    `json:"ca,omitzero" doc:"The CAs that a server's certificate must chain to, instead of the system's."`
	ServerName         string `json:"serverName,omitempty" doc:"The name to send and to expect in a server's certificate."`
	InsecureSkipVerify bool   `json:"insecureSkipVerify,omitempty" doc:"Accepts any certificate from a server."`
}

// Certificate is a chain with its key.
type Certificate struct {
	Name        string `json:"name" required:"" doc:"What routes call it."`
	Certificate PEM    `json:"certificate" required:"" doc:"The chain, leaf first."`
	Key         PEM    `json:"key,omitzero" doc:"The private key, unless certificate holds it."`

	place
}

// Names is written as a list, or as one text with commas. It is nil only if it is absent.
type Names []string

// UnmarshalNode reads either form.
func (n *Names) UnmarshalNode(node *yamldoc.Node) error {
	var words filter.Words
	err := words.UnmarshalNode(node)
	*n = append(Names{}, words...)
	return err
}

// MarshalJSON writes a single name as text.
func (n Names) MarshalJSON() ([]byte, error) {
	if len(n) == 1 {
		return json.Marshal(n[0])
	}
	return json.Marshal([]string(n))
}

// Addresses is written as a list, or as one text with commas.
type Addresses []Address

// Address is written as its text alone, unless it has more.
type Address struct {
	Address string  `json:"address" required:"" short:"" doc:"The address, as in to."`
	Weight  *uint16 `json:"weight,omitempty" doc:"Its share beside the others, from 1 (the default) to 256. With 0 it is drained."`
	Drained bool    `json:"drained,omitempty" doc:"Sends it nothing new while another address is usable."`
}

// UnmarshalNode reads either form.
func (a *Addresses) UnmarshalNode(n *yamldoc.Node) error {
	if n.Kind == yaml.ScalarNode {
		*a = addresses(n.Value)
		return nil
	}
	return yamldoc.DecodeStrictly(n, (*[]Address)(a))
}

type addressFields Address

// MarshalJSON writes the shorter form.
func (a Address) MarshalJSON() ([]byte, error) {
	if a == (Address{Address: a.Address}) {
		return json.Marshal(a.Address)
	}
	return json.Marshal(addressFields(a))
}

func addresses(text string) (all Addresses) {
	for _, address := range filter.SplitWords(text) {
		all = append(all, Address{Address: address})
	}
	return all
}

// PEM is PEM text, or says where to find it.
type PEM struct{ secret.Value }

type place struct{ at Place }

// At says where the entry was written.
func (p place) At() Place { return p.at }

// Place is where an entry was written.
type Place struct {
	// Origin is the file and line, or the flag.
	Origin object.Origin
	// node is the entry in a file, and field its path there.
	node  *yamldoc.Node
	field string
	// flag is the flag's value.
	flag string
}

// Errorf returns an error about one field of the entry.
func (p Place) Errorf(field, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if p.node == nil {
		return fmt.Errorf("%s %.200q: %w", p.Origin, p.flag, err)
	}
	return fmt.Errorf("%s:%d: %s: %w", p.Origin.File, yamldoc.LineOf(p.node, field), strings.TrimSuffix(p.field+"."+field, "."), err)
}

// fromFile is [FromFile] without the includes.
func fromFile(root *yamldoc.Node, path string) (Spec, error) {
	var s Spec
	dir := filepath.Dir(path)
	errs := slices.Concat(
		decodeList(root, path, "routes", &s.Routes, func(r *Route, at Place) {
			r.at, r.CA.Value, r.Check.CA.Value = at, r.CA.In(dir), r.Check.CA.In(dir)
			if r.BasicAuth != nil {
				r.BasicAuth.Users = r.BasicAuth.Users.In(dir)
			}
		}),
		decodeList(root, path, "listeners", &s.Listeners, func(l *Listener, at Place) {
			l.at, l.Check.CA.Value = at, l.Check.CA.In(dir)
		}),
		decodeList(root, path, "certificates", &s.Certificates, func(c *Certificate, at Place) {
			c.at, c.Certificate.Value, c.Key.Value = at, c.Certificate.In(dir), c.Key.In(dir)
		}),
	)
	if len(errs) > 0 {
		return Spec{}, errors.Join(errs...)
	}
	return s, nil
}

func decodeList[T any](root *yamldoc.Node, path, key string, list *[]T, locate func(*T, Place)) (errs []error) {
	node := yamldoc.Get(root, key)
	unknown, err := yamldoc.Decode(node, key, list)
	for _, u := range unknown {
		errs = append(errs, fmt.Errorf("%s:%d: %w", path, u.Line, u))
	}
	if err != nil {
		return append(errs, fmt.Errorf("%s:%d: %w", path, yamldoc.Line(err), err))
	}
	for i := range *list {
		item := node.Content[i]
		at := Place{Origin: object.Origin{File: path, Line: item.Line}, node: item, field: fmt.Sprintf("%s[%d]", key, i)}
		locate(&(*list)[i], at)
		for _, guard := range guards {
			if value := yamldoc.Get(item, guard); value != nil && yamldoc.IsNull(value) {
				errs = append(errs, at.Errorf(guard, "has no value; give it one, or remove the key to let everybody in"))
			}
		}
	}
	return errs
}

// guards are the keys that keep clients out. Any other that has no value counts as absent.
var guards = func() []string {
	keys := []string{"allow"}
	for _, kind := range everyday.Kinds {
		if kind.Guard {
			keys = append(keys, kind.Key)
		}
	}
	return keys
}()

// Empty reports whether s has neither a route nor a listener.
func (s Spec) Empty() bool { return len(s.Routes)+len(s.Listeners) == 0 }

// UsesOwnPorts reports whether a route is for the router's HTTP and HTTPS ports.
func (s Spec) UsesOwnPorts() bool {
	return slices.ContainsFunc(s.Routes, func(r Route) bool { return len(r.Listeners) == 0 })
}

// ListensForHTTPS reports whether a listener ends TLS.
func (s Spec) ListensForHTTPS() bool {
	return slices.ContainsFunc(s.Listeners, func(l Listener) bool { return strings.EqualFold(l.Protocol, "https") })
}

// NeedsServices reports whether a listener names a Service, which manifests or
// a cluster must supply.
func (s Spec) NeedsServices() bool {
	return slices.ContainsFunc(s.Listeners, func(l Listener) bool { return l.Service != "" })
}

// Over returns s together with those entries of under that it does not
// replace: by host and path, by listening address or by name.
func (s Spec) Over(under Spec) Spec {
	return Spec{
		Include: under.Include,
		Routes: overlay(s.Routes, under.Routes, func(r Route) string {
			return strings.ToLower(fmt.Sprint(r.Listeners, r.Host, r.Match)) + strings.TrimRight(r.Path, "/")
		}),
		Listeners: overlay(s.Listeners, under.Listeners, func(l Listener) string {
			address, _ := ParseListen(l.Listen) // A bad one is reported later.
			return address.String()
		}),
		Certificates: overlay(s.Certificates, under.Certificates, func(c Certificate) string { return c.Name }),
	}
}

func overlay[T any](over, under []T, key func(T) string) []T {
	taken := map[string]bool{}
	for _, item := range over {
		taken[key(item)] = true
	}
	return slices.Concat(over, slices.DeleteFunc(slices.Clone(under), func(item T) bool { return taken[key(item)] }))
}

// Files returns the files that s refers to.
func (s Spec) Files() []string {
	var files []string
	for _, r := range s.Routes {
		files = append(files, r.CA.File, r.Check.CA.File)
		if r.BasicAuth != nil {
			files = append(files, r.BasicAuth.Users.File)
		}
	}
	for _, l := range s.Listeners {
		files = append(files, l.Check.CA.File)
	}
	for _, c := range s.Certificates {
		files = append(files, c.Certificate.File, c.Key.File)
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}
