package proxy

import (
	"cmp"
	"crypto/tls"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/table"
)

// Challenges has the answers by which the router proves to an ACME server that it serves a host.
type Challenges interface {
	// KeyAuthorization is for HTTP-01. It is empty unless that challenge is open.
	KeyAuthorization(subject table.Subject, token string) string
	// Proof is for TLS-ALPN-01. It is nil unless one is open.
	Proof(table.Subject) *tls.Certificate
}

const (
	challengePath     = "/.well-known/acme-challenge/"
	challengeProtocol = "acme-tls/1"
)

// answersChallenge comes before any rule, and so before redirects and guards.
// Every other token is left to the rules, for other ACME clients.
func (x *exchange) answersChallenge(challenges Challenges) bool {
	token, ok := strings.CutPrefix(x.Request.Target, challengePath)
	if !ok {
		return false
	}
	answer := challenges.KeyAuthorization(table.Subject{Tenant: x.client.Tenant, Host: hostKey(x.Lower(x.Request.Host))}, token)
	if answer == "" {
		return false
	}
	x.Reply.Add("content-type", "application/octet-stream")
	x.ReplyBody = []byte(answer)
	return true
}

// provingTLS returns config, or what also answers the open challenge of the client's
// server name. Such a handshake asks for no client certificate, so nothing may follow it.
func (c *client) provingTLS(challenges Challenges, config *tls.Config) *tls.Config {
	proof := challenges.Proof(table.Subject{Tenant: c.Tenant, Host: c.SNI})
	if proof == nil {
		return config
	}
	proving := config.Clone()
	proving.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Equal(hello.SupportedProtos, []string{challengeProtocol}) {
			return &tls.Config{Certificates: []tls.Certificate{*proof}, NextProtos: []string{challengeProtocol}, SessionTicketsDisabled: true}, nil
		}
		chosen, err := config.GetConfigForClient(hello)
		return cmp.Or(chosen, config), err
	}
	return proving
}
