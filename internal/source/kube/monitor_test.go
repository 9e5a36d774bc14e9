package kube

import (
	"errors"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

type syncCounter int

func (*syncCounter) Apply(...object.Event) {}
func (c *syncCounter) Synced()             { *c++ }

func TestARememberedKindIsNotGivenUpAtOnce(t *testing.T) {
	for _, remembered := range []bool{false, true} {
		var syncs syncCounter
		restored := false
		s := NewSource(nil, Config{
			Kinds:     []object.Kind{object.ConfigMap},
			Fallback:  func() bool { restored = true; return true },
			Remembers: func(kind object.Kind) bool { return remembered && kind == object.Route },
		})
		s.sink = &syncs
		for _, m := range s.mirrors {
			if m.contact.synced = true; m.query.resource == routes {
				m.contact.absent = errors.New("not found")
			}
		}
		m := monitor{Source: s}
		if err := m.look(); err != nil || restored != remembered || (syncs == 0) != remembered {
			t.Fatalf("remembered is %t, restored %t, and it has synced %d times: %v", remembered, restored, syncs, err)
		}
		for kind := range m.missing {
			m.missing[kind] = time.Now().Add(-time.Minute)
		}
		if err := m.look(); err != nil || syncs != 1 {
			t.Errorf("after a minute it has synced %d times: %v", syncs, err)
		}
	}
}
