package proxyproto

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
)

func header(source, destination string) Header {
	return Header{netip.MustParseAddrPort(source), netip.MustParseAddrPort(destination)}
}

func v2(commandAndProtocol, rest string) string {
	return "\r\n\r\n\x00\r\nQUIT\n" + commandAndProtocol + string([]byte{byte(len(rest) >> 8), byte(len(rest))}) + rest
}

var (
	four = header("203.0.113.7:5000", "192.0.2.99:80")
	six  = header("[2001:db8::7]:5000", "[2001:db8::1]:80")

	fourV1 = "PROXY TCP4 203.0.113.7 192.0.2.99 5000 80\r\n"
	sixV1  = "PROXY TCP6 2001:db8::7 2001:db8::1 5000 80\r\n"

	ports   = "\x13\x88\x00\x50"
	fourV2  = "\xcb\x00\x71\x07\xc0\x00\x02\x63" + ports
	network = "\x20\x01\x0d\xb8" + strings.Repeat("\x00", 11)
	sixV2   = network + "\x07" + network + "\x01" + ports
	mapping = strings.Repeat("\x00", 10) + "\xff\xff"
)

var valid = map[string]Header{
	fourV1: four,
	sixV1:  six,
	"PROXY TCP6 ::ffff:203.0.113.7 ::FFFF:c000:263 5000 80\r\n": four,
	"PROXY TCP4 0.0.0.0 255.255.255.255 0 65535\r\n":            header("0.0.0.0:0", "255.255.255.255:65535"),
	"PROXY UNKNOWN\r\n": {},
	"PROXY UNKNOWN " + strings.Repeat("x", 91) + "\r\n": {},

	v2("\x21\x11", fourV2):                                    four,
	v2("\x21\x21", sixV2):                                     six,
	v2("\x21\x21", mapping+fourV2[:4]+mapping+fourV2[4:]):     four,
	v2("\x21\x11", fourV2+"\x01\x00\x02h2"):                   four,
	v2("\x21\x11", fourV2+strings.Repeat("\x04", MaxSize-28)): four,
	v2("\x20\x00", ""):                                        {},
	v2("\x20\x11", fourV2):                                    {},
	v2("\x20\xff", "x"):                                       {},
	v2("\x21\x00", ""):                                        {},
	v2("\x21\x12", fourV2):                                    {},
	v2("\x21\x31", strings.Repeat("\x00", 216)):               {},
}

func TestValidHeaders(t *testing.T) {
	for text, want := range valid {
		data := []byte(text + "GET / HTTP/1.1\r\n")
		for n := range len(text) {
			if _, _, err := Parse(data[:n]); err != ErrIncomplete {
				t.Fatalf("%d bytes of %.60q: %v", n, text, err)
			}
		}
		for _, data := range [][]byte{data, data[:len(text)]} {
			if got, n, err := Parse(data); got != want || n != len(text) || err != nil {
				t.Errorf("%.60q: got %v, %d, %v; want %v, %d", text, got, n, err, want, len(text))
			}
		}
	}
}

func TestInvalidHeaders(t *testing.T) {
	for want, texts := range map[error][]string{
		errMissing:    {"G", "\x16", "POST", "proxy ", "PROXY\r\n", "\r\nGET", "\r\n\r\n\x00\r\nQUIT\r"},
		errLineLength: {"PROXY " + strings.Repeat("x", 101), "PROXY UNKNOWN " + strings.Repeat("x", 92) + "\r\n"},
		errLineEnd:    {"PROXY \n", "PROXY UNKNOWN\n"},
		errProtocol:   {"PROXY \r\n", "PROXY UDP4 1.1.1.1 1.1.1.1 1 1\r\n", "PROXY  TCP4 1.1.1.1 1.1.1.1 1 1\r\n"},
		errEndpoints: {
			"PROXY TCP4\r\n", "PROXY TCP4 1.1.1.1 1.1.1.1 1\r\n", "PROXY TCP4 1.1.1.1 1.1.1.1 1 1 \r\n",
			"PROXY TCP4 ::1 ::1 1 1\r\n", "PROXY TCP6 ::1 1.1.1.1 1 1\r\n", "PROXY TCP6 fe80::1%eth0 ::1 1 1\r\n",
			"PROXY TCP4 01.1.1.1 1.1.1.1 1 1\r\n", "PROXY TCP4 a.test 1.1.1.1 1 1\r\n",
			"PROXY TCP6 ::1 ::1 65536 1\r\n", "PROXY TCP6 ::1 ::1 1 080\r\n", "PROXY TCP6 ::1 ::1 +1 1\r\n",
		},
		errCommand:  {v2("\x11\x11", fourV2), v2("\x22\x11", fourV2)},
		errFamily:   {v2("\x21\x41", fourV2), v2("\x21\x13", fourV2)},
		errTooShort: {v2("\x21\x11", fourV2[:11]), v2("\x21\x21", sixV2[:35])},
		errTooLarge: {v2("\x20\x00", strings.Repeat("x", MaxSize-15))[:16]},
	} {
		for _, text := range texts {
			if h, n, err := Parse([]byte(text)); err != want || !errors.Is(err, ErrInvalid) || n != 0 || h != (Header{}) {
				t.Errorf("%q: got %v, %d, %v; want %v", text, h, n, err, want)
			}
		}
	}
}

func TestAppend(t *testing.T) {
	for _, c := range []struct {
		h      Header
		v1, v2 string
	}{
		{four, fourV1, v2("\x21\x11", fourV2)},
		{six, sixV1, v2("\x21\x21", sixV2)},
		{header("[::ffff:203.0.113.7]:5000", "192.0.2.99:80"), fourV1, v2("\x21\x11", fourV2)},
		{header("[2001:db8::7%eth0]:5000", "[2001:db8::1]:80"), sixV1, v2("\x21\x21", sixV2)},
		{
			Header{four.Source, six.Destination},
			"PROXY TCP6 ::ffff:203.0.113.7 2001:db8::1 5000 80\r\n", v2("\x21\x21", mapping+fourV2[:4]+sixV2[16:]),
		},
		{Header{Source: four.Source}, "PROXY UNKNOWN\r\n", v2("\x20\x00", "")},
	} {
		for version, want := range map[uint8]string{1: c.v1, 2: c.v2} {
			if got := string(Append([]byte("kept"), version, c.h)); got != "kept"+want {
				t.Errorf("%v in version %d: got %q, want %q", c.h, version, got, want)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range valid {
		f.Add([]byte(text[:min(len(text), 300)]), uint8(20))
	}
	f.Fuzz(func(t *testing.T, data []byte, cut uint8) {
		h, n, err := Parse(data)
		if early, m, earlyErr := Parse(data[:min(int(cut), len(data))]); earlyErr != ErrIncomplete && (early != h || m != n || earlyErr != err) {
			t.Fatalf("a prefix gives %v, %d, %v; the whole gives %v, %d, %v", early, m, earlyErr, h, n, err)
		}
		if n > len(data) || err == ErrIncomplete && len(data) >= MaxSize {
			t.Fatalf("%d bytes give %d, %v", len(data), n, err)
		}
		for _, version := range []uint8{1, 2} {
			written := Append(nil, version, h)
			if again, n, err := Parse(written); again != h || n != len(written) || err != nil {
				t.Errorf("%v was written as %q and read as %v, %d, %v", h, written, again, n, err)
			}
		}
	})
}
