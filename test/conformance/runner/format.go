//go:build linux

package main

import "encoding/json"

// This file is the reference for the case format. Unknown keys are errors.

// File is one topic.
type File struct {
	Env   map[string]Text // for every case in the file
	Cases []*Case
}

// Case is a few objects and the checks that run against them, in order.
type Case struct {
	Name  string
	Env   map[string]Text     // added to the router's environment; "" unsets
	Files map[string]string   // written under $dir before the router starts
	Certs map[string]CertSpec // only needed where the defaults do not fit
	Objects
	Checks []Check

	topic string
}

// Objects is shorthand for what the router watches. A case without routes gets
// one plain route called web.
type Objects struct {
	Namespaces map[string]map[string]Text // labels; the case's own namespace is "main"
	Routes     []Route
	Services   map[string]Service // a service that is not listed has one pod of the same name
	Secrets    map[string]Secret
}

// Route is shorthand for a Route.
type Route struct {
	Name        string  // default web
	NS          string  // default main
	Host        *string // default $host
	Path        string
	Wildcard    bool
	To          []string        // "service" or "service weight"; default: the route's name
	Port        any             // spec.port.targetPort
	TLS         string          // termination
	Insecure    string          // insecureEdgeTerminationPolicy
	Cert        string          // certificate and key, by name
	Annotations map[string]Text // a key without "/" gets the prefix haproxy.router.openshift.io/
	Labels      map[string]Text
	Request     []string       // header actions: "Name: value" sets, "-Name" deletes
	Response    []string       // the same, for responses
	Spec        map[string]any // merged over the generated spec
	Later       int            // created this many seconds after the others
}

// Service is shorthand for a Service, its EndpointSlices and the pods behind it.
type Service struct {
	NS      string
	Pods    []string // "name", then any of: notready, terminating, unknown, dead, blackhole
	Ports   []Port   // default http 8080
	Serve   string   // http, h2c, tls, or h2 (TLS that also offers HTTP/2); the default suits the route
	Cert    string   // default: from the service CA, for the service's DNS name
	Split   bool     // one EndpointSlice per pod
	Idled   bool     // no endpoints; the pod answers on the cluster IP instead
	Missing bool     // do not create it
}

// Port is one port that every pod of a service listens on.
type Port struct {
	Name        string
	Port        int
	AppProtocol string
}

// Secret is a TLS secret for spec.tls.externalCertificate.
type Secret struct {
	Cert      string
	Type      string // default kubernetes.io/tls
	Forbidden bool   // the router is not granted access to it
}

// CertSpec describes a certificate whose common name is its name in the case.
type CertSpec struct {
	Hosts   []string // default $host
	CA      string   // main (default), intermediate, service, client or other
	RSA     bool
	Expired bool
	Revoked bool // listed in $dir/client-crl.pem
}

// Check is one step. Steps with a want are counted; the others only change things.
type Check struct {
	Name string
	Wait Text // pause first

	// Changes. Later checks are repeated until they hold or time runs out.
	Apply  *Objects
	Delete []string // route/NAME, service/NAME or secret/NAME
	Kill   string   // stop this pod and leave its endpoint in place

	Request
	Reply    []string // what the pod sends instead of its echo; see pod.play
	Repeat   int      // each time on a new connection
	Parallel bool
	Hold     bool // leave the request unanswered at the pod; sets $held to the pod's name
	Release  bool // let the held requests finish, and look at their responses
	Remember bool // set $pod and $cookie from the response

	Status string // read this route's status instead of sending a request

	Eventually bool // repeat until it holds
	Kube       bool // needs an API server
	Want       *Want
}

// Request is what the client sends on one new connection.
type Request struct {
	URL     string // a path, or http(s)://host/path; sent without any clean-up
	Method  string
	Headers []string // "Name: value"
	Body    string
	Send    []string // raw bytes instead; see conn.play
	Until   string   // stop reading the body once it contains this
	Stats   bool     // connect to the stats port
	From    string   // client address in 192.0.2.0/24 or 198.51.100.0/24, or "each" for a new one per repeat
	Proxy   string   // PROXY header: "v1 SRC:PORT DST:PORT", "v2 SRC:PORT DST:PORT", "v1 unknown" or "v2 local"

	SNI        *string  // default: the URL's host
	ALPN       []string // to offer
	H2         bool     // offer h2 and speak it
	ClientCert string   `json:"client_cert"`
	TLSVersion Text     `json:"tls_version"` // offer only this one
	Cipher     string   // offer only this TLS 1.2 suite (IANA name)
	Curve      string   // offer only this group

	WebSocket []string // upgrade, then send these messages; "@sleep D" pauses
}

// Want is the expectation. Text must be equal, or match if it starts with "~".
// In header maps names ignore case, null means absent, a list means exactly those
// lines, and text is compared with all the lines joined by ", ".
type Want struct {
	Status    Text // default 200
	Pod       Text // the pod that answered
	Headers   map[string]any
	Spelled   []string // header names that must appear in exactly this case
	Cookie    string   // one Set-Cookie, with exactly these attributes in any order
	Body      *Text    // after undoing gzip
	Trailers  map[string]any
	Truncated bool   // the client can tell that the body was cut short
	Interim   []Text // the 1xx responses before the final one
	Next      *Want  // the following response on the same connection

	Closed  bool // the connection or handshake ended without a response
	Refused bool // a 4xx or 501, or closed; and no pod got a whole request
	Unseen  bool // no pod got a whole request
	Seen    *Seen
	Count   Text // how many requests the pods got: N or MIN..MAX
	Echoed  Text // how many WebSocket messages came back

	Cert       Text // common name of the server's certificate
	Chain      Text // how many certificates it sent
	ALPN       *Text
	TLSVersion Text `json:"tls_version"`

	Tally    map[string]Text // over repeats: pod name, router status or "closed" to N or MIN..MAX
	Distinct Text            // how many different pods answered
	Peak     Text            // most requests in progress at one pod
	Seconds  Text            // MIN..MAX for the whole check

	Metrics []string // name{label="value"}, optionally followed by a space and N or MIN..MAX

	Admitted       Text // true, false, or none for no entry from this router
	Reason         Text
	Host           Text
	Canonical      Text
	WildcardPolicy Text `json:"wildcard_policy"`
}

// Seen is the expectation for the last request that a pod got.
type Seen struct {
	Method, Target, Proto, Port Text

	SNI      *Text
	Headers  map[string]any
	Spelled  []string
	Body     *Text
	Trailers map[string]any
}

// Text is a string that may be written as a bare number or boolean.
type Text string

func (t *Text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(t))
	}
	if string(data) != "null" {
		*t = Text(data)
	}
	return nil
}
