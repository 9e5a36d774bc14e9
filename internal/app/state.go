package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/source/saved"
	"github.com/zonerouter/zonerouter/internal/statedir"
	"github.com/zonerouter/zonerouter/internal/tickets"
)

// openState opens what outlasts the process. A folder that cannot be used is no
// reason to stop: a full disk must not keep the router from serving.
func (r *Router) openState() (err error) {
	s := r.settings.State
	r.state = statedir.At(s.Dir)
	if err := r.state.Prepare(); err != nil {
		r.log.Error("cannot use the state folder; see --state-dir", zap.Error(err))
	}
	r.tickets, err = tickets.New(tickets.Config{File: s.TicketKeyFile, Inherited: r.inherited().Tickets, State: r.state, Log: r.log})
	if err != nil {
		return fmt.Errorf("the ticket key file: %w", err)
	}
	r.follow(watched{"the ticket key file", []string{s.TicketKeyFile}, r.tickets.ReadFile})
	return nil
}

// openUpkeep starts to rotate the ticket keys, and reports on the state and on upgrades.
func (r *Router) openUpkeep() {
	var share tickets.Share
	if c := r.settings.Cluster; r.cluster != nil && c.ServiceNamespace != "" {
		share = func(ctx context.Context, change func([]byte) []byte) ([]byte, error) {
			return r.cluster.client.ChangeSecret(ctx, c.ServiceNamespace, c.Name+"-ticket-keys", "seeds.json", change)
		}
	}
	r.whileInCharge(func(ctx context.Context) { r.tickets.Run(ctx, share) })

	r.flag("state_in_use", "Whether the router serves from its saved state.", func() bool { return r.cluster != nil && r.cluster.saved.Age() > 0 })
	r.flag("state_save_failing", "Whether the last save of the state has failed.", func() bool { return r.cluster != nil && r.cluster.saved.Failing() })
	r.flag("upgrade_failed", "Whether the last upgrade has failed.", func() bool { return r.upgrades.failed.Load() != nil })
	r.gauge("old_processes", "Processes that still drain after an upgrade.", func() float64 { return float64(r.process.OldProcesses()) })
}

// savedConfig returns what decides whether a saved state may be used.
func (c *Config) savedConfig(client *kube.Client) saved.Config {
	s := c.settings
	scope := client.Host()
	for _, selector := range [][2]string{
		{"labels", s.Selectors.RouteLabels}, {"fields", s.Selectors.RouteFields}, {"namespace", s.Selectors.Namespace},
		{"namespace-labels", s.Selectors.NamespaceLabels}, {"project-labels", s.Selectors.ProjectLabels},
	} {
		if selector[1] != "" {
			scope += fmt.Sprintf(" --%s=%q", selector[0], selector[1])
		}
	}
	return saved.Config{Dir: statedir.At(s.State.Dir), Scope: scope, MaxAge: s.State.MaxAge, Log: c.Log}
}

var errStateTooOld = errors.New("the API server cannot be reached, and the saved state has grown too old")

// openSaved puts the saved state between the cluster and the engine.
func (r *Router) openSaved(config *Config, watch *kube.Config) {
	c, notes := r.cluster, notes{}
	keep := config.savedConfig(c.client)
	keep.Dir, keep.Recall = r.state, notes.recall
	keep.Stale = func() time.Duration { return c.source.Stale() }
	keep.List = func(ctx context.Context) ([]object.Event, error) { return c.client.Snapshot(ctx, config.kubeConfig()) }
	if r.inherited().SeesCluster {
		keep.MaxAge = 0
	}
	c.saved = saved.New(keep)
	watch.Listed, watch.Fallback, watch.Remembers = c.saved.Listed, c.saved.Restore, c.saved.Holds
	r.whileInCharge(c.saved.Keep)
	r.vetoes = append(r.vetoes, func() error {
		if c.saved.Expired() {
			return errStateTooOld
		}
		return nil
	})

	type location struct {
		Zone    string   `json:"zone"`
		Routers []string `json:"routers"`
	}
	located := watch.Self.Located
	locate := noted(notes, c.saved, "location", func(l location) { located(l.Zone, l.Routers) })
	watch.Self.Located = func(zone string, routers []string) { locate(location{zone, routers}) }
	if watch.Self.Home != nil {
		watch.Self.Home = noted(notes, c.saved, "home", watch.Self.Home)
	}
}

// notes says by name who is given a note that is restored.
type notes map[string]func([]byte)

func (n notes) recall(name string, note []byte) {
	if take := n[name]; take != nil {
		take(note)
	}
}

// noted returns take, changed so that its last value is saved, and given to it
// again if the router starts from the saved state.
func noted[T any](n notes, store *saved.Source, name string, take func(T)) func(T) {
	n[name] = func(note []byte) {
		var value T
		if json.Unmarshal(note, &value) == nil {
			take(value)
		}
	}
	return func(value T) {
		note, _ := json.Marshal(value) // A note that is nil is removed.
		store.Note(name, note)
		take(value)
	}
}

// lastSaveTimeout keeps a stuck disk from holding up a stop or an upgrade.
const lastSaveTimeout = 2 * time.Second

// saveState leaves the newest state to the next process.
func (r *Router) saveState() {
	if r.cluster == nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.life, lastSaveTimeout)
	r.tasks.Go(func() {
		defer cancel()
		r.cluster.saved.Save(ctx)
	})
	<-ctx.Done()
}
