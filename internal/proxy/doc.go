// Package proxy is the request path.
//
// A connection goes through accept, PROXY header, SNI and TLS (client.go), and
// is then either relayed as bytes (tunnel.go) or read as HTTP. A request goes
// through these phases, the same for every pairing of HTTP versions:
//
//	match    match.go     host, path and conditions to a rule
//	filter   exchange.go  the rule's chain; see package filter
//	forward  forward.go   pick, connect, send; then filter and relay the response
//
// Whatever goes wrong becomes a [record.Cause], which failure.go turns into
// what the client sees.
package proxy
