package proxy

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// This file is about NTLM and Negotiate, which authenticate a connection and not
// a request (RFC 4559). Their rounds must all pass between one client connection
// and one pod connection, which only HTTP/1.1 can promise.

// authStep is what a header shows of such a scheme. Later ones say more.
type authStep uint8

const (
	authNone authStep = iota
	// authNamed is a scheme without a token, as in a first challenge.
	authNamed
	// authToken is most likely Kerberos, which usually takes one round.
	authToken
	// authNTLM is a token of NTLM, bare or wrapped by Negotiate.
	authNTLM
)

var errNeedsHTTP1 = errors.New("authenticating a connection needs HTTP/1.1")

// connectionAuth returns the most that the headers of this name show.
func connectionAuth(fields message.Fields, name string) (step authStep) {
	for _, f := range fields {
		if f.Name != name {
			continue
		}
		for list, element := f.Value, ""; list != ""; {
			element, list = message.NextElement(list)
			step = max(step, stepOf(element))
		}
	}
	return step
}

func stepOf(element string) authStep {
	ntlm := message.HasPrefixFold(element, "ntlm")
	if !ntlm && !message.HasPrefixFold(element, "negotiate") {
		return authNone
	}
	blank := strings.IndexAny(element, " \t")
	if blank < 0 {
		return authNamed
	}
	token, _ := base64.StdEncoding.DecodeString(message.TrimBlanks(element[blank:])) // as far as it is valid
	if ntlm || bytes.Contains(token, []byte("NTLMSSP\x00")) {
		return authNTLM
	}
	return authToken
}

// isGRPC needs both signs: Firefox asks for trailers too, and gRPC-Web does not.
func isGRPC(req *message.Request) bool {
	kind, _ := req.Fields.Last("content-type")
	return req.AcceptsTrailers && message.HasPrefixFold(kind, "application/grpc") && !message.HasPrefixFold(kind, "application/grpc-web")
}

// mayRelayChallenge takes note of a 401. It ends the exchange instead where the
// pod awaits another round on its connection, which this client cannot get back to.
func (x *exchange) mayRelayChallenge(resp *message.Response) bool {
	step := connectionAuth(resp.Fields, "www-authenticate")
	if step != authNone {
		x.lease.KeepPrivate()
	}
	if step >= authToken && x.Request.Version.Multiplexed() && !isGRPC(x.Request) {
		x.requireHTTP1()
		return false
	}
	return true
}

// requireHTTP1 resets the client's stream, so that it asks again over HTTP/1.1.
func (x *exchange) requireHTTP1() {
	x.Cause, x.Err = record.CauseMisdirected, errNeedsHTTP1
	message.Abort(x.down, http2.ErrHTTP1Required)
}
