package saved

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/statedir"
)

// bytesPerSecond is the most that saving writes, on average, however the cluster churns.
const bytesPerSecond = 1 << 20

// Keep saves the objects as they change, from when the source is live until ctx ends.
func (s *Source) Keep(ctx context.Context) {
	defer s.release()
	select {
	case <-s.live:
	case <-ctx.Done():
	}
	for ctx.Err() == nil && !s.cfg.Dir.Frozen() {
		written := s.Save(ctx)
		pause.For(ctx, max(s.cfg.Interval, time.Duration(written)*time.Second/bytesPerSecond))
	}
}

func (s *Source) release() {
	s.saving.Lock()
	defer s.saving.Unlock()
	if s.file != nil {
		s.file.Close()
	}
}

// Save brings the file up to date now, if the source is live, and returns how
// many bytes of objects that took. A failure is logged, and tried again next time.
func (s *Source) Save(ctx context.Context) (written int64) {
	select {
	case <-s.live:
	default:
		return 0
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	written, err := s.save(ctx)
	switch {
	case s.cfg.Dir.Frozen() || s.failing.Swap(err != nil) == (err != nil):
	case err != nil:
		s.cfg.Log.Error("cannot save the state, so a start without the API server would find an old one or none; trying again", zap.Error(err))
	default:
		s.cfg.Log.Info("the state is being saved again")
	}
	return written
}

func (s *Source) save(ctx context.Context) (written int64, err error) {
	if s.cfg.Dir.Frozen() {
		return 0, nil
	}
	asOf := time.Now().Add(-s.cfg.Stale()).UTC().Truncate(time.Second)
	s.mu.Lock()
	changes := s.changes
	s.changes = map[object.Key][]byte{}
	s.mu.Unlock()

	if len(changes) == 0 && s.intact() {
		if !asOf.After(s.confirmed.AsOf) {
			return 0, nil
		}
		renewed := confirmation{Objects: s.confirmed.Objects, AsOf: asOf}
		if err = statedir.Save(s.cfg.Dir, confirmationFile, renewed); err == nil {
			s.confirmed = renewed
		}
		return 0, err
	}
	if err = s.rewrite(ctx, asOf, changes); err != nil {
		s.mu.Lock()
		maps.Copy(changes, s.changes)
		s.changes = changes
		s.mu.Unlock()
	}
	return s.size, err
}

// intact reports whether the last save is still in place, as far as a glance tells.
func (s *Source) intact() bool {
	info, err := os.Stat(s.cfg.Dir.Path(objectsFile))
	return s.file != nil && err == nil && info.Size() == s.size
}

func (s *Source) rewrite(ctx context.Context, asOf time.Time, changes map[object.Key][]byte) error {
	earlier, err := s.earlier(ctx)
	if err != nil {
		return err
	}
	var sum []byte
	file, err := s.cfg.Dir.Replace(objectsFile, func(to io.Writer) (err error) {
		sum, err = writeObjects(to, header{Scope: s.cfg.Scope, AsOf: asOf}, func(w writer) error {
			for key, data := range changes {
				if data != nil {
					w.object(key, data)
				}
			}
			return earlier(func(key object.Key, data []byte) {
				if _, changed := changes[key]; !changed && data != nil {
					w.object(key, data)
				}
			})
		})
		return err
	})
	if err != nil {
		return err
	}
	if s.file != nil {
		s.file.Close()
	}
	s.file, s.confirmed = file, confirmation{Objects: sum, AsOf: asOf}
	s.size, err = file.Seek(0, io.SeekCurrent)
	return err
}

// earlier returns what visits the objects as they were before the present changes.
func (s *Source) earlier(ctx context.Context) (each func(visit func(object.Key, []byte)) error, err error) {
	listed := map[object.Key][]byte{}
	if s.file != nil {
		r, err := openObjects(s.file)
		if err == nil {
			return r.each, nil
		}
		// What the list has that the watch has not shown yet is among the next changes.
		events, failure := s.cfg.List(ctx)
		if failure != nil {
			return nil, errors.Join(err, failure)
		}
		encode(listed, events)
		s.mu.Lock()
		maps.Copy(listed, s.notes)
		s.mu.Unlock()
	}
	return func(visit func(object.Key, []byte)) error {
		for key, data := range listed {
			visit(key, data)
		}
		return nil
	}, nil
}
