//go:build linux

package main

import (
	"bufio"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
)

// Just enough of RFC 6455 for text messages below 64 KiB.

const webSocketKey = "Y29uZm9ybWFuY2Uta2V5IQ=="

var webSocketHeaders = []string{
	"Connection: Upgrade", "Upgrade: websocket",
	"Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: " + webSocketKey,
}

func webSocketAccept(key string) string {
	sum := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func wantsWebSocket(request *message) bool {
	return strings.EqualFold(request.headers.get("Upgrade"), "websocket") &&
		strings.Contains(strings.ToLower(request.headers.get("Connection")), "upgrade")
}

func writeFrame(w io.Writer, text string, mask []byte) error {
	frame := []byte{0x81, byte(len(text))}
	if len(text) > 125 {
		frame = binary.BigEndian.AppendUint16([]byte{0x81, 126}, uint16(len(text)))
	}
	if mask != nil {
		frame[1] |= 0x80
	}
	_, err := w.Write(append(append(frame, mask...), applyMask([]byte(text), mask)...))
	return err
}

func readFrame(r *bufio.Reader) (string, error) {
	var err error
	read := func(n int) []byte {
		data := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(r, data)
		}
		return data
	}
	head := read(2)
	size := int(head[1] & 0x7f)
	if size == 126 {
		size = int(binary.BigEndian.Uint16(read(2)))
	}
	mask := read(4 * int(head[1]>>7))
	text := applyMask(read(size), mask)
	return string(text), err
}

func applyMask(data, mask []byte) []byte {
	for i := 0; len(mask) > 0 && i < len(data); i++ {
		data[i] ^= mask[i%4]
	}
	return data
}

// echoFrames is the pod's side: it accepts the upgrade and returns every message.
func (p *pod) echoFrames(w io.Writer, r *bufio.Reader, request *message) {
	fmt.Fprintf(w, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Accept: %s\r\n%s: %s\r\n\r\n", webSocketAccept(request.headers.get("Sec-WebSocket-Key")), podHeader, p.id)
	for {
		text, err := readFrame(r)
		if err != nil || writeFrame(w, text, nil) != nil {
			return
		}
	}
}

// chat is the client's side: it counts the messages that come back unchanged.
func (c *conn) chat(messages []string) (echoed int) {
	for _, text := range messages {
		if paused(text) {
			continue
		}
		_ = writeFrame(c, text, []byte{1, 2, 3, 4})
		if answer, err := readFrame(c.reader); err != nil || answer != text {
			break
		}
		echoed++
	}
	return echoed
}
