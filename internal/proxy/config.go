package proxy

import (
	"crypto/tls"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/tls/clientauth"
)

// Config holds the router-wide settings of the request path. A size or a time
// that is zero takes the stock router's default.
type Config struct {
	// Registry is required. The caller closes it after Shutdown.
	Registry *upstream.Registry
	Log      *zap.Logger
	// Observer is required of a server that serves, and does not only trace.
	Observer record.Observer
	// Tracer is nil unless tracing is on.
	Tracer record.Tracer
	// Listen opens the port of a route's listener.
	Listen func(address string) (*netio.Listener, error)

	// MaxConnections limits client connections; the excess waits unaccepted.
	MaxConnections int
	// BufferSize limits a head after the router's edits. Of it, RewriteSize is
	// reserved for those, and the rest limits a head as it arrives.
	BufferSize, RewriteSize int

	ClientTimeout    time.Duration
	HeadTimeout      time.Duration
	KeepAliveTimeout time.Duration
	InspectDelay     time.Duration
	ClientFinTimeout time.Duration
	ServerFinTimeout time.Duration

	// ProxyProtocol requires a PROXY header on the HTTP and HTTPS ports.
	ProxyProtocol bool
	// TrustedProxies, if there are any, are the only peers whose PROXY header is
	// expected. Their X-Forwarded-For names the client.
	TrustedProxies forwarded.Proxies
	// PublicHTTPPort and PublicHTTPSPort, if set, are what clients dial to reach those ports.
	PublicHTTPPort, PublicHTTPSPort int
	// IgnoreProbes neither answers nor records a connection that sends nothing.
	IgnoreProbes bool
	// AbortOnClose takes a client's end of input as a wish to cancel.
	AbortOnClose bool
	// IdleCloseOnResponse gives idle connections one more response in a drain.
	IdleCloseOnResponse bool

	// TLS supplies versions, ciphers and groups. It may be nil.
	TLS *tls.Config
	// ClientAuth may be nil.
	ClientAuth *clientauth.Verifier
	// Challenges is nil unless the router obtains certificates.
	Challenges Challenges
	// Tickets seals and opens session tickets. By default only this server has the keys.
	Tickets      TicketKeys
	StrictSNI    bool
	DisableHTTP2 bool
	// AltSvc tells the HTTPS port's clients of [Server.ServeHTTP3].
	AltSvc bool
	// StockALPN offers HTTP/2 only on a certificate that one route owns.
	StockALPN bool

	// Filters are added to every rule that has a target.
	Filters []table.Filter
	Env     filter.Env
	// HeaderCase lists header names as they should be spelled in HTTP/1.
	HeaderCase []string
	// CompressTypes are the prefixes of Content-Type to gzip.
	CompressTypes []string
}

func (c *Config) setDefaults() {
	orDefault(&c.MaxConnections, 50000)
	orDefault(&c.BufferSize, 32768)
	orDefault(&c.RewriteSize, 8192)
	orDefault(&c.ClientTimeout, 30*time.Second)
	orDefault(&c.HeadTimeout, 10*time.Second)
	orDefault(&c.KeepAliveTimeout, 300*time.Second)
	orDefault(&c.InspectDelay, 5*time.Second)
	orDefault(&c.ClientFinTimeout, time.Second)
	orDefault(&c.ServerFinTimeout, time.Second)
	orDefault[TicketKeys](&c.Tickets, new(tls.Config))
	orDefault(&c.Log, zap.NewNop())
}

func orDefault[T comparable](setting *T, value T) {
	if *setting == *new(T) {
		*setting = value
	}
}

// MaxHead returns the limit on a head as it arrives. As in the stock router, no
// more than half of the buffer is ever reserved.
func (c Config) MaxHead() int {
	c.setDefaults()
	return c.BufferSize - min(c.RewriteSize, c.BufferSize/2)
}
