package app

import (
	"context"
	"errors"
	"strings"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/acme"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/statedir"
)

func (c *Config) acmeConfig() acme.Config {
	a := c.settings.ACME
	return acme.Config{
		Directory: a.Directory, Public: strings.HasSuffix(a.Directory, ".api.letsencrypt.org/directory"), CAFile: a.CA, Email: a.Email,
		BindingID: a.BindingID, BindingKey: a.BindingKey, Challenges: a.Challenges, NewHosts: a.NewHosts, Standalone: c.settings.Standalone,
	}
}

var errNoHome = errors.New("--acme needs ROUTER_SERVICE_NAMESPACE, the namespace in which to keep its Secrets")

// openACME has the engine serve the certificates that the router obtains. It
// returns what starts the work, once the engine exists.
func (r *Router) openACME(engine *compile.Config) (start func(), err error) {
	if r.book == nil {
		return func() {}, nil
	}
	var store acme.Store = acme.NewFolder(r.state)
	if c := r.settings.Cluster; r.cluster != nil {
		if c.ServiceNamespace == "" {
			return nil, errNoHome
		}
		store = acme.NewSecrets(r.cluster.client, c.ServiceNamespace, c.Name)
	} else {
		r.log.Info("keeping certificates", zap.String("in", r.state.Path("acme")))
	}
	manager, err := acme.NewManager(r.book, store, r.state, r.log)
	if err != nil {
		return nil, err
	}
	r.observer.Metrics.Register(manager)
	r.takeVerdicts = append(r.takeVerdicts, manager.SetVerdicts)
	engine.Certifier = r.book
	engine.Sources++
	return func() {
		r.spawn(func(ctx context.Context) { manager.Follow(ctx, r.engine) })
		if r.cluster == nil {
			r.whileInCharge(manager.Run)
		} else {
			r.whileInCharge(func(ctx context.Context) { r.writeStatus(ctx, manager.Run) })
		}
	}, nil
}

// readCertificates gives a compiler those that have been obtained so far. After
// an error it takes every host for one that has yet to get its own.
func (c *Config) readCertificates(ctx context.Context, compiler *compile.Config) error {
	s := c.settings
	if !s.ACME.On {
		return nil
	}
	book := acme.NewBook(c.acmeConfig())
	if compiler.Certifier = book; s.Standalone {
		return book.Read(ctx, acme.NewFolder(statedir.At(s.State.Dir)))
	}
	if s.Cluster.ServiceNamespace == "" {
		return errNoHome
	}
	client, err := c.kubeClient()
	if err != nil {
		return err
	}
	defer client.Close()
	return book.Read(ctx, acme.NewSecrets(client, s.Cluster.ServiceNamespace, s.Cluster.Name))
}
