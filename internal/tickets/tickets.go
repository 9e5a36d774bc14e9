// Package tickets keeps the keys of TLS session tickets, so that a session
// resumes after a restart, and on any router that shares them.
//
// What routers share is a [Ring] of seeds. Each derives the same keys from it and
// the time, so they go on rotating in step while they cannot talk. Seeds are
// replaced too, and then forgotten, unless they are the operator's own.
package tickets

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/statedir"
)

const (
	stateFile = "ticket-keys.json"
	// tick is how often the keys are brought up to date. It is well within seedNotice.
	tick = time.Minute
	// firstRetry is how soon a failure to share is tried again, at first.
	firstRetry = time.Second
)

// Share replaces a value that all routers see by what change makes of it, and
// returns the outcome. It calls change again if another router was faster.
type Share func(ctx context.Context, change func(old []byte) []byte) ([]byte, error)

// Config says where the first seeds come from. The first that is given counts.
type Config struct {
	// File holds the operator's secrets.
	File string
	// Inherited are those of the process that this one replaces.
	Inherited Ring
	// State also keeps the seeds, unless they are from File. It may be nil.
	State *statedir.Dir
	Log   *zap.Logger
}

// Keys seals and opens tickets. It is safe for concurrent use.
type Keys struct {
	config Config
	sealer tls.Config

	mu   sync.Mutex
	ring Ring
}

// New returns keys that are ready for use, and rotate once [Keys.Run] runs.
func New(config Config) (*Keys, error) {
	config.Log = cmp.Or(config.Log, zap.NewNop())
	k := &Keys{config: config}
	if config.File != "" {
		return k, k.ReadFile()
	}
	ring := config.Inherited
	if !ring.usable() {
		var err error
		if ring, err = statedir.Load[Ring](config.State, stateFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
			config.Log.Warn("the saved ticket keys are ignored", zap.Error(err))
		}
	}
	if !ring.usable() {
		ring = nil
	}
	ring, _ = ring.rotated(time.Now(), 2*seedLife)
	k.use(ring, time.Now())
	return k, nil
}

// EncryptTicket is [tls.Config.EncryptTicket].
func (k *Keys) EncryptTicket(state tls.ConnectionState, session *tls.SessionState) ([]byte, error) {
	return k.sealer.EncryptTicket(state, session)
}

// DecryptTicket is [tls.Config.DecryptTicket].
func (k *Keys) DecryptTicket(ticket []byte, state tls.ConnectionState) (*tls.SessionState, error) {
	return k.sealer.DecryptTicket(ticket, state)
}

// Ring returns the seeds for a successor. Those of a file are not passed on.
func (k *Keys) Ring() Ring {
	if k.config.File != "" {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.ring
}

// ReadFile reads the operator's file again. After an error nothing has changed.
func (k *Keys) ReadFile() error {
	text, err := os.ReadFile(k.config.File)
	if err != nil {
		return err
	}
	ring, err := parseFile(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", k.config.File, err)
	}
	k.use(ring, time.Now())
	return nil
}

// use derives the keys of that time from ring, or with nil from the present one.
func (k *Keys) use(ring Ring, now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if ring != nil {
		k.ring = ring
	}
	k.sealer.SetSessionTicketKeys(k.ring.keys(now))
}

// Run rotates and saves the keys until ctx ends, with the other routers unless
// share is nil.
func (k *Keys) Run(ctx context.Context, share Share) {
	if k.config.File != "" {
		share = nil
	}
	var saved Ring
	var told string
	for retry := firstRetry; ctx.Err() == nil; {
		wait, err := tick, k.rotate(ctx, share, time.Now())
		if err != nil {
			wait, retry = retry, min(2*retry, tick)
		}
		if news := fmt.Sprint(err); share != nil && news != told && ctx.Err() == nil {
			if told = news; err == nil {
				k.config.Log.Info("sharing ticket keys with the other routers")
			} else {
				k.config.Log.Info("cannot share ticket keys for now, so this router keeps those that it has", zap.Error(err))
			}
		}
		if ring := k.Ring(); !reflect.DeepEqual(ring, saved) {
			saved = ring
			if err := statedir.Save(k.config.State, stateFile, ring); err != nil {
				k.config.Log.Warn("cannot save the ticket keys", zap.Error(err))
			}
		}
		pause.For(ctx, wait)
	}
}

// rotate brings the keys up to date, and returns why they could not be shared.
func (k *Keys) rotate(ctx context.Context, share Share, now time.Time) (err error) {
	ring, life := k.Ring(), seedLife
	if ring == nil {
		k.use(nil, now)
		return nil
	}
	if share != nil {
		var shared Ring
		if shared, err = agree(ctx, share, now); err == nil {
			k.use(shared, now)
			return nil
		}
		life *= 2 // Routers that are cut off agree for as long as none makes a seed.
	}
	ring, _ = ring.rotated(now, life)
	k.use(ring, now)
	return err
}

// agree returns the shared ring. If there is none it starts a new one, so that
// emptying the shared place gets rid of seeds that have leaked.
func agree(ctx context.Context, share Share, now time.Time) (Ring, error) {
	text, err := share(ctx, func(old []byte) []byte {
		ring, changed := parseRing(old).rotated(now, seedLife)
		if !changed {
			return old
		}
		text, _ := json.Marshal(ring) // These types always encode.
		return text
	})
	if err != nil {
		return nil, err
	}
	if ring := parseRing(text); ring != nil {
		return ring, nil
	}
	return nil, errors.New("the shared keys were not stored as they were written")
}

// parseRing returns nil for anything but a usable ring.
func parseRing(text []byte) (ring Ring) {
	if json.Unmarshal(text, &ring) != nil || !ring.usable() {
		return nil
	}
	return ring
}
