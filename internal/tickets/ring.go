package tickets

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// period is how long one key seals tickets.
	period = 12 * time.Hour
	// pastPeriods is for how many more it opens them.
	pastPeriods = 2

	// seedLife is how long keys are derived from one seed.
	seedLife = 24 * time.Hour
	// seedNotice is how long a new seed is known before it is used, so that by
	// then every router has it.
	seedNotice = 10 * time.Minute

	seedSize = 32
	// maxSeeds bounds the keys that a foreign ticket is tried with.
	maxSeeds = 8
)

// Seed is a secret from which the keys of each period follow.
type Seed struct {
	From   time.Time `json:"from"`
	Secret []byte    `json:"secret"`
}

// Ring holds seeds, the oldest first. Its JSON is stored, and passed between releases.
type Ring []Seed

func (r Ring) usable() bool {
	return len(r) > 0 && len(r) <= maxSeeds && !slices.ContainsFunc(r, func(s Seed) bool { return len(s.Secret) < seedSize })
}

// rotated returns the ring with a new seed if the last is older than life, and
// without those that no valid ticket can stem from.
func (r Ring) rotated(now time.Time, life time.Duration) (_ Ring, changed bool) {
	// A seed from a router with a wrong clock must not put rotation off.
	next := slices.DeleteFunc(slices.Clone(r), func(s Seed) bool { return s.From.After(now.Add(seedLife)) })
	for len(next) > 1 && now.Sub(next[1].From) > (pastPeriods+1)*period {
		next = next[1:]
	}
	if len(next) > 0 && now.Sub(next[len(next)-1].From) < life {
		return next, len(next) != len(r)
	}
	seed := Seed{From: now.Add(seedNotice).UTC().Truncate(time.Second), Secret: make([]byte, seedSize)}
	_, _ = rand.Read(seed.Secret) // It never fails.
	return append(next[max(0, len(next)+1-maxSeeds):], seed), true
}

// keys returns the key that seals tickets now, and then all that open them. The
// next period's are among those, since routers' clocks differ.
func (r Ring) keys(now time.Time) (keys [][32]byte) {
	sealing := 0
	for i, seed := range r {
		if !seed.From.After(now) {
			sealing = i
		}
	}
	current := now.Unix() / int64(period/time.Second)
	for _, seed := range slices.Concat(r[sealing:], r[:sealing]) {
		for past := range int64(pastPeriods + 1) {
			keys = append(keys, seed.key(current-past))
		}
		keys = append(keys, seed.key(current+1))
	}
	return keys
}

// key is the same in every release, or a rollout would end all sessions.
func (s Seed) key(period int64) [32]byte {
	key, err := hkdf.Key(sha256.New, s.Secret, nil, "zonerouter session ticket key "+strconv.FormatInt(period, 10), 32)
	if err != nil {
		panic(err) // Only a secret of under 14 bytes is refused, and those are not usable.
	}
	return [32]byte(key)
}

const fileRemedy = `make one with "openssl rand -base64 48"`

// parseFile reads secrets in base64, one a line. The first is the one that seals.
func parseFile(text string) (ring Ring, err error) {
	// The base64 decoder skips a CR, and would join the lines that it ends into one secret.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		secret, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(secret) < seedSize {
			return nil, fmt.Errorf("line %d is not %d or more bytes in base64; %s", i+1, seedSize, fileRemedy)
		}
		if len(ring) == maxSeeds {
			return nil, fmt.Errorf("it holds more than %d secrets", maxSeeds)
		}
		ring = append(ring, Seed{Secret: secret})
	}
	if ring == nil {
		return nil, errors.New("it holds no secret; " + fileRemedy)
	}
	slices.Reverse(ring)
	return ring, nil
}
