//go:build e2e

package framing

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

type field struct{ name, value string }

type framing int

const (
	bodiless framing = iota
	sized
	chunked // in HTTP/2, of no declared length
	untilClose
)

// draft is a message before it is written, in parts that a quirk can change.
type draft struct {
	random       *rand.Rand
	h2, response bool

	method, scheme, host, target string
	status                       string
	interim                      []string // statuses that come first
	fields, trailers             []field
	framing                      framing
	body                         string
	length                       string // a format for the body's size
	// asks is what the request for a response has, besides its method.
	asks []field

	// The rest is for HTTP/1 only.
	before, gap, version, reason string
	colon, eol, lines            string
	coding, chunkLine, chunkEnd  string
	trailerEOL, after            string
	hangUp                       bool
	garble                       func(string) string
}

func (d *draft) pick(from ...string) string { return from[d.random.IntN(len(from))] }

func (d *draft) add(name, value string) { d.fields = append(d.fields, field{name, value}) }

// text returns from one to most bytes of an alphabet.
func (d *draft) text(alphabet string, most int) string {
	text := make([]byte, 1+d.random.IntN(most))
	for i := range text {
		text[i] = alphabet[d.random.IntN(len(alphabet))]
	}
	return string(text)
}

const (
	letters     = "abcdefghijklmnopqrstuvwxyz0123456789"
	punctuation = "!\"$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

// newDraft makes up a tidy message.
func newDraft(random *rand.Rand, p pairing) *draft {
	d := &draft{
		random: random, h2: p.sendsHTTP2(), response: p.response,
		scheme: "http", host: p.host(), length: "%d", gap: " ", version: "HTTP/1.1", reason: " Fine", colon: ": ", eol: "\r\n",
		coding: "chunked", chunkLine: "%x\r\n", chunkEnd: "\r\n", trailerEOL: "\r\n",
	}
	d.method, d.status = d.pick("GET", "POST", "PUT", "DELETE", "PATCH"), d.pick("200", "201", "302", "404", "599")
	d.target = "/" + d.text(letters+"/", 12) + d.pick("", "?"+d.text(letters+"=&", 12))
	for range random.IntN(4) {
		d.add("x-"+d.text("abc", 2), d.text(letters+punctuation, 30))
	}
	if d.response || d.method != "GET" && d.method != "DELETE" {
		d.withBody(sized + framing(random.IntN(2)))
	}
	return d
}

func (d *draft) withBody(f framing) {
	if d.framing, d.body = f, d.text(letters, 300); !d.response {
		d.method = d.pick("POST", "PUT")
	}
}

func (d *draft) withoutBody() { d.framing, d.body, d.trailers = bodiless, "", nil }

func (d *draft) declaredLength() string { return fmt.Sprintf(d.length, len(d.body)) }

// http1 returns the message as HTTP/1 spells it.
func (d *draft) http1() string {
	var b strings.Builder
	for _, status := range d.interim {
		b.WriteString("HTTP/1.1 " + status + " Wait\r\n\r\n")
	}
	b.WriteString(d.before)
	line := func(name, value string) { b.WriteString(name + d.colon + value + d.eol) }
	if d.response {
		b.WriteString(d.version + d.gap + d.status + d.reason + d.eol)
	} else if b.WriteString(d.method + d.gap + d.target + d.gap + d.version + d.eol); d.host != "" {
		line("Host", d.host)
	}
	for _, f := range d.fields {
		line(f.name, f.value)
	}
	switch b.WriteString(d.lines); d.framing {
	case sized:
		line("Content-Length", d.declaredLength())
	case chunked:
		line("Transfer-Encoding", d.coding)
	}
	if b.WriteString(d.eol); d.framing != chunked {
		b.WriteString(d.body)
	} else {
		for _, piece := range []string{d.body[:len(d.body)/2], d.body[len(d.body)/2:]} {
			if piece != "" {
				b.WriteString(fmt.Sprintf(d.chunkLine, len(piece)) + piece + d.chunkEnd)
			}
		}
		fmt.Fprintf(&b, d.chunkLine, 0)
		for _, f := range d.trailers {
			b.WriteString(f.name + ": " + f.value + d.trailerEOL)
		}
		b.WriteString(d.trailerEOL)
	}
	if b.WriteString(d.after); d.garble != nil {
		return d.garble(b.String())
	}
	return b.String()
}

// http2Head returns the fields of the message's first block.
func (d *draft) http2Head() []field {
	head := []field{{":status", d.status}}
	if !d.response {
		head = []field{{":method", d.method}, {":scheme", d.scheme}, {":path", d.target}}
		if d.host != "" {
			head = append(head, field{":authority", d.host})
		}
	}
	if head = append(head, d.fields...); d.framing == sized {
		head = append(head, field{"content-length", d.declaredLength()})
	}
	return head
}

// request returns the tidy request to which a response is the answer.
func (d *draft) request(p pairing) *draft {
	r := newDraft(rand.New(rand.NewPCG(0, 0)), pairing{clientH2: p.clientH2, podH2: p.podH2})
	r.withoutBody()
	r.method, r.fields = d.method, d.asks
	r.add("content-length", "0")
	return r
}

// receipt returns the tidy response in which a pod says what it has read.
func receipt(h2 bool, reading int) *draft {
	r := newDraft(rand.New(rand.NewPCG(0, 0)), pairing{podH2: h2, response: true})
	r.status, r.framing, r.body, r.fields = "200", sized, "", []field{{receiptField, strconv.Itoa(reading)}}
	return r
}

const receiptField = "x-reading"
