// Package proxy is the request path.
//
// A connection goes through accept, PROXY header, SNI and TLS (client.go), and
// is then either relayed as bytes (tunnel.go) or read as HTTP. A request goes
// through these phases, the same for every pairing of HTTP versions:
//
//	match    match.go     host and path to a route
//	admit    access.go    allowlist and rate limits
//	edit     edit.go      headers and path
//	forward  forward.go   pick, connect, send; then edit and relay the response
//
// Whatever goes wrong becomes a [record.Cause], which reply.go turns into what
// the client sees.
package proxy
