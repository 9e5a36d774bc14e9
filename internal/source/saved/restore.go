package saved

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/statedir"
)

const (
	// silence is how long the cluster may send nothing at start before it counts
	// as unreachable. An API server in a lost zone refuses nothing.
	silence = 750 * time.Millisecond
	// stall is the same once it has sent something. A cluster that is only slow
	// moves pods, and is worth waiting for.
	stall = 10 * time.Second
	// clockSlack is how far the clock may have been set back since the last save.
	clockSlack = time.Minute
	// restoreBatch bounds how many whole objects are in memory at a time.
	restoreBatch = 500
)

// Await restores the saved state if the cluster is silent, and withdraws its
// addresses when they are too old. It returns once the source is live, or ctx has ended.
func (s *Source) Await(ctx context.Context) {
	ticker := time.NewTicker(silence / 10)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.live:
			return
		case <-ticker.C:
		}
		s.mu.Lock()
		if time.Now().After(s.giveUp) {
			s.restore()
		}
		if s.Age() > s.cfg.MaxAge && !s.expired.Swap(true) {
			s.withdraw(hasAddresses)
			s.cfg.Log.Error("the saved state has grown too old, so its pods get no more traffic: others may have their addresses by now; see --state-max-age",
				zap.Duration("limit", s.cfg.MaxAge))
		}
		s.mu.Unlock()
	}
}

// Restore delivers the saved objects, unless that has been tried or is too late.
// It reports whether they are in use.
func (s *Source) Restore() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restore()
	return s.Age() > 0
}

func (s *Source) restore() {
	if s.tried || s.cfg.Dir == nil || s.cfg.MaxAge == 0 {
		return
	}
	s.tried, s.unconfirmed = true, map[object.Key]struct{}{}
	var batch []object.Event
	asOf, err := read(s.cfg, func(key object.Key, data []byte) {
		if _, newer := s.changes[key]; newer || s.listed[key.Kind] {
			return
		}
		if key.Kind == noteKind && s.cfg.Recall != nil {
			s.cfg.Recall(key.Name, slices.Clone(data))
		} else if e := (object.Event{Key: key}); e.Decode(data) == nil {
			s.unconfirmed[key] = struct{}{}
			if batch = append(batch, e); len(batch) == restoreBatch {
				s.sink.Apply(batch...)
				batch = nil
			}
		}
	})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.cfg.Log.Info("the cluster does not answer yet, and there is no saved state to start from")
	case err != nil:
		s.withdraw(func(object.Kind) bool { return true })
		s.cfg.Log.Warn("the saved state is ignored, so the router waits for the cluster", zap.Error(err))
	default:
		s.sink.Apply(batch...)
		s.restored.Store(&asOf)
		s.cfg.Log.Warn("the cluster does not answer, so the router starts from its saved state, and writes no status",
			zap.Duration("age", s.Age().Round(time.Second)), zap.Duration("limit", s.cfg.MaxAge), zap.Int("objects", len(s.unconfirmed)))
		s.sink.Synced()
	}
}

// Holds reports whether a usable saved state has objects of a kind.
func (s *Source) Holds(kind object.Kind) bool { return s.held()[kind] }

func kindsIn(cfg Config) map[object.Kind]bool {
	found := map[object.Kind]bool{}
	_, _ = read(cfg, func(key object.Key, _ []byte) { found[key.Kind] = true }) // Restoring reports any fault.
	return found
}

// Read returns the objects that a router would start from, and as of when they are.
func Read(cfg Config) (events []object.Event, asOf time.Time, err error) {
	asOf, err = read(cfg, func(key object.Key, data []byte) {
		if e := (object.Event{Key: key}); e.Decode(data) == nil {
			events = append(events, e)
		}
	})
	return events, asOf, err
}

// read visits the saved objects, if they are whole, this router's and young enough.
func read(cfg Config, visit func(object.Key, []byte)) (asOf time.Time, err error) {
	file, err := cfg.Dir.Open(objectsFile)
	if err != nil {
		return asOf, err
	}
	defer file.Close()
	r, err := openObjects(file)
	if err == nil {
		asOf, err = r.check(cfg)
	}
	if err == nil {
		err = r.each(visit)
	}
	if err != nil {
		return asOf, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return asOf, nil
}

func (r *reader) check(cfg Config) (asOf time.Time, err error) {
	asOf = r.AsOf
	// Without its confirmation the state only seems older than it is.
	if c, err := statedir.Load[confirmation](cfg.Dir, confirmationFile); err == nil && bytes.Equal(c.Objects, r.sum) {
		asOf = c.AsOf
	}
	switch age := time.Since(asOf); {
	case r.Scope != cfg.Scope:
		return asOf, fmt.Errorf("it is of %s, and this router serves %s", r.Scope, cfg.Scope)
	case age < -clockSlack:
		return asOf, fmt.Errorf("it is dated %s, which is still to come, so its age is unknown", asOf.Format(time.RFC3339))
	case age > cfg.MaxAge:
		return asOf, fmt.Errorf("it is %s old, and --state-max-age is %s", age.Round(time.Second), cfg.MaxAge)
	}
	return asOf, nil
}
