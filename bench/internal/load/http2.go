package load

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// http2Dialer keeps the connection that some workers share, and replaces it when it ends.
type http2Dialer struct {
	plan *Plan
	mu   sync.Mutex
	conn *http2Conn
}

func (d *http2Dialer) get(host string) (*http2Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conn == nil || d.conn.retired.Load() {
		conn, err := d.plan.Dial(host)
		if err != nil {
			return nil, err
		}
		d.conn = newHTTP2Conn(conn, d.plan)
	}
	return d.conn, nil
}

// http2Client has one stream open at a time.
type http2Client struct {
	dialer *http2Dialer
	stream stream
	timer  *time.Timer
}

func newHTTP2Client(dialer *http2Dialer) *http2Client {
	return &http2Client{dialer: dialer, stream: stream{done: make(chan error, 1)}, timer: time.NewTimer(dialer.plan.Timeout)}
}

var errTimeout = errors.New("no response in time")

func (c *http2Client) exchange(target Target) error {
	err := c.roundTrip(target)
	if err == errGoneAway { // RFC 9113, 8.7: the server has not seen the request.
		err = c.roundTrip(target)
	}
	if err != nil {
		return err
	}
	plan, body := c.dialer.plan, c.stream.body
	if plan.Protocol == GRPC && c.stream.status == 200 {
		if c.stream.grpcStatus != "0" {
			return fmt.Errorf("gRPC status %q", c.stream.grpcStatus)
		}
		if body = grpcPayload(body); body == nil {
			return errWrongBody
		}
	}
	return plan.check(c.stream.status, body)
}

func (c *http2Client) roundTrip(target Target) error {
	conn, err := c.dialer.get(target.Host)
	if err != nil {
		return err
	}
	c.stream = stream{done: c.stream.done, body: c.stream.body[:0]}
	c.timer.Reset(c.dialer.plan.Timeout)
	conn.open(&c.stream, target)
	select {
	case err = <-c.stream.done:
		return err
	case <-c.timer.C:
		conn.cancel(&c.stream, errTimeout)
		return <-c.stream.done
	}
}

func (c *http2Client) close() {
	c.timer.Stop()
	if conn := c.dialer.conn; conn != nil {
		conn.close()
	}
}

// grpcRequest is a framed google.protobuf.BytesValue of 64 bytes.
var grpcRequest = append([]byte{0, 0, 0, 0, 66, 0x0a, 64}, bytes.Repeat([]byte("x"), 64)...)

// grpcPayload returns the content of one framed BytesValue, or nil.
func grpcPayload(body []byte) []byte {
	if len(body) < 6 || int(binary.BigEndian.Uint32(body[1:])) != len(body)-5 {
		return nil
	}
	payload, _ := protowire.ConsumeBytes(body[6:])
	return payload
}
