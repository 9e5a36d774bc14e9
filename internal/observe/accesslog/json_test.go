package accesslog

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func TestJSON(t *testing.T) {
	r, c := exchange(), newCaptures(&capturing)
	capture(&c, r)
	r.Cause, r.Err, r.UniqueID = record.CausePodClosed, errors.New("reset"), "7"
	r.Upstream.Retries, r.Upstream.Replayed, r.Upstream.Crossing = 1, true, record.CrossingFailover
	_, got, _ := strings.Cut(string(appendJSON(nil, r, new(clock), &c)), `Z",`)
	want := `"client":"10.0.0.1:50000","frontend":"fe_sni","protocol":"HTTP/1.1","method":"GET","host":"shop.test","path":"/cart",` +
		`"status":200,"bytes_in":78,"bytes_out":1234,"duration_ms":101.000,"namespace":"shop","route":"web",` +
		`"service":"web","pod":"web-1","endpoint":"10.1.1.1:8080","zone":"a","crossing":"failover","retries":1,"replayed":true,` +
		`"queue_ms":2.000,"connect_ms":3.000,"response_ms":40.000,"cause":"pod_closed","error":"reset","id":"7",` +
		`"request_cookie":"session=0123","request_headers":{"host":"shop","x-note":"One, Two"},` +
		`"response_cookie":"session=new","response_headers":{"content-length":"1000"}}` + "\n"
	if got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestClockFollowsTheWallClock(t *testing.T) {
	var c clock
	start := netio.Now()
	for _, offset := range []time.Duration{0, 300 * time.Millisecond, 999 * time.Millisecond, time.Second, -time.Minute, time.Hour} {
		at := start.Add(offset)
		got, err := time.Parse(time.RFC3339, string(c.append(nil, at)))
		if err != nil || at.Time().Sub(got).Abs() > 200*time.Millisecond {
			t.Errorf("after %s: %v, %v; want %v", offset, got, err, at.Time())
		}
	}
}

func TestEveryByteIsJudgedInEveryPlace(t *testing.T) {
	for length := 1; length <= 25; length++ {
		for place := range length {
			for c := range 256 {
				text := []byte(strings.Repeat("~ !#[]", 5)[:length])
				if text[place] = byte(c); allPlain(string(text)) != isPlain(rune(c)) {
					t.Fatalf("%q", text)
				}
			}
		}
	}
}

// Any text comes back as it went in, but for bytes that are not UTF-8.
func FuzzJSON(f *testing.F) {
	for _, text := range []string{"", "plain", "\"\\\n\x1b[2J\x7f", "é\u2028😀", "\xff\xf0\x9f"} {
		f.Add(text)
	}
	c := newCaptures(&capturing)
	f.Fuzz(func(t *testing.T, text string) {
		r := exchange()
		r.Host, r.Target, r.Route.Name, r.Cause, r.Err = text, text, text, record.CauseBadResponse, errors.New(text)
		r.Request.Fields = message.Fields{{Name: "x-note", Value: text}}
		capture(&c, r)
		line := appendJSON(nil, r, new(clock), &c)
		var got struct{ Route, Error string }
		if err := json.Unmarshal(line, &got); err != nil || got.Route != string([]rune(text)) || got.Error != got.Route {
			t.Fatalf("%s: %+v, %v", line, got, err)
		}
		if strings.ContainsFunc(string(line[:len(line)-1]), func(c rune) bool { return c < ' ' || c > '~' }) {
			t.Fatalf("%q is not printable ASCII", line)
		}
	})
}

func BenchmarkJSON(b *testing.B) {
	r, c, wall := exchange(), new(captures), new(clock)
	var line []byte
	b.ReportAllocs()
	for b.Loop() {
		line = appendJSON(line[:0], r, wall, c)
	}
}
