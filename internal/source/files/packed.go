package files

import (
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// packed is an object in its protobuf form, which is a tenth of the size of the
// Go one, and equal for equal objects. Every object has to be kept: its file
// may break, or a duplicate that hides it may go.
type packed struct {
	key  object.Key
	data []byte
}

// placed is an object where it stands now.
type placed struct {
	*packed
	origin object.Origin
}

// change is an event that has yet to be unpacked.
type change struct {
	placed
	deleted bool
}

func unpack(changes []change) []object.Event {
	events := make([]object.Event, len(changes))
	for i, c := range changes {
		events[i] = object.Event{Key: c.key, Origin: c.origin, Deleted: c.deleted}
		if !c.deleted {
			utilruntime.Must(events[i].Decode(c.data)) // The same type wrote it.
		}
	}
	return events
}
