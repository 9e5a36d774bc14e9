//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// HTTP/1 is read by hand here, because net/http tidies up the details under test.

type field struct{ name, value string }

type fields []field

func (f fields) values(name string) (values []string) {
	for _, item := range f {
		if strings.EqualFold(item.name, name) {
			values = append(values, item.value)
		}
	}
	return values
}

func (f fields) get(name string) string { return strings.Join(f.values(name), ", ") }

func fieldsOf(header http.Header) (f fields) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			f = append(f, field{name, value})
		}
	}
	return f
}

// message is a request or a response, as it arrived.
type message struct {
	line              [3]string // method, target, protocol; or protocol, status, reason
	headers, trailers fields
	body              []byte

	interim   []string // statuses that came before this response
	truncated bool
	port, sni string // where a request arrived
}

func (m *message) status() string { return m.line[1] }

func (m *message) String() string {
	var text strings.Builder
	text.WriteString(clip(strings.Join(m.line[:], " ")))
	for _, f := range slices.Concat(m.headers, m.trailers) {
		fmt.Fprintf(&text, " | %s: %s", f.name, clip(f.value))
	}
	return fmt.Sprintf("%s | %q", &text, clip(string(m.body)))
}

func clip(text string) string {
	if len(text) > 140 {
		return fmt.Sprintf("%s... (%d bytes)", text[:100], len(text))
	}
	return text
}

func readLine(r *bufio.Reader) (string, error) {
	line, err := r.ReadString('\n')
	return strings.TrimRight(line, "\r\n"), err
}

func readFields(r *bufio.Reader) (f fields, err error) {
	for {
		line, err := readLine(r)
		if err != nil || line == "" {
			return f, err
		}
		name, value, _ := strings.Cut(line, ":")
		f = append(f, field{name, strings.Trim(value, " \t")})
	}
}

func readHead(r *bufio.Reader) (*message, error) {
	line, err := readLine(r)
	if err != nil {
		return nil, err
	}
	m := &message{}
	copy(m.line[:], strings.SplitN(line, " ", 3))
	m.headers, err = readFields(r)
	return m, err
}

// bodySink collects a body, and fails with errEnough once it contains until.
type bodySink struct {
	*message
	until string
}

var errEnough = fmt.Errorf("read enough")

func (s bodySink) Write(data []byte) (int, error) {
	s.body = append(s.body, data...)
	if s.until != "" && bytes.Contains(s.body, []byte(s.until)) {
		return len(data), errEnough
	}
	return len(data), nil
}

// readBody follows the message's framing; without any, only responses have a body.
func (m *message) readBody(r *bufio.Reader, isResponse bool, until string) error {
	sink := bodySink{m, until}
	copyExactly := func(size string, base int) (int64, error) {
		n, err := strconv.ParseInt(size, base, 64)
		if err != nil {
			return 0, err
		}
		copied, err := io.Copy(sink, io.LimitReader(r, n))
		if err == nil && copied < n {
			err = io.ErrUnexpectedEOF
		}
		return n, err
	}
	if strings.EqualFold(m.headers.get("Transfer-Encoding"), "chunked") {
		for {
			line, err := readLine(r)
			if err != nil {
				return err
			}
			size, _, _ := strings.Cut(line, ";")
			n, err := copyExactly(size, 16)
			if err != nil {
				return err
			}
			if n == 0 {
				m.trailers, err = readFields(r)
				return err
			}
			if _, err := readLine(r); err != nil {
				return err
			}
		}
	}
	var err error
	if lengths := m.headers.values("Content-Length"); lengths != nil {
		_, err = copyExactly(lengths[0], 10)
	} else if isResponse {
		_, err = io.Copy(sink, r)
	}
	return err
}
