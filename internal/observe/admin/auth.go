package admin

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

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
	guesses            guesses
	hasTLS             bool
	review             Review
	log                *zap.Logger
}

func newGuard(c *Config, next http.Handler) *guard {
	return &guard{
		next: next, review: c.Review, log: c.Log, hasTLS: c.CertFile != "",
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
	switch {
	case status == http.StatusTooManyRequests:
		w.Header().Set("Retry-After", strconv.Itoa(int(clientPace.interval/time.Second)))
	case status == http.StatusUnauthorized && g.exposed(r): // A browser would ask for the password.
		status, why = http.StatusForbidden, useTLS
	case status == http.StatusUnauthorized && g.hasPassword:
		w.Header().Set("WWW-Authenticate", `Basic realm="zonerouter", charset="UTF-8"`)
	}
	http.Error(w, why, status)
}

const useTLS = "this port has a certificate, so it takes passwords and tokens only over https"

// exposed reports whether a request has crossed a network in clear without need.
func (g *guard) exposed(r *http.Request) bool {
	return g.hasTLS && !sessionOf(r).secure() && !isLocal(r)
}

func clientOf(r *http.Request) netip.Addr {
	client, _ := netip.ParseAddrPort(r.RemoteAddr) // The zero address is trusted with nothing.
	return client.Addr().Unmap()
}

func isLocal(r *http.Request) bool { return clientOf(r).IsLoopback() }

func (g *guard) judge(r *http.Request) (status int, why string) {
	username, password, basic := r.BasicAuth()
	switch {
	case r.Header.Get("Authorization") != "" && g.exposed(r):
		return http.StatusForbidden, useTLS
	case g.hasPassword && basic:
		return g.judgePassword(r, matches(username, g.username)&matches(password, g.password) == 1)
	case g.review != nil:
		return g.judgeToken(r)
	case g.hasPassword:
		return http.StatusUnauthorized, "a name and password are needed"
	}
	if !isLocal(r) {
		return http.StatusForbidden, "only loopback clients are served until STATS_USERNAME and STATS_PASSWORD are set"
	}
	// Otherwise any web site could read the page, by pointing its own name at 127.0.0.1.
	if r.URL.Path != "/metrics" && !isLiteralOrLocal(r.Host) {
		return http.StatusForbidden, "ask for localhost or an IP address, or set STATS_USERNAME and STATS_PASSWORD"
	}
	return http.StatusOK, ""
}

// judgePassword tells a client that has guessed too often nothing, not even that
// it is right. A connection that has logged in is not held to its neighbours' guesses.
func (g *guard) judgePassword(r *http.Request, right bool) (status int, why string) {
	session := sessionOf(r)
	heard := right && session.loggedIn || g.guesses.admit(clientOf(r), right, time.Now())
	session.loggedIn = heard && right
	switch {
	case !heard:
		return http.StatusTooManyRequests, "too many wrong passwords; try again later"
	case !right:
		return http.StatusUnauthorized, "wrong name or password"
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
