package sni_test

import (
	"bytes"
	"crypto/tls"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/tls/sni"
)

// wire is a peer that has already said all that it will.
type wire struct {
	net.Conn
	in, out bytes.Buffer
}

func (w *wire) Read(p []byte) (int, error)  { return w.in.Read(p) }
func (w *wire) Write(p []byte) (int, error) { return w.out.Write(p) }

func clientHello(config *tls.Config) []byte {
	config.InsecureSkipVerify = true
	w := new(wire)
	_ = tls.Client(w, config).Handshake() // It fails for want of an answer.
	return w.out.Bytes()
}

func vector(lengthSize int, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	n := len(body)
	return append([]byte{byte(n >> 16), byte(n >> 8), byte(n)}[3-lengthSize:], body...)
}

func records(message []byte, size int) (data []byte) {
	for chunk := range slices.Chunk(message, size) {
		data = append(append(data, 22, 3, 1), vector(2, chunk)...)
	}
	return data
}

// message makes a ClientHello whose fixed fields are followed by tail.
func message(tail ...[]byte) []byte {
	fixed := slices.Concat([]byte{3, 3}, make([]byte, 32), vector(1), vector(2, []byte{0x13, 1}), vector(1, []byte{0}))
	return append([]byte{1}, vector(3, fixed, slices.Concat(tail...))...)
}

func hello(extensions ...[]byte) []byte { return records(message(vector(2, extensions...)), 1<<14) }
func names(entries ...[]byte) []byte {
	return append([]byte{0, 0}, vector(2, vector(2, entries...))...)
}
func host(name string) []byte { return append([]byte{0}, vector(2, []byte(name))...) }
func padding(n int) []byte    { return append([]byte{0, 21}, vector(2, make([]byte, n))...) }

func TestEveryPrefixIsIncomplete(t *testing.T) {
	for _, config := range []*tls.Config{
		{ServerName: "Shop.Test"},
		{ServerName: "shop.test", MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS10},
		{ServerName: "shop.test", NextProtos: slices.Repeat([]string{strings.Repeat("p", 200)}, 5)},
		{},
	} {
		for _, size := range []int{1, 3, 4, 5, 512, 1 << 14} {
			data := records(clientHello(config)[5:], size)
			for n := 0; n < len(data); n += 1 + n/500 {
				if _, err := sni.Parse(data[:n]); err != sni.ErrIncomplete {
					t.Fatalf("records of %d, %d of %d bytes: %v", size, n, len(data), err)
				}
			}
			if _, err := sni.Parse(data[:len(data)-1]); err != sni.ErrIncomplete {
				t.Errorf("records of %d, all but a byte: %v", size, err)
			}
			before := slices.Clone(data)
			if name, err := sni.Parse(data); name != strings.ToLower(config.ServerName) || err != nil {
				t.Errorf("records of %d: got %q, %v; want %q", size, name, err, config.ServerName)
			}
			if !bytes.Equal(data, before) {
				t.Error("the input was modified")
			}
		}
	}
}

// sized returns a ClientHello for a.test that takes exactly size bytes, in two records.
func sized(size int) []byte {
	name := names(host("a.test"))
	return hello(padding(size-5-len(hello(padding(0), name))), name)
}

func TestParse(t *testing.T) {
	good := names(host("a.test"))
	for title, c := range map[string]struct {
		data []byte
		name string
		err  error
	}{
		"no extensions":            {data: records(message(), 100)},
		"early data follows":       {data: append(hello(good), 23, 3, 3, 0, 1, 0), name: "a.test"},
		"another kind of name":     {data: hello(names([]byte{7, 0, 1, 'x'}, host("a.test"))), name: "a.test"},
		"a trailing dot stays":     {data: hello(names(host("A.test."))), name: "a.test."},
		"only ASCII is lowered":    {data: hello(names(host("\u212aZ"))), name: "\u212az"},
		"the largest":              {data: sized(sni.MaxSize), name: "a.test"},
		"a byte larger":            {data: sized(sni.MaxSize + 1)[:sni.MaxSize], err: sni.ErrTooLarge},
		"announced as too large":   {data: []byte{22, 3, 1, 0x40, 0, 1, 1}, err: sni.ErrTooLarge},
		"too many small records":   {data: records(message(vector(2, padding(6000))), 1), err: sni.ErrTooLarge},
		"HTTP":                     {data: []byte("G"), err: sni.ErrNotTLS},
		"SSL 2":                    {data: []byte{0x80, 0x2e, 1}, err: sni.ErrNotTLS},
		"an unknown major version": {data: []byte{22, 4}, err: sni.ErrNotTLS},
		"an empty record":          {data: []byte{22, 3, 1, 0, 0}, err: sni.ErrNotTLS},
		"an oversized record":      {data: []byte{22, 3, 1, 0x40, 1}, err: sni.ErrNotTLS},
		"a ServerHello":            {data: []byte{22, 3, 3, 0, 9, 2}, err: sni.ErrNotTLS},
		"an alert in between":      {data: append(records(message()[:9], 9), 21), err: sni.ErrNotTLS},
		"an empty message":         {data: records([]byte{1, 0, 0, 0}, 9), err: sni.ErrNotTLS},
		"an empty name":            {data: hello(names(host(""))), err: sni.ErrNotTLS},
		"two names":                {data: hello(names(host("a.test"), host("b.test"))), err: sni.ErrNotTLS},
		"two extensions":           {data: hello(good, names(host("b.test"))), err: sni.ErrNotTLS},
		"a name cut short":         {data: hello(names(host("a.test")[:5])), err: sni.ErrNotTLS},
		"an extension cut short":   {data: hello(good, padding(9)[:8]), err: sni.ErrNotTLS},
		"bytes after extensions":   {data: records(message(vector(2, good), []byte{0}), 999), err: sni.ErrNotTLS},
	} {
		if name, err := sni.Parse(c.data); name != c.name || err != c.err {
			t.Errorf("%s: got %q, %v; want %q, %v", title, name, err, c.name, c.err)
		}
	}
}

func TestWaitingDoesNotAllocate(t *testing.T) {
	data := records(clientHello(&tls.Config{ServerName: "a.test"})[5:], 100)
	if n := testing.AllocsPerRun(10, func() { _, _ = sni.Parse(data[:len(data)-1]) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// FuzzParse holds Parse to what crypto/tls reads from the same bytes.
func FuzzParse(f *testing.F) {
	f.Add(clientHello(&tls.Config{ServerName: "a.test", MaxVersion: tls.VersionTLS12}), uint16(50))
	f.Add(records(message(vector(2, padding(3), names(host("A.test")))), 7), uint16(9))
	f.Fuzz(func(t *testing.T, data []byte, cut uint16) {
		name, err := sni.Parse(data)
		if early, earlyErr := sni.Parse(data[:min(int(cut), len(data))]); earlyErr != sni.ErrIncomplete && (early != name || earlyErr != err) {
			t.Fatalf("a prefix gives %q, %v; the whole gives %q, %v", early, earlyErr, name, err)
		}
		if err != nil {
			return
		}
		w := new(wire)
		w.in.Write(data)
		_ = tls.Server(w, &tls.Config{GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
			if strings.ToLower(h.ServerName) != strings.ToLower(name) { //nolint:staticcheck // EqualFold is wider.
				t.Errorf("got %q, but crypto/tls reads %q", name, h.ServerName)
			}
			return nil, net.ErrClosed
		}}).Handshake()
	})
}

func BenchmarkParse(b *testing.B) {
	data := clientHello(&tls.Config{ServerName: "shop.apps.example.com"})
	b.ReportAllocs()
	for b.Loop() {
		if _, err := sni.Parse(data); err != nil {
			b.Fatal(err)
		}
	}
}
