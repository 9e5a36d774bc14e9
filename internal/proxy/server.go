package proxy

import (
	"context"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/http3"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Server carries traffic for the routes that it has been given.
type Server struct {
	config    Config
	codecs    message.Config
	spellings map[string]string
	// rareLog is for what clients can bring about again and again.
	rareLog *zap.Logger

	routes             routes
	defaultCertificate atomic.Pointer[table.Certificate]
	pages              atomic.Pointer[customPages]

	governor     *budget.Governor // nil without Govern
	stopGovernor sync.Once

	quicCounts http3.Counts

	listeners listeners
	clients   clientSet
	slots     slots
	// maxHelpers limits the further goroutines that accept from one port.
	maxHelpers int32
	draining   atomic.Bool
	stopped    chan struct{}
	stop       sync.Once
	running    sync.WaitGroup // those that accept
}

// New returns a server with no routes and no listeners.
func New(config Config) *Server {
	config.setDefaults()
	s := &Server{
		config:  config,
		rareLog: rarely(config.Log),
		slots:   slots{limit: int32(min(config.MaxConnections, math.MaxInt32)), freed: make(chan struct{}, 1)},
		// Accepting is less than a quarter of the work of even the shortest connection.
		maxHelpers: int32(percpu.Shards / 4),
		clients:    clientSet{shards: percpu.New[clientList]()},
		stopped:    make(chan struct{}),
	}
	s.codecs = message.Config{
		MaxHead:         config.MaxHead(),
		HeadTimeout:     config.HeadTimeout,
		IdleTimeout:     config.KeepAliveTimeout,
		ClientTimeout:   config.ClientTimeout,
		FinTimeout:      config.ClientFinTimeout,
		KeepIdleOnDrain: config.IdleCloseOnResponse,
		OnPanic:         s.logPanic,
	}
	for _, name := range config.HeaderCase {
		if s.spellings == nil {
			s.spellings = map[string]string{}
		}
		if message.IsToken(name) {
			s.spellings[strings.ToLower(name)] = name
		}
	}
	s.routes.own = new(scope)
	s.routes.byID, s.routes.scopes, s.routes.listening = map[table.ID]*route{}, map[string]*scope{"": s.routes.own}, map[string]*table.Listener{}
	s.pages.Store(new(customPages))
	return s
}

// Shutdown takes no new client, and lets those that are connected finish, even
// if they still wait to be accepted. When ctx ends, it cuts whatever is left and
// returns how many connections that was.
func (s *Server) Shutdown(ctx context.Context) (cut int) {
	s.draining.Store(true)
	s.listeners.end((*listener).Drain)
	s.drainQUIC()
	s.clients.each((*client).drain)

	done := make(chan struct{})
	go func() {
		s.running.Wait()
		s.slots.await(func() bool { return s.slots.count() == 0 }, nil)
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		s.stop.Do(func() { close(s.stopped) })
		s.listeners.end(func(l *listener) { l.Close() })
		s.clients.cut.Store(true)
		s.clients.each(func(c *client) {
			c.cut()
			cut++
		})
		for _, l := range s.listeners.quic {
			l.Close()
		}
		<-done
	}
	if s.governor != nil {
		s.stopGovernor.Do(s.governor.Stop)
	}
	s.routes.close()
	return cut
}

// Retire is Shutdown for a server that has a successor. There is no hurry then, so an idle
// connection is not closed under a request that may be setting out: it gets one more response.
func (s *Server) Retire(ctx context.Context) (cut int) {
	s.codecs.KeepIdleOnDrain = true // read only by those who have seen the drain
	return s.Shutdown(ctx)
}

// Connections returns how many client connections are open, and the limit.
func (s *Server) Connections() (open, limit int) { return s.slots.count(), s.config.MaxConnections }

// rarely returns a log that takes each message once in ten seconds.
func rarely(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, 10*time.Second, 1, 0)
	}))
}

func (s *Server) logPanic(value any) {
	s.rareLog.Error("a connection ended in a panic; please report this",
		zap.Any("panic", value), zap.StackSkip("stack", 1))
}
