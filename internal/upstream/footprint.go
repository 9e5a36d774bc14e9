package upstream

import "github.com/zonerouter/zonerouter/internal/prefetch"

// AppendFootprint names what an exchange reads first.
func (b *Backend) AppendFootprint(hints []prefetch.Hint) []prefetch.Hint {
	return append(hints, prefetch.Of(&b.Route), prefetch.Of(b.Snapshot()))
}
