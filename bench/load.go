package bench

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/report"
	"github.com/zonerouter/zonerouter/bench/internal/result"
)

const (
	maxLoadDuration = 24 * time.Hour
	maxInFlight     = 100_000
)

type loading struct {
	load.Plan
	hosts, headers    []string
	hostsFile, caFile string
	http2, insecure   bool
	output            output
}

func loadCommand() *cobra.Command {
	var l loading
	cmd := &cobra.Command{
		Use:   "load URL",
		Short: "Send GET requests to a router of your own, for a limited time",
		Long: `Connects to the URL's host and port, and to nothing else. With --host or --hosts,
the requests name those hosts in turn. Redirects are not followed, and no cookie
is kept. It exits with 1 if a request failed.`,
		Example: `  zonebench load http://127.0.0.1:8080/ --host shop.example.com
  zonebench load https://192.0.2.10/health --hosts hosts.txt --rate 5000 --duration 1m --http2`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(l.validate(), l.aim(args[0]), l.output.check()); err != nil {
				return err
			}
			return l.run(cmd.Context())
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.Float64Var(&l.Rate, "rate", 0, "requests a second (default: as fast as responses come)")
	f.DurationVar(&l.Duration, "duration", 10*time.Second, "how long to measure, at most 24h")
	f.DurationVar(&l.Warmup, "warmup", time.Second, "unmeasured load before that")
	f.IntVar(&l.Connections, "connections", 64, "connections to keep open")
	f.BoolVar(&l.http2, "http2", false, "use HTTP/2; on an http URL, by prior knowledge")
	f.IntVar(&l.Streams, "streams", 16, "requests in flight on each HTTP/2 connection")
	f.BoolVar(&l.Close, "close", false, "make a connection, and a full handshake, for each request")
	f.StringSliceVar(&l.hosts, "host", nil, "`name` for the Host header and the TLS handshake; repeatable")
	f.StringVar(&l.hostsFile, "hosts", "", "`file` of such names, one a line; # starts a comment")
	f.BoolVar(&l.OneHost, "passthrough", false, "keep each connection to the host that its handshake named")
	f.StringArrayVarP(&l.headers, "header", "H", nil, "a further header, as `'Name: value'`; repeatable")
	f.IntVar(&l.Status, "status", 0, "the status to expect (default: any below 400)")
	f.DurationVar(&l.Timeout, "timeout", 5*time.Second, "limit for connecting, and for each request")
	f.StringVar(&l.caFile, "cacert", "", "trust the authorities in this PEM `file`")
	f.BoolVarP(&l.insecure, "insecure", "k", false, "accept any certificate")
	l.output.addFlags(cmd, jsonFile, htmlFile)
	return cmd
}

func (l *loading) validate() error {
	if l.http2 {
		l.Protocol = load.HTTP2
	} else {
		l.Streams = 1
	}
	switch {
	case l.Duration <= 0 || l.Warmup < 0 || max(l.Duration, l.Warmup) > maxLoadDuration:
		return errors.New("--duration must be above 0 and --warmup at least 0, and neither above 24h")
	case l.Timeout <= 0:
		return errors.New("--timeout must be above 0")
	case l.Rate < 0 || math.IsNaN(l.Rate) || l.Rate > 1e9 || l.Rate > 0 && l.Rate*l.Duration.Seconds() < 1:
		return errors.New("--rate must be 0, or give at least one request in --duration and at most 1e9 a second")
	case l.Connections < 1 || l.Streams < 1 || l.Connections > maxInFlight/l.Streams:
		return fmt.Errorf("--connections and --streams must be at least 1, and their product at most %d", maxInFlight)
	case l.Status != 0 && (l.Status < 200 || l.Status > 599):
		return errors.New("--status must be from 200 to 599")
	case l.http2 && (l.Close || l.OneHost):
		return errors.New("--close and --passthrough work with HTTP/1.1 only")
	}
	for _, header := range l.headers {
		name, value, found := strings.Cut(header, ":")
		switch {
		case !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			return fmt.Errorf("--header %q is not of the form 'Name: value'", name)
		case strings.EqualFold(name, "Host"):
			return errors.New("give the host with --host, not --header")
		}
		l.Headers = append(l.Headers, load.Header{Name: name, Value: strings.TrimSpace(value)})
	}
	return nil
}

// aim sets the address, the targets and TLS.
func (l *loading) aim(rawURL string) error {
	u, err := url.Parse(rawURL)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return fmt.Errorf("%q is not a URL such as http://HOST:PORT/PATH", rawURL)
	}
	if u.User != nil {
		return errors.New("give credentials with --header 'Authorization: ...', not in the URL")
	}
	l.Addr = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	if l.hostsFile != "" {
		hosts, err := readHosts(l.hostsFile)
		if err != nil {
			return fmt.Errorf("--hosts: %w", err)
		}
		l.hosts = append(l.hosts, hosts...)
	}
	if len(l.hosts) == 0 {
		l.hosts = []string{u.Host}
	}
	for _, host := range l.hosts {
		if host == "" || !oneHost(host) {
			return fmt.Errorf("%q is not a host name", host)
		}
		l.Targets = append(l.Targets, load.Target{Host: host, Path: strings.ReplaceAll(u.RequestURI(), " ", "%20")})
	}
	if u.Scheme == "http" {
		return nil
	}
	l.TLS = &tls.Config{InsecureSkipVerify: l.insecure}
	if l.caFile != "" {
		pem, err := os.ReadFile(l.caFile)
		if err != nil {
			return fmt.Errorf("--cacert: %w", err)
		}
		if l.TLS.RootCAs = x509.NewCertPool(); !l.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--cacert: %s holds no PEM certificate", l.caFile)
		}
	}
	return nil
}

// oneHost refuses what a Host header may hold but no name does, as in a row of
// a spreadsheet or a wildcard.
func oneHost(text string) bool {
	return httpguts.ValidHostHeader(text) && !strings.ContainsAny(text, ",;'=*")
}

func readHosts(path string) (hosts []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	for n := 1; lines.Scan(); n++ {
		host, _, _ := strings.Cut(lines.Text(), "#")
		if host = strings.TrimSpace(host); !oneHost(host) {
			return nil, fmt.Errorf("%s:%d: %.80q is not a host name; write one on each line", path, n, host)
		} else if host != "" {
			hosts = append(hosts, host)
		}
	}
	if lines.Err() == nil && len(hosts) == 0 {
		return nil, errors.New(path + " names no host")
	}
	return hosts, lines.Err()
}

func (l *loading) run(ctx context.Context) error {
	conn, err := l.Dial(l.Targets[0].Host)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w (see --cacert, --host and --insecure)", err)
	} else if err != nil {
		return err
	}
	conn.Close()

	r := newReport()
	r.Command = "zonebench load" // The arguments may hold credentials.
	r.Method = l.describe()
	report.Preamble(os.Stdout, r)
	progress := newProgress()
	began, spent := time.Now(), ownCPU()
	l.Progress = func(succeeded, failed int64) {
		progress.show(fmt.Sprintf("%.0f s of %v: %d good, %d failed", time.Since(began).Seconds(), l.Warmup+l.Duration, succeeded, failed))
	}
	tally, err := load.Run(ctx, l.Plan)
	progress.clear()
	if err != nil {
		return err
	}
	busy := (ownCPU() - spent).Seconds() / time.Since(began).Seconds() / float64(runtime.GOMAXPROCS(0))
	s := result.Scenario{Name: "load", About: l.Addr, Outcome: l.outcome(tally, busy)}
	r.Scenarios = append(r.Scenarios, s)
	report.Scenario(os.Stdout, s)
	if err := l.output.save(r); err != nil {
		return err
	}
	if n := tally.Failed(); n > 0 {
		return fmt.Errorf("%d requests failed", n)
	}
	return nil
}

func (l *loading) describe() string {
	pace := "as fast as possible"
	if l.Rate > 0 {
		pace = fmt.Sprintf("%g requests a second", l.Rate)
	}
	return fmt.Sprintf("%v, %s for %v after %v of warm-up; connections: %d, requests in flight: up to %d, hosts: %d",
		l.Protocol, pace, l.Duration, l.Warmup, l.Connections, l.Connections*l.Streams, len(l.Targets))
}

func (l *loading) outcome(tally *load.Tally, busy float64) result.Outcome {
	out := result.Outcome{Failures: tally.Failures()}
	out.Add("", "good responses", "", float64(tally.Succeeded))
	out.Add("", "failed requests", "", float64(tally.Failed()))
	if tally.Succeeded > 0 && tally.Elapsed > 0 {
		out.Add("", "rate", "/s", float64(tally.Succeeded)/tally.Elapsed.Seconds())
		for _, percent := range []float64{50, 90, 99, 99.9} {
			out.Add("", fmt.Sprintf("p%v", percent), "ms", result.Millis(tally.Latency(percent)))
		}
		out.Add("", "slowest", "ms", result.Millis(tally.Latency(100)))
		out.Latencies = []result.Latency{{Proxy: l.Addr, Percentiles: tally.Percentiles()}}
	}
	out.Add("", "zonebench busy", "%", 100*busy)
	if busy > 0.85 {
		out.Notes = append(out.Notes, "zonebench used nearly all of its cores, so it may have been the limit, not the router.")
	}
	if tally.Unsent*100 > tally.Succeeded {
		out.Notes = append(out.Notes, fmt.Sprintf("The rate was not reached: %d requests were still waiting for a free connection at the end. "+
			"Either the router is at its limit, or it takes more --connections.", tally.Unsent))
	}
	if l.Rate == 0 {
		out.Notes = append(out.Notes, "Without --rate, a slow response holds back the next request, so these latencies understate a stall.")
	}
	return out
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
