package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/testkit/flood"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const (
	containerSize    = 128 << 20
	busyPod, calmPod = "127.0.0.1:9001", "127.0.0.1:9002"
)

// floodConfig has the stock router's buffers and timeouts.
const floodConfig = `global
  nbthread %[1]d
  tune.bufsize 32768
  tune.maxrewrite 8192
defaults
  mode http
  timeout connect 5s
  timeout client 30s
  timeout server 30s
  timeout http-request 10s
  timeout http-keep-alive 300s
  timeout tunnel 1h
  compression algo gzip
  compression type text/plain
frontend public
  bind ` + fixedHTTP + `
  bind ` + fixedHTTPS + ` ssl crt %[2]s alpn h2,http/1.1
  use_backend %%[req.hdr(host),lower]
backend busy.test
  server pod ` + busyPod + `
backend h2c.test
  server pod ` + busyPod + ` proto h2
backend calm.test
  server pod ` + calmPod + `
`

// besiege starts new pods and a new proxy, in group unless that is nil, and calls body.
func (e *env) besiege(ctx context.Context, p proxies.Proxy, group *flood.Cgroup, body func(*child.Process, *flood.Clients) error) error {
	clients := &flood.Clients{HTTP: fixedHTTP, HTTPS: fixedHTTPS, Pod: flood.NewPod()}
	defer close(clients.Pod.Thaw)
	defer clients.Leave()
	for _, addr := range []string{busyPod, calmPod} {
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		server := &http.Server{Handler: clients.Pod, Protocols: new(http.Protocols)}
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetUnencryptedHTTP2(true)
		clients.Pod.Tune(server)
		go server.Serve(listener) //nolint:errcheck // It ends with Close.
		defer server.Close()
	}

	certificate := filepath.Join(e.dir, "tls.pem")
	spec, err := e.unstaged(p, fmt.Sprintf(floodConfig, len(e.proxy), certificate), "--default-certificate-path", certificate, "--compression",
		"--route", "busy.test="+busyPod, "--route", "h2c.test=h2c://"+busyPod, "--route", "calm.test="+calmPod)
	pem := testpki.SelfSigned(testpki.Spec{Hosts: []string{"*.test"}}).PEM()
	if err := errors.Join(err, os.WriteFile(certificate, []byte(pem), 0o600), child.Confine(e.load)); err != nil {
		return err
	}
	spec.CPUs = e.proxy
	if group != nil {
		spec.Path, spec.Args = "/bin/sh", group.Wrap(append([]string{spec.Path}, spec.Args...)...)
	}
	ready, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	process, err := child.Launch(ready, spec, func() error { return clients.Visit(ready) })
	if err != nil {
		return err
	}
	defer process.Stop()
	return cmp.Or(body(process, clients), ctx.Err())
}

// floods gives each proxy, in a small container, each kind of flood at ten times
// what would fill that, while a calm route is in use.
func floods(ctx context.Context, e *env) error {
	for _, kind := range size(e, flood.Kinds, flood.Kinds[:1]) {
		for _, p := range e.routersAndHAProxies() {
			if err := e.flood(ctx, p, kind); err != nil {
				return fmt.Errorf("%s, %s: %w", p.Name, kind.Name, err)
			}
		}
	}
	e.Configs = []result.Config{{Proxy: proxies.HAProxy, Text: fmt.Sprintf(floodConfig, len(e.proxy), "tls.pem")}}
	e.note("Each proxy runs in a cgroup of %d MiB. Memory includes the kernel's sockets. "+
		"A flood ends when it has killed the proxy, or after a minute.", containerSize>>20)
	return nil
}

func (e *env) flood(ctx context.Context, p proxies.Proxy, kind flood.Kind) (err error) {
	group, err := flood.NewCgroup(containerSize)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, group.Remove()) }()
	return e.besiege(ctx, p, group, func(process *child.Process, clients *flood.Clients) error {
		alive, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		go func() {
			<-process.Exited()
			cancel()
		}()
		got := clients.Run(alive, kind, kind.Connections(size[int64](e, 10, 1)*containerSize), size(e, 3*time.Second, 0), group)
		var killed float64
		select {
		case <-process.Exited():
			killed = 1
		default:
		}
		record := func(name, unit string, value, limit float64) {
			if figure := e.Add(p.Name, kind.Name+": "+name, unit, value); p.Kind == proxies.Zonerouter && limit >= 0 {
				figure.Target = result.AtMost(limit)
			}
		}
		record("killed", "times", killed, 0)
		record("most memory", "MiB", float64(got.Peak)/(1<<20), containerSize>>20)
		record("calm requests that failed", "requests", float64(len(got.Failures)), 0)
		record("slowest calm request", "ms", result.Millis(got.Slowest), -1)
		e.say("%s, %s: killed %v times; %d MiB; %d of %d calm requests failed, and the slowest took %v",
			kind.Name, p.Name, killed, got.Peak>>20, len(got.Failures), got.Requests, got.Slowest.Round(time.Millisecond))
		return nil
	})
}

// stalls are the kinds of stalled work, with how many requests a connection has.
var stalls = []struct {
	name     string
	requests int
	join     func(*flood.Clients) net.Conn
}{
	{"download", 1, func(c *flood.Clients) net.Conn { return flood.Request(c.Plain(), "GET /download") }},
	{"upload", 1, func(c *flood.Clients) net.Conn { return c.Upload(c.Plain()) }},
	{"download over TLS", 1, func(c *flood.Clients) net.Conn { return flood.Request(c.Secure(), "GET /download") }},
	{"upload over TLS", 1, func(c *flood.Clients) net.Conn { return c.Upload(c.Secure()) }},
	{"HTTP/2 upload stream", 100, func(c *flood.Clients) net.Conn { return c.UploadOnStreams(100) }},
	{"request that waits for its pod", 1, func(c *flood.Clients) net.Conn { return flood.Request(c.Plain(), "GET /hang") }},
}

// stalled measures how much a proxy grows for each transfer that does not move.
func stalled(ctx context.Context, e *env) (err error) {
	// Thousands of full sockets would otherwise take gigabytes.
	const buffers = "/proc/sys/net/ipv4/tcp_rmem"
	before, err := os.ReadFile(buffers)
	if err = cmp.Or(err, os.WriteFile(buffers, []byte("4096 131072 131072"), 0)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.WriteFile(buffers, before, 0)) }()

	requests, rest := size(e, 2000, 100), size(e, 2*time.Second, 0)
	for _, stall := range size(e, stalls, stalls[:1]) {
		var entrants []*entrant
		for _, p := range e.routersAndHAProxies() {
			entrants = append(entrants, &entrant{name: p.Name, kind: p.Kind})
			var kilobytes float64
			if err := e.besiege(ctx, p, nil, func(process *child.Process, clients *flood.Clients) error {
				before, err := process.Memory()
				if err != nil {
					return err
				}
				clients.Gather(ctx, requests/stall.requests, stall.join)
				if err := clients.Pod.AwaitStandstill(ctx); err != nil || !pause.For(ctx, rest) {
					return err
				}
				if held := clients.Pod.Busy.Load(); held < int64(requests) && !e.Brief {
					return fmt.Errorf("only %d of %d requests are at the pod", held, requests)
				}
				during, err := process.Memory()
				kilobytes = float64(during-before) / 1000 / float64(requests)
				return err
			}); err != nil {
				return fmt.Errorf("%s, %s: %w", p.Name, stall.name, err)
			}
			e.Add(p.Name, stall.name, "KB", kilobytes)
			e.say("%s, %s: %.1f KB", stall.name, p.Name, kilobytes)
		}
		e.compare(entrants, e.recorded(stall.name), result.AtMost(1))
	}
	e.note("Growth of resident memory with %d requests. The kernel's sockets are not counted.", requests)
	return nil
}
