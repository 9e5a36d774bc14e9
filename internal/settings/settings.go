// Package settings reads the router's settings.
//
// Each setting is one row of the table in table.go. The row gives its flag, its
// variable, its key in the config file, its line in --write-config, its part of
// the JSON Schema and its entry in the reference page.
//
// [Load] first settles which text is in force for each row (flag beats variable
// beats file beats default), and then parses that text, once, into [Settings].
package settings

//go:generate go test -run TestGeneratedFiles -update

import (
	"net/netip"
	"time"

	"go.uber.org/zap/zapcore"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/tls/certs"
	"github.com/zonerouter/zonerouter/tls/clientauth"
	"github.com/zonerouter/zonerouter/tls/profile"
)

// Settings are the values in force. The table says what each one means.
type Settings struct {
	// File is the RouterConfig that was read, if any.
	File string
	// Standalone means that no cluster is watched.
	Standalone bool
	Manifests  []string
	// Direct holds the routes, TCP listeners and certificates of the flags and
	// the config file.
	Direct routespec.Spec

	Admission Admission
	Defaults  Defaults
	// Selectors are the text of Admission.Shard.
	Selectors shard.Selectors

	Cluster  Cluster
	Listen   Listen
	Zones    Zones
	Timeouts Timeouts
	HTTP     HTTP
	TLS      TLS
	Log      Log
	Access   Access
	Tracing  Tracing
	Admin    Admin
	Memory   Memory
	State    State
	Ingress  Ingress
	Gateway  Gateway
	ACME     ACME

	// Notes are what the operator should be told at start.
	Notes []Note

	source  string
	entries map[string]entry // by row name
	flags   *Flags
	env     environment
}

// Admission has the fields of the Route API's options of admission.
type Admission struct {
	Shard                         shard.Shard
	Domain, HostTemplate          string
	OverrideHostname              bool
	OverrideDomains               []string
	AllowedDomains, DeniedDomains []string

	AllowWildcards, ShareHosts, SkipExtendedValidation, IgnoreExternalCertificates bool
}

// Defaults has the fields of what annotations override.
type Defaults struct {
	ServerTimeout, TunnelTimeout, CheckInterval time.Duration
	Algorithm, PassthroughAlgorithm             *table.Algorithm
	Forwarded                                   forwarded.Mode
	CookieName                                  string
	ZonePolicy                                  table.ZonePolicy
	StockAllowlists                             bool
}

// Note says that a setting does not do what its author may expect.
type Note struct {
	Warning bool
	// Setting is the flag, variable or key as it was given.
	Setting, Message string
}

// Cluster says how to reach the API server, and who the router is there.
type Cluster struct {
	Kubeconfig string
	// Overrides are kubectl's flags. Their namespace is in Selectors instead.
	Overrides clientcmd.ConfigOverrides

	Name, CanonicalHostname             string
	ServiceNamespace, PodName, NodeName string

	UpdateStatus, WatchEndpoints, IncludeUDP, DrainOnCordon bool
	Resync                                                  time.Duration

	UpgradeValidation, ForceAddCondition, ForceRemoveCondition bool
}

// Off is the number of a port that is not opened.
const Off = -1

// Auto is a limit or a delay that the router chooses.
const Auto = -1

// Listen describes the HTTP and HTTPS ports.
type Listen struct {
	// HTTPPort and HTTPSPort may be Off, or zero for any free port.
	HTTPPort, HTTPSPort int
	// Addresses each get a socket of their own. There is at least one.
	Addresses     []netip.Addr
	ProxyProtocol bool
	AfterSync     bool
	HTTP3         bool
	// The public ports are zero unless they are set.
	PublicHTTPPort, PublicHTTPSPort int
	TrustedProxies                  []netip.Prefix
	// MaxConnections may be Auto.
	MaxConnections int

	ipMode string
}

// Zones says where the router stands.
type Zones struct {
	Zone                 string
	RouterZones, Drained []string
	SingleEntry          bool
	Tolerance            float64
}

// Timeouts are those that no annotation changes.
type Timeouts struct {
	Connect, Client, ClientFin, ServerFin time.Duration
	Head, KeepAlive, Inspect              time.Duration
	ShutdownDelay, Drain                  time.Duration
}

// HTTP holds the policies that apply to all routes.
type HTTP struct {
	BufferSize, RewriteSize         int
	DisableHTTP2, StockALPN         bool
	HashedCookies                   bool
	RequestActions, ResponseActions []headers.Action
	// HeaderCase holds names in the case in which they are to be written.
	HeaderCase []string
	// UniqueIDHeader and UniqueIDFormat are both set, or neither.
	UniqueIDHeader, UniqueIDFormat string
	Compression                    bool
	CompressionTypes               []string
	// RateLimitStore is a URL, which may hold a password.
	RateLimitStore             string
	ErrorFile503, ErrorFile404 string

	IgnoreProbes, AbortOnClose, IdleCloseOnResponse bool
}

// TLS concerns the HTTPS port, and the CA for re-encrypting.
type TLS struct {
	Default                          certs.Source
	DestinationCA                    string
	StrictSNI, SkipDestinationVerify bool

	Profile *profile.Profile

	// Clients lacks only its Log.
	Clients             clientauth.Config
	FilterClientHeaders bool

	profile profile.Config
}

// Log concerns the router's own log.
type Log struct {
	// Format is auto, text or json.
	Format string
	Level  zapcore.Level
	// Verbosity is klog's.
	Verbosity int
}

// Access concerns access logs.
type Access struct {
	// JSON is a file for JSON lines, "-" for standard output, or empty.
	JSON string

	// SyslogAddress is empty when SyslogLevel lets no access line through.
	SyslogAddress, SyslogLevel, SyslogFacility, SyslogFormat string
	SyslogMaxLength                                          int

	SkipEmpty                       bool
	RequestHeaders, ResponseHeaders []Capture
	// Cookie has an empty Name when none is captured. The Name is a prefix of
	// "name=value".
	Cookie Capture
}

// Capture names a header or cookie to be logged.
type Capture struct {
	Name      string
	MaxLength int
}

// Admin concerns the port of the probes, the metrics and the status page.
type Admin struct {
	// Address is host:port, or empty when the port is off.
	Address string
	// Username and Password hold the contents of their files, if those are given.
	Username, Password string

	CertFile, KeyFile string
	Profile           *profile.Profile

	ServerThreshold int
	// Exported are HAProxy's column numbers. None means the default set.
	Exported        []int
	RouteHistograms bool

	port    int
	profile profile.Config
}
