// Package http1 is the HTTP/1.1 codec (RFC 9112), towards clients and pods.
//
// Nothing is forwarded as it came. A head is parsed into a [message.Head] and
// written anew, and a body is decoded and framed anew, so the next hop cannot
// read a message differently than this one did. Heads are parsed in place, and
// buffers are borrowed only while bytes move, so an exchange allocates nothing.
package http1
