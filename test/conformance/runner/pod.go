//go:build linux

package main

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const podHeader = "X-Pod"

// pod is a backend. It records each request as received and, unless the check
// scripts a reply, answers 200 with its name, the method and the target.
type pod struct {
	name, id string
	serve    string
	tls      *tls.Config
	traffic  *traffic

	open sync.Map // listeners and connections
}

func (s *scene) startPods(service string, v Service) error {
	for _, text := range v.Pods {
		words := strings.Fields(text)
		name := words[0]
		if s.pods[name] != nil || slices.Contains(words, "dead") {
			continue
		}
		p := &pod{name: name, id: s.vars["ns"] + "/" + name, serve: v.Serve, traffic: s.traffic}
		s.pods[name] = p
		if v.Serve == "tls" || v.Serve == "h2" {
			id := issue(name, CertSpec{CA: "service", Hosts: []string{service + "." + s.namespace(v.NS) + ".svc"}})
			if v.Cert != "" {
				id = s.cert(v.Cert)
			}
			p.tls = &tls.Config{Certificates: []tls.Certificate{*id.forTLS()}}
			if v.Serve == "h2" {
				p.tls.NextProtos = []string{"h2", "http/1.1"}
			}
		}
		for i, port := range v.Ports {
			address := fmt.Sprint(s.podAddress(name), ":", port.Port)
			if v.Idled {
				address = fmt.Sprint(s.clusterIP(service), ":", 80+i)
			}
			listen := p.listen
			if slices.Contains(words, "blackhole") {
				listen = blackhole
			}
			if err := listen(netip.MustParseAddrPort(address)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pod) listen(address netip.AddrPort) error {
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return err
	}
	p.open.Store(listener, nil)
	go func() {
		for {
			c, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			p.open.Store(c, nil)
			go p.handle(c, fmt.Sprint(address.Port()))
		}
	}()
	return nil
}

func (p *pod) kill() {
	for item := range p.open.Range {
		item.(io.Closer).Close()
	}
}

func (p *pod) handle(tcp *net.TCPConn, port string) {
	var c net.Conn = tcp
	var state tls.ConnectionState
	if p.tls != nil {
		secure := tls.Server(tcp, p.tls)
		if secure.Handshake() != nil {
			tcp.Close()
			return
		}
		c, state = secure, secure.ConnectionState()
	}
	if p.serve == "h2c" || state.NegotiatedProtocol == "h2" {
		p.serveHTTP2(c, port, state.ServerName)
		return
	}
	defer p.open.Delete(tcp)
	defer c.Close()

	for reader := bufio.NewReader(c); ; {
		request, err := readHead(reader)
		if err != nil {
			return
		}
		request.port, request.sni = port, state.ServerName
		script, release := p.traffic.script()
		if !slices.Contains(script, "@early") {
			if strings.EqualFold(request.headers.get("Expect"), "100-continue") {
				_, _ = io.WriteString(c, "HTTP/1.1 100 Continue\r\n\r\n")
			}
			if request.readBody(reader, false, "") != nil {
				return
			}
		}
		end := p.traffic.begin(p.name, request)
		if script == nil && wantsWebSocket(request) {
			end()
			p.echoFrames(c, reader, request)
			return
		}
		if !p.play(c, tcp, request, script, release, end) {
			return
		}
	}
}

// play sends a scripted reply and says whether to keep the connection. Steps are
// bytes to send, or one of:
//
//	@echo     the usual answer
//	@sleep D  pause
//	@hold     pause until a release, or the end of the case
//	@early    reply without waiting for the request body
//	@close    close the connection
//	@reset    abort the connection
func (p *pod) play(c net.Conn, tcp *net.TCPConn, request *message, script []string, release <-chan struct{}, end func()) bool {
	defer end()
	if script == nil {
		script = []string{"@echo"}
	}
	for _, step := range script {
		switch {
		case paused(step), step == "@early":
		case step == "@hold":
			<-release
		case step == "@reset":
			_ = tcp.SetLinger(0)
			tcp.Close()
			return false
		case step == "@close":
			return false
		case step == "@echo":
			end()
			_, _ = io.WriteString(c, p.echo(request))
		default:
			_, _ = io.WriteString(c, step)
		}
	}
	return request.line[2] == "HTTP/1.1" && !strings.EqualFold(request.headers.get("Connection"), "close")
}

func (p *pod) echoBody(request *message) string {
	return fmt.Sprint(p.name, " ", request.line[0], " ", request.line[1])
}

func (p *pod) echo(request *message) string {
	body := p.echoBody(request)
	head := fmt.Sprintf("HTTP/1.1 200 OK\r\n%s: %s\r\nContent-Length: %d\r\n\r\n", podHeader, p.id, len(body))
	if request.line[0] == "HEAD" {
		return head
	}
	return head + body
}

// paused carries out a step of the form "@sleep D".
func paused(step string) bool {
	text, ok := strings.CutPrefix(step, "@sleep ")
	if ok {
		time.Sleep(must(time.ParseDuration(text)))
	}
	return ok
}
