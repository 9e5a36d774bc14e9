package ratelimit

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gomodule/redigo/redis"
	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/pause"
)

const (
	// storeTimeout is the most that a request waits at each step with the store.
	storeTimeout = 100 * time.Millisecond
	storeConns   = 32
	// beatInterval is how often a router says that it is there, and tries a store that is down.
	beatInterval = time.Second
)

// Both scripts go by the store's clock, in microseconds, so the routers' need not agree.
const clock = `local t = redis.call('TIME') local now = t[1] * 1e6 + t[2] `

var (
	takeScript = redis.NewScript(1, clock+`
local due = math.max(tonumber(redis.call('GET', KEYS[1]) or 0), now)
if due - now > tonumber(ARGV[2]) then return math.ceil(due - now - ARGV[2]) end
due = due + ARGV[1]
redis.call('SET', KEYS[1], string.format('%.1f', due), 'PX', math.ceil((due - now) / 1000))
return 0`)
	beatScript = redis.NewScript(1, clock+`
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - 5e6)
redis.call('EXPIRE', KEYS[1], 60)
return redis.call('ZCARD', KEYS[1])`)
)

var errStoreDown = errors.New("the store is down")

// Store is a [filter.LimitStore] in Valkey or Redis.
type Store struct {
	pool   redis.Pool
	prefix string
	known  func() int
	log    *zap.Logger
	up     atomic.Bool
	seen   atomic.Int64
}

// NewStore returns a store that is down until [Store.Run]. Routers of one name
// share their limits, and known says how many are known without the store.
func NewStore(url, name string, known func() int, log *zap.Logger) *Store {
	return &Store{prefix: "zonerouter:" + name + ":", known: known, log: log, pool: redis.Pool{
		MaxIdle: storeConns, MaxActive: storeConns, Wait: true, IdleTimeout: time.Minute,
		DialContext: func(ctx context.Context) (redis.Conn, error) {
			return redis.DialURLContext(ctx, url, redis.DialReadTimeout(storeTimeout), redis.DialWriteTimeout(storeTimeout), redis.DialTLSHandshakeTimeout(storeTimeout))
		},
	}}
}

// Run counts the routers, and finds out when the store is back, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	defer s.pool.Close()
	id := strconv.FormatUint(rand.Uint64(), 36)
	for first, failed := true, false; ; first = false {
		routers, err := s.run(beatScript, s.prefix+"routers", id, "")
		switch {
		case err != nil && !failed:
			s.log.Warn("cannot reach the store of rate limits, so each router enforces its share", zap.Int("routers", s.Routers()), zap.Error(err))
		case err == nil && (first || failed):
			s.log.Info("sharing rate limits through the store")
		}
		if failed = err != nil; !failed {
			s.seen.Store(routers)
		}
		s.up.Store(!failed)
		if !pause.For(ctx, beatInterval) {
			return
		}
	}
}

func (s *Store) run(script *redis.Script, key, first, second string) (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	conn, err := s.pool.GetContext(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	return redis.Int64(script.Do(conn, key, first, second))
}

// Take implements [filter.LimitStore].
func (s *Store) Take(key string, interval, slack time.Duration) (time.Duration, error) {
	if !s.up.Load() {
		return 0, errStoreDown
	}
	micros := func(d time.Duration) string { return strconv.FormatFloat(float64(d)/1e3, 'f', 3, 64) }
	wait, err := s.run(takeScript, s.prefix+key, micros(interval), micros(slack))
	if err != nil {
		s.up.Store(false)
	}
	return time.Duration(wait) * time.Microsecond, err
}

// Up reports whether limits are being shared.
func (s *Store) Up() bool { return s.up.Load() }

// Routers implements [filter.LimitStore].
func (s *Store) Routers() int { return max(1, int(s.seen.Load()), s.known()) }
