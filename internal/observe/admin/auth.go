package admin

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"go.uber.org/zap"
)

// Review asks the cluster whether the holder of a token may use a subresource
// of this router, "metrics" or "debug". An empty token is the anonymous user.
// It returns nil, [ErrUnknownToken], [ErrDenied], or why it could not tell.
type Review func(ctx context.Context, token, verb, subresource string) error

// The refusals of a [Review].
var (
	ErrUnknownToken = errors.New("the token is not valid")
	ErrDenied       = errors.New("access denied")
)

// verbs are those that Kubernetes gives the methods.
var verbs = map[string]string{
	"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete",
}

// guard lets only authenticated requests through.
type guard struct {
	next        http.Handler
	hasPassword bool
	// Digests, so that comparing takes the same time whatever the lengths.
	username, password [sha256.Size]byte
	review             Review
	log                *zap.Logger
}

func newGuard(c *Config, next http.Handler) *guard {
	return &guard{
		next: next, review: c.Review, log: c.Log,
		hasPassword: c.Username != "" && c.Password != "",
		username:    sha256.Sum256([]byte(c.Username)), password: sha256.Sum256([]byte(c.Password)),
	}
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, why := g.judge(r)
	if status == http.StatusOK {
		g.next.ServeHTTP(w, r)
		return
	}
	if status == http.StatusUnauthorized && g.hasPassword {
		w.Header().Set("WWW-Authenticate", `Basic realm="zonerouter", charset="UTF-8"`)
	}
	http.Error(w, why, status)
}

func (g *guard) judge(r *http.Request) (status int, why string) {
	username, password, basic := r.BasicAuth()
	switch {
	case g.hasPassword && basic:
		if matches(username, g.username)&matches(password, g.password) == 0 {
			return http.StatusUnauthorized, "wrong name or password"
		}
		return http.StatusOK, ""
	case g.review != nil:
		return g.judgeToken(r)
	case g.hasPassword:
		return http.StatusUnauthorized, "a name and password are needed"
	}
	if client, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !client.Addr().IsLoopback() {
		return http.StatusForbidden, "only loopback clients are served until STATS_USERNAME and STATS_PASSWORD are set"
	}
	// Otherwise any web site could read the page, by pointing its own name at 127.0.0.1.
	if r.URL.Path != "/metrics" && !isLiteralOrLocal(r.Host) {
		return http.StatusForbidden, "ask for localhost or an IP address, or set STATS_USERNAME and STATS_PASSWORD"
	}
	return http.StatusOK, ""
}

func (g *guard) judgeToken(r *http.Request) (status int, why string) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "bearer") {
		token = ""
	}
	subresource := "metrics"
	if strings.HasPrefix(r.URL.Path, "/debug/") {
		subresource = "debug"
	}
	verb, known := verbs[r.Method]
	if !known {
		return http.StatusMethodNotAllowed, "method not allowed"
	}
	switch err := g.review(r.Context(), token, verb, subresource); {
	case err == nil:
		return http.StatusOK, ""
	case errors.Is(err, ErrUnknownToken):
		return http.StatusUnauthorized, ErrUnknownToken.Error()
	case !errors.Is(err, ErrDenied):
		g.log.Warn("cannot review access to the stats port", zap.Error(err))
		return http.StatusInternalServerError, "the API server could not review this request"
	case token == "" && g.hasPassword && r.URL.Path == "/":
		// A browser asks for the password only after a 401.
		return http.StatusUnauthorized, "a name and password, or a token, are needed"
	}
	return http.StatusForbidden, "this needs the right to " + verb + " routers/" + subresource + " in the group route.openshift.io"
}

func matches(text string, digest [sha256.Size]byte) int {
	sum := sha256.Sum256([]byte(text))
	return subtle.ConstantTimeCompare(sum[:], digest[:])
}

func isLiteralOrLocal(authority string) bool {
	host := strings.ToLower((&url.URL{Host: authority}).Hostname())
	_, err := netip.ParseAddr(host)
	return err == nil || host == "localhost" || strings.HasSuffix(host, ".localhost")
}
