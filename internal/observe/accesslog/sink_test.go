package accesslog

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

func open(t *testing.T, c Config) *Logger {
	t.Helper()
	l, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestEveryLineArrivesWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	l := open(t, Config{JSON: path})
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for range 500 {
				l.Done(exchange())
			}
		})
	}
	clients.Wait()
	l.Close()
	text, _ := os.ReadFile(path)
	whole := regexp.MustCompile(`(?m)^\{"time":[^{}]*"response_ms":40.000\}$`).FindAll(text, -1)
	if counts := l.Lines()[0]; len(whole) != 4000 || bytes.Count(text, []byte("\n")) != 4000 || counts.Written != 4000 {
		t.Errorf("%d whole lines; %+v", len(whole), counts)
	}
}

// stuck takes nothing until its channel is closed.
type stuck chan struct{}

func (s stuck) write(_ []byte, lines int) (int, error) { <-s; return lines, nil }
func (stuck) close()                                   {}

func TestAStuckDestinationDropsLinesAndDelaysNobody(t *testing.T) {
	destination := make(stuck)
	l := &Logger{json: newSink("json", destination, zap.NewNop())}
	r := exchange()
	r.Target = "/" + strings.Repeat("x", backlog/8)
	sent := uint64(10 * (runtime.GOMAXPROCS(0) + 1))
	for range sent {
		l.Done(r)
	}
	close(destination)
	l.Close()
	if counts := l.Lines()[0]; counts.Dropped == 0 || counts.Written == 0 || counts.Written+counts.Dropped != sent {
		t.Errorf("of %d: %+v", sent, counts)
	}
}

func TestNoLineGoesToARotatedFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "logs")
	path := testkit.WriteFile(t, filepath.Join(dir, "access.log"), "")
	l := open(t, Config{JSON: path})
	defer l.Close()
	logOne := func(want Lines) {
		t.Helper()
		l.Done(exchange())
		testkit.Eventually(t, func() error {
			if got := l.Lines()[0]; got.Written+got.Dropped < want.Written+want.Dropped {
				return errors.New("the line is still on its way")
			}
			return nil
		})
		if got := l.Lines()[0]; got != want {
			t.Fatalf("got %+v; want %+v", got, want)
		}
	}
	for i := range uint64(3) {
		testkit.Must(t, os.Rename(path, path+".1"))
		logOne(Lines{"json", i + 1, 0})
		if text, err := os.ReadFile(path); bytes.Count(text, []byte("\n")) != 1 {
			t.Fatalf("after rotation %d the file holds %q, %v", i+1, text, err)
		}
	}
	testkit.Must(t, os.RemoveAll(dir))
	logOne(Lines{"json", 3, 1})
	testkit.Must(t, os.Mkdir(dir, 0o700))
	logOne(Lines{"json", 4, 1})
}

func TestAFileThatCannotBeOpenedIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "access.log")
	if _, err := New(Config{JSON: path}); err == nil || !strings.Contains(err.Error(), path) {
		t.Error(err)
	}
}

func TestConnectionsWithoutExchanges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	l := open(t, Config{JSON: path, SkipEmpty: true})
	l.Closed(&record.Connection{Cause: record.CauseEmptyConnection})
	l.Closed(&record.Connection{Secure: true, Exchanges: 3})
	l.Closed(&record.Connection{Frontend: record.FrontendHTTPS, Cause: record.CauseClientHandshake, SNI: "shop.test"})
	l.Close()
	if text, _ := os.ReadFile(path); !regexp.MustCompile(`^\{.*"host":"shop.test".*"cause":"client_handshake"\}\n$`).Match(text) {
		t.Errorf("%s", text)
	}
}

func TestSyslogCutsLinesAndFallsBackFromABadFormat(t *testing.T) {
	daemon, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer daemon.Close()
	core, logged := observer.New(zap.WarnLevel)
	l := open(t, Config{
		SyslogAddress: daemon.LocalAddr().String(), SyslogFacility: "local9", SyslogFormat: "%{+Q", SyslogMaxLength: 200, Log: zap.New(core),
	})
	l.Done(exchange())
	l.Close()

	datagram := make([]byte, 2048)
	_ = daemon.SetReadDeadline(time.Now().Add(testkit.Patience))
	n, _, err := daemon.ReadFrom(datagram)
	want := fmt.Sprintf(`^<142>\w{3} [ \d]\d \d\d:\d\d:\d\d \S+ haproxy\[%d\]: 10.0.0.1:50000 \[.*\] fe_sni~ .*\n$`, os.Getpid())
	if err != nil || n != 200 || !regexp.MustCompile(want).Match(datagram[:n]) || logged.Len() != 2 {
		t.Errorf("%q, %v; warnings %v", datagram[:n], err, logged.All())
	}
}

func TestSyslogCountsLinesWhileNoDaemonListens(t *testing.T) {
	l := open(t, Config{SyslogAddress: filepath.Join(t.TempDir(), "none")})
	l.Done(exchange())
	l.Close()
	if got := l.Lines()[0]; got != (Lines{Sink: "syslog", Dropped: 1}) {
		t.Errorf("%+v", got)
	}
}

func TestSyslogAddress(t *testing.T) {
	for text, want := range map[string]string{
		"/run/a@b.sock": "unixgram /run/a@b.sock", "unix@log.sock": "unixgram log.sock", "udp@log.test:10514": "udp log.test:10514",
		"192.0.2.1": "udp 192.0.2.1:514", "[2001:db8::1]:10": "udp [2001:db8::1]:10", "2001:db8::1:10514": "udp [2001:db8::1]:10514",
	} {
		if network, address := syslogAddress(text); network+" "+address != want {
			t.Errorf("%s is %s %s", text, network, address)
		}
	}
}
