package message

import "time"

// Duplex is a [Downstream] whose request may stay open for as long as its
// response, as that of a bidirectional gRPC call does.
type Duplex interface {
	// AllowSilence lets ReadBody wait for that long while nothing moves in either
	// direction, if that is longer than the client's timeout.
	AllowSilence(time.Duration)
}
