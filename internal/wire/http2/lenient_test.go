package http2

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func TestUntidyValuesAreServed(t *testing.T) {
	f := serve(t, Config{}, nil)
	f.headers(1, true, request("GET", "authorization", "Bearer ", "x-a", "\t1\x012 ", "content-length", "0, 0")...)
	want := message.Fields{field("authorization", "Bearer"), field("x-a", "1\x012")}
	if c := f.accept(); c.status != 0 || !slices.Equal(c.Request().Fields, want) {
		t.Errorf("got status %d for %+v", c.status, c.Request())
	}
}

func TestTheDefaultPortLeavesTheAuthority(t *testing.T) {
	f, id := serve(t, Config{}, nil), uint32(1)
	for authority, want := range map[string]string{"shop.test:443": "shop.test", "shop.test:80": "shop.test:80", "[::443]": "[::443]"} {
		f.headers(id, true, with(":authority", authority)...)
		if got := f.accept().Request().Host; got != want {
			t.Errorf("%s became %s", authority, got)
		}
		id += 2
	}
}

func TestARefusedUploadMayFinish(t *testing.T) {
	f := serve(t, Config{}, nil)
	f.headers(1, false, request("POST")...)
	c := f.accept()
	testkit.Must(t, c.WriteHead(newResponse(413, false)))
	testkit.Must(t, c.End(nil))
	c.StopBody()
	f.wantHeaders(1, true, ":status", "413")
	f.data(1, false, strings.Repeat("a", maxFrameSize))
	f.data(1, false, strings.Repeat("a", maxFrameSize))
	f.sync()
	c.finish()
	// What was dropped is made good, and no reset comes first.
	if update := expect[*h2.WindowUpdateFrame](f.peer); update.StreamID != 1 || update.Increment < 2*maxFrameSize {
		t.Errorf("got %v", update)
	}
}

func TestOnlyAnOpenEndedRequestMayOutlastTheClientTimeout(t *testing.T) {
	f := serve(t, Config{ClientTimeout: short}, nil)
	read := func(id uint32, fields ...string) <-chan error {
		f.headers(id, false, request("POST", fields...)...)
		c := f.accept()
		c.Downstream.(message.Multiplexed).AllowSilence(time.Hour)
		return inBackground(func() error { _, err := c.ReadBody(); return err })
	}
	conversation := read(1)
	for _, id := range []uint32{3, 5} { // so twice the timeout passes
		wantError(t, testkit.Receive(t, read(id, "content-length", "5")), os.ErrDeadlineExceeded)
	}
	f.data(1, false, "still here")
	testkit.Must(t, testkit.Receive(t, conversation))
}

// The list of names is searched for each field, so it stays short.
func TestManyNeverIndexedFieldsStaySo(t *testing.T) {
	var names []string
	for i := range 1000 {
		names = append(names, "x"+strconv.Itoa(i))
	}
	e := encoder{limit: hpackTable, secrets: message.NeverIndexedLine(names).Value}
	fields, err := hpack.NewDecoder(hpackTable, nil).DecodeFull(e.append(nil, "x999", "1"))
	if testkit.Must(t, err); !fields[0].Sensitive || len(e.secrets) > 512 {
		t.Errorf("got %v, from a list of %d bytes", fields, len(e.secrets))
	}
}
