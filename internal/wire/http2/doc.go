// Package http2 speaks HTTP/2 (RFC 9113) to clients, as a [Server], and to pods,
// as a [Client]. Its streams are those of package message, and it holds no policy.
//
// Both halves are built on one connection type, with one lock:
//
//   - The reader runs while there is input. It takes the lock once for all the
//     frames of a read, copies content into each stream's inbox, and never waits
//     for a stream.
//   - Streams encode their own frames into the connection's output buffer.
//   - The writer runs while there is output. It lets every runnable stream add
//     to the buffer first, so that many messages share a system call.
//
// Reader and writer borrow their goroutines and buffers, so an idle connection
// has neither.
//
// A Server's lock is held while it aborts an upstream for a client that has
// gone, so a Client's lock comes second. A Client calls nobody with its lock held.
package http2
