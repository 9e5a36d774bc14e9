//go:build linux

package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"strings"
)

// compare checks what the client got, from the response with this index on.
func (s *scene) compare(w *Want, x *exchange, index int) error {
	var d differences
	what := "status"
	if index > 0 {
		what = fmt.Sprint("status of response ", index+1)
	}
	status := cmp.Or(w.Status, "200")
	if w.Refused {
		status = "~^(4..|501)$"
	}
	if index >= len(x.responses) {
		if (w.Closed || w.Refused) && x.closed() {
			return nil
		}
		if w.Closed {
			status = "a closed connection"
		}
		return mismatch(what, status, fmt.Sprintf("no response (%v)", x.err))
	}
	m := x.responses[index]
	if w.Closed {
		return mismatch(what, "a closed connection", m.status())
	}
	if !matches(string(status), m.status()) {
		return mismatch(what, status, m.status())
	}

	d.text("pod", w.Pod, s.podName(m))
	d.fields("header", w.Headers, m.headers)
	d.spelled("header name", w.Spelled, m.headers)
	d.fields("trailer", w.Trailers, m.trailers)
	if w.Cookie != "" {
		d.cookie(w.Cookie, m.headers.values("Set-Cookie"))
	}
	if w.Body != nil {
		d.optional("body", w.Body, decodedBody(m))
	}
	if w.Truncated != m.truncated {
		d.add(mismatch("body cut short", w.Truncated, m.truncated))
	}
	if w.Interim != nil {
		d.text("interim responses", Text(fmt.Sprint(w.Interim)), fmt.Sprint(m.interim))
	}
	for _, metric := range w.Metrics {
		d.metric(metric, string(m.body))
	}
	d.number("messages echoed", w.Echoed, float64(x.echoed))

	commonName := "none"
	if len(x.tls.PeerCertificates) > 0 {
		commonName = x.tls.PeerCertificates[0].Subject.CommonName
	}
	d.text("certificate", w.Cert, commonName)
	d.number("chain length", w.Chain, float64(len(x.tls.PeerCertificates)))
	d.optional("ALPN", w.ALPN, x.tls.NegotiatedProtocol)
	d.text("TLS version", w.TLSVersion, strings.TrimPrefix(tls.VersionName(x.tls.Version), "TLS "))

	if w.Next != nil {
		d.add(s.compare(w.Next, x, index+1))
	}
	return d.err()
}

func decodedBody(m *message) string {
	if m.headers.get("Content-Encoding") != "gzip" {
		return string(m.body)
	}
	reader, err := gzip.NewReader(bytes.NewReader(m.body))
	var plain []byte
	if err == nil {
		plain, err = io.ReadAll(reader)
	}
	if err != nil {
		return "bad gzip: " + err.Error()
	}
	return string(plain)
}

// compareTraffic checks what the pods got.
func compareTraffic(w *Want, log trafficLog) error {
	var d differences
	count := w.Count
	if w.Unseen || w.Refused {
		count = "0"
	}
	d.number("requests at the pods", count, float64(len(log.requests)))
	d.number("most requests at once", w.Peak, float64(log.peak))
	if w.Seen == nil {
		return d.err()
	}
	if log.requests == nil {
		return mismatch("request", "to reach a pod", "nothing there")
	}
	m := log.requests[len(log.requests)-1]
	d.text("method at the pod", w.Seen.Method, m.line[0])
	d.text("target at the pod", w.Seen.Target, m.line[1])
	d.text("protocol at the pod", w.Seen.Proto, m.line[2])
	d.text("port at the pod", w.Seen.Port, m.port)
	d.optional("SNI at the pod", w.Seen.SNI, m.sni)
	d.fields("header at the pod", w.Seen.Headers, m.headers)
	d.spelled("header name at the pod", w.Seen.Spelled, m.headers)
	d.optional("body at the pod", w.Seen.Body, string(m.body))
	d.fields("trailer at the pod", w.Seen.Trailers, m.trailers)
	return d.err()
}
