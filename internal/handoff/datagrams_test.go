package handoff

import (
	"bytes"
	"net"
	"testing"

	"golang.org/x/net/ipv4"
)

func FuzzRelayedPacket(f *testing.F) {
	f.Add([]byte("\x40packet with a short header"), []byte("control"))
	f.Add([]byte("\xc0\x00\x00\x00\x01\x10packet with a long header"), []byte{})
	f.Add([]byte{6, 1}, []byte{})
	f.Fuzz(func(t *testing.T, packet, control []byte) {
		got := ipv4.Message{Buffers: [][]byte{make([]byte, len(packet))}, OOB: make([]byte, 128)}
		tagOf(packet)
		unwrap(packet, &got)
		sent := ipv4.Message{Buffers: [][]byte{packet}, N: len(packet), OOB: control, NN: min(len(control), 128), Addr: &net.UDPAddr{IP: net.ParseIP("fe80::1"), Port: 7, Zone: "eth0"}}
		unwrap(wrap(nil, &sent), &got)
		if !bytes.Equal(got.Buffers[0][:got.N], packet) || !bytes.Equal(got.OOB[:got.NN], control[:sent.NN]) || got.Addr.String() != sent.Addr.String() {
			t.Errorf("%+v became %+v", sent, got)
		}
	})
}
