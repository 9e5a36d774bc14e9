package admin

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
)

// session is what is known of a connection. Only its requests use it, in turn.
type session struct {
	conn     net.Conn
	loggedIn bool
}

type sessionKey struct{}

// withSession is an [http.Server.ConnContext].
func withSession(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, sessionKey{}, &session{conn: conn})
}

func sessionOf(r *http.Request) *session {
	if s, ok := r.Context().Value(sessionKey{}).(*session); ok {
		return s
	}
	return new(session)
}

func (s *session) secure() (secure bool) {
	if either, ok := s.conn.(*eitherConn); ok {
		_, secure = either.chosen.(*tls.Conn)
	}
	return secure
}
