//go:build !race

package proxy

import (
	"io"
	"testing"

	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/sticky"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

// The race detector allocates, and makes sync.Pool forget.
func TestAKeepAliveRequestAllocatesNothing(t *testing.T) {
	r, p := simple(t, Config{}, func(r *shape) {
		r.Policy.Forwarded, r.Policy.Cookie = forwarded.Append, &sticky.Cookie{Name: "s", Attributes: "; path=/"}
	})
	request, response := []byte(crlf("GET /a HTTP/1.1|Host: A.test|Cookie: a=1; s=stale|Connection: keep-alive||")), []byte(crlf(ok))
	client, buffer := r.dial().send(string(request)), make([]byte, 4096)
	server := p.accept()
	hop := func(from io.Reader, to io.Writer, next []byte) {
		_, err := from.Read(buffer)
		testkit.Must(t, err)
		_, err = to.Write(next)
		testkit.Must(t, err)
	}
	if n := testing.AllocsPerRun(2000, func() {
		hop(server, server, response)
		hop(client, client, request)
	}); n != 0 {
		t.Fatalf("%v allocations a request", n)
	}
}
