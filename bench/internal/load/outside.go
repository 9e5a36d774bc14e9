package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
)

// Program is an outside load generator. It checks statuses but not bodies, and
// its tally has no latencies.
type Program struct {
	Name string
	// Package is what to install on Debian.
	Package string
	// Can reports whether it is able to carry out a plan.
	Can func(Plan) bool
	// Interruptible is set if it can be stopped early and still give its totals.
	Interruptible bool

	// prepare returns the arguments and the content of the file that they name.
	prepare func(plan Plan, file string) (args []string, content string)
	// totals matches the number of good responses, then those of failures.
	totals   *regexp.Regexp
	failures []string
}

// Wrk is wrk. It names no host in a handshake, and has no fixed rate.
var Wrk = Program{
	Name: "wrk", Package: "wrk",
	Can: func(p Plan) bool {
		return p.Protocol == HTTP1 && p.Rate == 0 && !p.OneHost && p.Visit == 0 && (!p.Close || p.TLS == nil)
	},
	prepare:       prepareWrk,
	Interruptible: true,
	totals:        regexp.MustCompile(`totals (\d+) (\d+) (\d+) (\d+)`),
	failures:      []string{"status of 400 or more", "socket error", "timeout"},
}

// H2load is h2load. It sends all requests to the first target's host.
var H2load = Program{
	Name: "h2load", Package: "nghttp2-client",
	Can:      func(p Plan) bool { return p.Protocol == HTTP2 && p.Rate == 0 },
	prepare:  prepareH2load,
	totals:   regexp.MustCompile(`(\d+) succeeded, (\d+) failed`),
	failures: []string{"failed request"},
}

// Find returns the program's path, or says how to install it.
func (p Program) Find() (string, error) {
	path, err := child.Find(p.Name)
	if err != nil {
		return "", fmt.Errorf("%s is not installed (apt-get install %s)", p.Name, p.Package)
	}
	return path, nil
}

// Run carries out a plan.
func (p Program) Run(ctx context.Context, plan Plan) (*Tally, error) {
	path, err := p.Find()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "zonebench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // The figures are good even so.
	file := filepath.Join(dir, p.Name+".input")
	args, content := p.prepare(plan, file)
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		return nil, err
	}
	process, err := child.Start(child.Spec{Path: path, Args: args, Log: filepath.Join(dir, p.Name+".log")})
	if err != nil {
		return nil, err
	}
	defer process.Stop()
	select {
	case <-process.Exited():
	case <-ctx.Done():
		if p.Interruptible {
			process.Interrupt()
		}
		select {
		case <-process.Exited():
		case <-time.After(plan.Timeout):
		}
	}
	match := p.totals.FindStringSubmatch(process.Output())
	if match == nil {
		return nil, process.Explain(errors.New(p.Name + " printed no totals"))
	}
	tally := NewTally()
	tally.Succeeded, _ = strconv.ParseInt(match[1], 10, 64)
	for i, reason := range p.failures {
		n, _ := strconv.ParseInt(match[2+i], 10, 64)
		tally.fail(reason, n)
	}
	return tally, nil
}

func (p *Plan) url(authority string) string {
	if p.TLS != nil {
		return "https://" + authority
	}
	return "http://" + authority
}

func (p *Plan) threads() string {
	return strconv.Itoa(min(cmp.Or(p.Threads, runtime.GOMAXPROCS(0)), p.Connections))
}

const wrkScript = `function request()
  n = n % #requests + 1
  return requests[n]
end
function done(s)
  local e = s.errors
  print("totals " .. s.requests - e.status .. " " .. e.status .. " " .. e.connect + e.read + e.write .. " " .. e.timeout)
end
`

func prepareWrk(plan Plan, file string) (args []string, script string) {
	var headers, b strings.Builder
	for _, h := range plan.Headers {
		headers.WriteString(h.Name + ": " + h.Value + "\r\n")
	}
	if plan.Close {
		headers.WriteString("Connection: close\r\n")
	}
	// A short run would otherwise never reach the end of a long list.
	fmt.Fprintf(&b, "local n = %d\n", rand.N(len(plan.Targets)))
	// One long string, because LuaJIT limits the constants of a function.
	b.WriteString("local requests = {}\nfor path, host in ([[\n")
	for _, t := range plan.Targets {
		b.WriteString(t.Path + " " + t.Host + "\n")
	}
	fmt.Fprintf(&b, `]]):gmatch("(%%S+) (%%S+)") do
  requests[#requests + 1] = "GET " .. path .. " HTTP/1.1\r\nHost: " .. host .. "\r\n" .. %q .. "\r\n"
end
`, headers.String())
	seconds := func(d time.Duration) string { return strconv.Itoa(int(d/time.Second) + 1) }
	return []string{
		"--threads", plan.threads(), "--connections", strconv.Itoa(plan.Connections), "--script", file,
		"--duration", seconds(plan.Warmup + plan.Duration), "--timeout", seconds(plan.Timeout), plan.url(plan.Addr),
	}, b.String() + wrkScript
}

func prepareH2load(plan Plan, file string) (args []string, urls string) {
	var b strings.Builder
	for _, t := range plan.Targets {
		b.WriteString(plan.url(t.Host) + t.Path + "\n")
	}
	args = []string{
		"--threads", plan.threads(), "--clients", strconv.Itoa(plan.Connections), "--max-concurrent-streams", strconv.Itoa(plan.Streams),
		"--duration", fmt.Sprintf("%dms", (plan.Warmup + plan.Duration).Milliseconds()), "--connect-to", plan.Addr, "--input-file", file,
	}
	for _, h := range plan.Headers {
		args = append(args, "--header", strings.ToLower(h.Name)+": "+h.Value)
	}
	return args, b.String()
}
