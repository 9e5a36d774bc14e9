package kube

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/statedir"
)

const (
	// grantLife is how long after its last review a token may read the metrics
	// while the API server cannot review it.
	grantLife = 6 * time.Hour
	// grantStep spaces the renewals of a grant, each of which is saved.
	grantStep = 5 * time.Minute
	// grantPatience is how long a review may take where a grant could stand in for
	// it. It is well within Prometheus's ten seconds.
	grantPatience = 2 * time.Second
	maxGrants     = 256
	grantsFile    = "cluster/scrapers.json"
)

// Verdict is the outcome of a review.
type Verdict uint8

// The verdicts.
const (
	Denied Verdict = iota
	UnknownToken
	Allowed
)

// Gate is a [Reviewer] that outlasts the API server: monitoring matters most
// while that is down. It is safe for concurrent use.
type Gate struct {
	reviewer *Reviewer
	state    *statedir.Dir
	log      *zap.Logger

	mu sync.Mutex
	// grants says when each token, by its digest, was last allowed to read the metrics.
	grants map[string]time.Time
}

// NewGate returns a gate that keeps its grants in state, which may be nil.
func NewGate(reviewer *Reviewer, state *statedir.Dir, log *zap.Logger) *Gate {
	g := &Gate{reviewer: reviewer, state: state, log: log, grants: map[string]time.Time{}}
	saved, err := statedir.Load[map[string]time.Time](state, grantsFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("the saved scrapers are ignored", zap.Error(err))
	}
	maps.Copy(g.grants, saved)
	return g
}

// Review says whether the holder of a token may apply a verb to a subresource of
// the router. If the API server cannot tell, the metrics stay open to those who
// have read them lately, and to the router's own account.
func (g *Gate) Review(ctx context.Context, token, verb, subresource string) (Verdict, error) {
	if verb != "get" || subresource != "metrics" {
		return g.ask(ctx, token, verb, subresource)
	}
	sum := sha256.Sum256([]byte(g.reviewer.router + "\n" + token))
	digest := hex.EncodeToString(sum[:])
	granted := g.granted(digest) || g.reviewer.client.usesToken(token)
	if granted {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, grantPatience)
		defer cancel()
	}
	verdict, err := g.ask(ctx, token, verb, subresource)
	switch {
	case err == nil:
		g.record(digest, verdict == Allowed)
	case granted:
		return Allowed, nil
	}
	return verdict, err
}

func (g *Gate) ask(ctx context.Context, token, verb, subresource string) (Verdict, error) {
	user, known, err := g.reviewer.Authenticate(ctx, token)
	if err != nil || !known {
		return UnknownToken, err
	}
	if allowed, err := g.reviewer.Authorize(ctx, user, verb, subresource); err != nil || !allowed {
		return Denied, err
	}
	return Allowed, nil
}

func (g *Gate) granted(digest string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	last, ok := g.grants[digest]
	return ok && time.Since(last).Abs() < grantLife
}

func (g *Gate) record(digest string, allowed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch last, known := g.grants[digest]; {
	case !allowed && !known, allowed && known && time.Since(last).Abs() < grantStep:
		return
	case allowed:
		g.grants[digest] = time.Now().UTC()
	default:
		delete(g.grants, digest)
	}
	maps.DeleteFunc(g.grants, func(_ string, last time.Time) bool { return time.Since(last) > grantLife })
	if len(g.grants) > maxGrants {
		delete(g.grants, slices.MinFunc(slices.Collect(maps.Keys(g.grants)), func(a, b string) int { return g.grants[a].Compare(g.grants[b]) }))
	}
	if err := statedir.Save(g.state, grantsFile, g.grants); err != nil {
		g.log.Warn("cannot save who has read the metrics", zap.Error(err))
	}
}

// usesToken reports whether the client itself logs in with that token. Whoever
// has it can read more from the cluster than from the router.
func (c *Client) usesToken(token string) bool {
	own := c.token
	if text, err := os.ReadFile(c.tokenFile); err == nil {
		own = strings.TrimSpace(string(text))
	}
	return own != "" && subtle.ConstantTimeCompare([]byte(own), []byte(token)) == 1
}
