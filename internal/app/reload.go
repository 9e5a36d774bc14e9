package app

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/settings"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/watch"
)

// watched is something that is read again when one of its files changes.
type watched struct {
	name  string
	files []string
	// load puts it into service, or returns an error and changes nothing.
	load func() error
}

// Reload reads the config file, the default certificate, the CAs and the error
// pages again, as SIGHUP does. They are also watched, so this is only needed
// where the kernel reports no changes, as on NFS. The outcome is logged.
// It also reopens the access log.
func (r *Router) Reload() {
	r.ReopenLogs()
	pause.Wake(r.hangups)
}

// ReopenLogs lets go of an access log that has been rotated, as SIGUSR1 does.
func (r *Router) ReopenLogs() { r.observer.Access.Reopen() }

// follow registers w, whose first load is up to the caller. Only regular files
// and missing ones are followed: a pipe gives its contents once.
func (r *Router) follow(w watched) {
	w.files = slices.DeleteFunc(slices.Clone(w.files), func(file string) bool {
		info, err := os.Stat(file)
		return file == "" || err == nil && !info.Mode().IsRegular() && !info.IsDir()
	})
	if len(w.files) > 0 {
		r.watched = append(r.watched, w)
	}
}

// watchFiles starts following all that was registered.
func (r *Router) watchFiles() error {
	var files []string
	for _, w := range r.watched {
		files = append(files, w.files...)
	}
	if files == nil {
		return nil
	}
	watcher, err := watch.New(files...)
	if err != nil {
		return err
	}
	changes := make(chan []string)
	r.spawn(func(ctx context.Context) {
		watcher.Run(ctx, func(changed []string) {
			select {
			case changes <- changed:
			case <-ctx.Done():
			}
		})
	})
	// Whatever changed between its first load and now would otherwise be missed.
	r.reload(files, zap.NewNop())
	r.watching = true
	r.spawn(func(ctx context.Context) {
		for {
			select {
			case changed := <-changes:
				r.reload(changed, r.log)
			case <-r.hangups:
				r.reload(files, r.log)
			case <-ctx.Done():
				return
			}
		}
	})
	return nil
}

func (r *Router) reload(changed []string, log *zap.Logger) {
	for _, w := range r.watched {
		if !slices.ContainsFunc(w.files, func(file string) bool {
			return slices.ContainsFunc(changed, func(c string) bool { return c == file || filepath.Dir(c) == file })
		}) {
			continue
		}
		err := w.load()
		if r.noteReload(w, err); err != nil {
			log.Error("cannot reload "+w.name+", so nothing has changed", zap.Error(err))
		} else {
			log.Info("reloaded " + w.name)
		}
	}
}

// noteReload keeps a failure for the tools to show, until the next success.
func (r *Router) noteReload(w watched, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		delete(r.unloaded, w.name)
		return
	}
	p := object.Problem{Warning: true, Message: fmt.Sprintf("cannot read %s: %v", w.name, err)}
	// What has failed from the start has no good version.
	if was, failed := r.unloaded[w.name]; was.Kept || !failed && r.watching {
		p = object.Problem{Kept: true, Message: fmt.Sprintf("an edit of %s is refused: %v; the last good version is serving", w.name, err)}
	}
	if w.name == configFile {
		p.Key.Kind = object.Direct
	}
	r.unloaded[w.name] = p
}

const configFile = "the config file"

// watchConfig applies the config file's routes, listeners and certificates as
// they change. For any other change it has a new process take over.
func (r *Router) watchConfig(own *direct.Source) {
	r.follow(watched{configFile, []string{r.settings.File, r.settings.Direct.Include}, func() error {
		next, changed, err := r.settings.Reload()
		if err != nil {
			return err
		}
		if len(changed) == 0 && (next.Standalone != r.settings.Standalone && !next.Direct.Empty() || opensMore(r.settings.Listen, next.Listen)) {
			changed = []string{"the ports or the source that the routes and listeners call for"}
		}
		if next.Direct.ListensForHTTPS() && r.defaultCertificate.Load() == nil {
			if err := r.setDefaultCertificate(); err != nil {
				return err
			}
		}
		r.drainZones(next)
		// Should the new process fail, this one at least has the new routes.
		err = own.Set(next.Direct)
		switch names := zap.String("settings", strings.Join(changed, ", ")); {
		case len(changed) == 0 || r.tenure.Err() != nil:
			r.upgrades.settingsAgree()
		case r.process.Upgradable():
			r.log.Info("these settings have changed, and need a new process", names)
			r.upgrades.ask(upgradeRequest{unasked: true})
		default:
			r.log.Warn("these settings have changed, and need a restart to take effect", names)
		}
		return err
	}})
}

func opensMore(was, is settings.Listen) bool {
	return was.HTTPPort == settings.Off && is.HTTPPort != settings.Off || was.HTTPSPort == settings.Off && is.HTTPSPort != settings.Off
}
