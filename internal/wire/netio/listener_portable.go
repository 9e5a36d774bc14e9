//go:build !linux || portable

package netio

// unpoll has nothing to do: the runtime's poller forgets what is closed.
func (l *Listener) unpoll() {}
