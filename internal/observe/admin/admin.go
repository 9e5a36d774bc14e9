// Package admin is the stats port: the probes, which anyone may ask, and behind
// authentication the metrics, the profiles, and the status page with its API.
//
// As in the stock router, the one port speaks both plain HTTP and TLS. Given a
// certificate, it takes credentials from other hosts only over TLS.
package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/tls/profile"
)

const (
	headTimeout = 10 * time.Second
	idleTimeout = 2 * time.Minute
	// writeTimeout is extended by a profile for as long as it samples.
	writeTimeout = time.Minute
	drainTimeout = 2 * time.Second
	maxHead      = 32 << 10
)

// Config configures a [Server].
type Config struct {
	// Username and Password turn on basic authentication if both are set.
	Username, Password string
	// Review judges bearer tokens. It is nil outside a cluster, where without a
	// password only loopback clients get more than the probes.
	Review Review

	// CertFile and KeyFile turn on TLS, with Profile if that is set.
	CertFile, KeyFile string
	Profile           *profile.Profile

	// Ready and Zone answer /healthz/ready and /healthz/zone.
	// One that is nil always passes.
	Ready, Zone func() error
	// Drain, if set, answers /healthz/drain. That needs no credentials, since the
	// API server's proxy strips them.
	Drain http.Handler

	Log *zap.Logger
}

// Server serves the stats port.
type Server struct {
	http        http.Server
	guarded     *http.ServeMux
	certificate *certificate // nil without TLS
	connections *connections
}

// New returns a server with the probes and the profiles.
func New(c Config) (*Server, error) {
	c.Log = cmp.Or(c.Log, zap.NewNop())
	s := &Server{guarded: http.NewServeMux(), connections: newConnections(maxConnections())}
	if c.CertFile != "" {
		var err error
		if s.certificate, err = loadCertificate(&c); err != nil {
			return nil, fmt.Errorf("certificate of the stats port: %w", err)
		}
	}

	// Not pprof.Cmdline: the command line may hold a password.
	s.guarded.HandleFunc("/debug/pprof/", pprof.Index)
	s.guarded.HandleFunc("/debug/pprof/profile", pprof.Profile)
	s.guarded.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	s.guarded.HandleFunc("/debug/pprof/trace", pprof.Trace)

	mux := http.NewServeMux()
	mux.Handle("/healthz", probe(nil))
	mux.Handle("/healthz/ready", probe(c.Ready))
	mux.Handle("/healthz/zone", probe(c.Zone))
	if c.Drain != nil {
		mux.Handle("GET /healthz/drain", c.Drain)
	}
	mux.Handle("/", newGuard(&c, http.NewCrossOriginProtection().Handler(s.guarded)))

	errorLog, _ := zap.NewStdLogAt(c.Log, zap.DebugLevel) // it fails only for an unknown level
	s.http = http.Server{
		Handler: http.MaxBytesHandler(mux, maxHead), ErrorLog: errorLog, MaxHeaderBytes: maxHead,
		ReadHeaderTimeout: headTimeout, ReadTimeout: writeTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		ConnState: s.connections.track, ConnContext: withSession,
	}
	return s, nil
}

// Handle serves a [http.ServeMux] pattern behind authentication. It may be called
// while the server runs.
func (s *Server) Handle(pattern string, handler http.Handler) { s.guarded.Handle(pattern, handler) }

// Serve answers the clients of l. It returns nil once l or the server is closed.
func (s *Server) Serve(l net.Listener) error {
	if s.certificate != nil {
		l = eitherListener{l, s.certificate.config}
	}
	if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// Drain gives the requests that have begun a moment to end. The listener must
// have been closed. Unlike [http.Server.Shutdown], it also answers a client that
// has connected and not yet asked.
func (s *Server) Drain() {
	s.http.SetKeepAlivesEnabled(false)
	for end := time.Now().Add(drainTimeout); s.connections.count() > 0 && time.Now().Before(end); {
		time.Sleep(5 * time.Millisecond)
	}
}

// Close closes the listeners and all connections.
func (s *Server) Close() error { return s.http.Close() }

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if check != nil {
			if err := check(); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprint(w, "ok")
	}
}
