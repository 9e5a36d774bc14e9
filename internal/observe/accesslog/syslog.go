package accesslog

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// facilities are in the order of their codes (RFC 3164, 4.1.1), by HAProxy's names.
var facilities = []string{
	"kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news",
	"uucp", "cron", "auth2", "ftp", "ntp", "audit", "alert", "cron2",
	"local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
}

const (
	defaultFacility  = "local1"
	defaultMaxLength = 1024
	severityInfo     = 6
	// syslogTimeout bounds a dial, and the sending of one batch.
	syslogTimeout = time.Second
)

// syslog sends each line as a datagram. It dials when it has something to send,
// since a sidecar's socket may appear after the router has started.
type syslog struct {
	network, address string
	priority, origin string // what stands before and after a header's time
	maxLength        int
	conn             net.Conn
	datagram         []byte
}

func newSyslog(c *Config, env *environment) (s *syslog, warnings []string) {
	facility := slices.Index(facilities, cmp.Or(c.SyslogFacility, defaultFacility))
	if facility < 0 {
		facility = slices.Index(facilities, defaultFacility)
		warnings = append(warnings, fmt.Sprintf("%q is no syslog facility; using %s", c.SyslogFacility, defaultFacility))
	}
	s = &syslog{
		priority:  fmt.Sprintf("<%d>", facility<<3|severityInfo),
		origin:    fmt.Sprintf(" %s haproxy[%d]: ", cmp.Or(env.hostname, "-"), env.pid),
		maxLength: cmp.Or(c.SyslogMaxLength, defaultMaxLength),
	}
	s.network, s.address = syslogAddress(c.SyslogAddress)
	return s, warnings
}

// syslogAddress reads an address as HAProxy does.
func syslogAddress(text string) (network, address string) {
	if family, rest, found := strings.Cut(text, "@"); found && !strings.Contains(family, "/") {
		if text = rest; family == "unix" {
			return "unixgram", text
		}
	}
	if strings.HasPrefix(text, "/") {
		return "unixgram", text
	}
	if _, _, err := net.SplitHostPort(text); err == nil {
		return "udp", text
	}
	// An IPv6 address may lack its brackets. Its last colon then sets off the port.
	if colon := strings.LastIndexByte(text, ':'); colon > 0 {
		if _, err := netip.ParseAddr(text[:colon]); err == nil {
			return "udp", net.JoinHostPort(text[:colon], text[colon+1:])
		}
	}
	return "udp", net.JoinHostPort(strings.Trim(text, "[]"), "514")
}

func (s *syslog) write(batch []byte, _ int) (written int, err error) {
	now := time.Now()
	deadline := now.Add(syslogTimeout)
	if s.conn != nil {
		_ = s.conn.SetWriteDeadline(deadline) // it fails only where Write will
	}
	s.datagram = append(now.AppendFormat(append(s.datagram[:0], s.priority...), time.Stamp), s.origin...)
	header := len(s.datagram)
	for line := range bytes.Lines(batch) {
		s.datagram = append(s.datagram[:header], line...)
		datagram := s.datagram[:min(len(s.datagram), s.maxLength)]
		datagram[len(datagram)-1] = '\n'
		if err := s.send(datagram, deadline); err != nil {
			return written, err
		}
		written++
	}
	return written, nil
}

// send dials anew after an error: the daemon may have restarted, or moved.
func (s *syslog) send(datagram []byte, deadline time.Time) error {
	if s.conn != nil {
		if _, err := s.conn.Write(datagram); err == nil {
			return nil
		}
		s.close()
	}
	conn, err := (&net.Dialer{Deadline: deadline}).Dial(s.network, s.address)
	if err != nil {
		return err
	}
	s.conn = conn
	_ = conn.SetWriteDeadline(deadline) // as above
	_, err = conn.Write(datagram)
	return err
}

func (s *syslog) close() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}
