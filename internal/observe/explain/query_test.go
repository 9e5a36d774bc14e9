package explain

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func TestQuery(t *testing.T) {
	for url, want := range map[string]string{
		"HTTPS://Shop.Test.:8443/a%2Fb/../%zz?q#part": "shop.test. Shop.Test.:8443 8443 /a%2Fb/../%zz?q",
		"shop.test?next=http://x":                     " shop.test 80 /?next=http://x",
		"https://me:se@same@[2001:db8::1]":            " [2001:db8::1] 443 /",
	} {
		p, _, err := Query{URL: " " + url + "\n"}.probe()
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%s %s %d %s", p.SNI, p.Request.Host, p.Dialled.Port(), p.Request.Target); got != want {
			t.Errorf("%q is %q, want %q", url, got, want)
		}
	}
}

func TestBadQueries(t *testing.T) {
	for want, q := range map[string]Query{
		"has no host":        {URL: "/cart"},
		"must start with":    {URL: "ws://a"},
		"xn--":               {URL: "bücher.test"},
		"%20":                {URL: "a/b c"},
		"port from 1":        {URL: "a:99999"},
		"is not a host with": {URL: "a:http"},
		"longer than":        {URL: strings.Repeat("a", maxURL+1)},
		"not a method":       {URL: "a", Method: "GET /"},
		"not an IP address":  {URL: "a", Client: "10.0.0.0/8"},
		"header 2 is not":    {URL: "a", Headers: []string{"A: b", "Authorization sesame"}},
		"has fewer than":     {URL: "a", Headers: make([]string, message.MaxFields)},
	} {
		if err := q.Check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%.80v: got %v, want %q", q, err, want)
		}
	}
}

// What passes is a head that the codecs could have produced.
func FuzzQuery(f *testing.F) {
	f.Add("https://u@[::1]:1/a?b#c", "Host: x")
	f.Add("a.test", "Cookie: a=b")
	f.Fuzz(func(t *testing.T, url, header string) {
		p, _, err := Query{URL: url, Headers: []string{header}}.probe()
		if err != nil {
			return
		}
		r := p.Request
		if !message.IsHost(r.Host) || !message.IsTarget(r.Target) || r.Target[0] != '/' ||
			len(r.Fields) > 0 && (!message.IsToken(r.Fields[0].Name) || !message.IsFieldValue(r.Fields[0].Value)) {
			t.Fatalf("%+v", r)
		}
	})
}
