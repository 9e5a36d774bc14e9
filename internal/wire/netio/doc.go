// Package netio is the router's TCP and TLS transport.
//
// It keeps the blocking style of package net, a goroutine per exchange, but
// tracks readiness itself, which buys three things that package net cannot give:
//
//   - No system call is made that is known to find nothing. A relayed request
//     costs two reads and two writes, and a pooled connection is checked for free.
//   - An idle connection needs no goroutine and no buffer; see [Conn.Park].
//   - Timeouts measure silence, and cost no timer operation per request.
//
// One goroutine may read a Conn while another writes it. Close, StopRead,
// StopWrite, Wake and the timeout setters may be called from any goroutine.
//
// The pollers start with the first connection and last as long as the process.
package netio
