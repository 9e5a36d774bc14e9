package origin

import (
	"bufio"
	"context"
	"net"
	"net/http"

	"github.com/coder/websocket"
	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"
)

// serveWebSocket accepts an upgrade, and answers pings until the client leaves.
func serveWebSocket(ctx *fasthttp.RequestCtx) {
	var borrowed http.Request
	if err := fasthttpadaptor.ConvertRequest(ctx, &borrowed, true); err != nil {
		ctx.Error(err.Error(), fasthttp.StatusBadRequest)
		return
	}
	ctx.HijackSetNoResponse(true)
	ctx.Hijack(func(conn net.Conn) {
		socket, err := websocket.Accept(&hijacked{conn: conn, header: http.Header{}}, &borrowed, nil)
		if err == nil {
			<-socket.CloseRead(context.Background()).Done()
		}
	})
}

// hijacked is the response writer of net/http over a connection taken from fasthttp.
type hijacked struct {
	conn   net.Conn
	header http.Header
}

func (h *hijacked) Header() http.Header         { return h.header }
func (h *hijacked) Write(p []byte) (int, error) { return h.conn.Write(p) }

func (h *hijacked) WriteHeader(status int) {
	response := http.Response{StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Header: h.header}
	_ = response.Write(h.conn) // The next read fails too.
}

func (h *hijacked) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.conn, bufio.NewReadWriter(bufio.NewReader(h.conn), bufio.NewWriter(h.conn)), nil
}
