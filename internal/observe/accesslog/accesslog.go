// Package accesslog writes a line for each exchange: as JSON to a file, and in
// HAProxy's format to syslog.
//
// A request appends its line to a buffer and goes on; one goroutine for each
// destination does the writing, in batches. A destination that cannot keep up
// loses lines, which are counted, and never delays a request. Lines that end
// within the same batch may be out of order.
package accesslog

import (
	"cmp"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// The stock layouts: HAProxy's httplog and tcplog.
const (
	httpLayout = "%ci:%cp [%tr] %ft %b/%s %TR/%Tw/%Tc/%Tr/%Ta %ST %B %CC %CS %tsc %ac/%fc/%bc/%sc/%rc %sq/%bq %hr %hs %{+Q}r"
	tcpLayout  = "%ci:%cp [%t] %ft %b/%s %Tw/%Tc/%Tt %B %ts %ac/%fc/%bc/%sc/%rc %sq/%bq"
)

// Config says what is logged, and where.
type Config struct {
	// JSON is a file for JSON lines, "-" for standard output, or empty.
	JSON string

	// SyslogAddress is a UDP host:port, the path of a Unix socket, or empty.
	SyslogAddress, SyslogFacility, SyslogFormat string
	SyslogMaxLength                             int

	// SkipEmpty leaves out connections that sent nothing.
	SkipEmpty bool

	RequestHeaders, ResponseHeaders []Capture
	// Cookie's Name is the start of "name=value".
	Cookie Capture

	// Open returns the open connections, for %ac and %fc. It may be nil.
	Open func(record.Section) (process, section int)
	Log  *zap.Logger
}

// Logger is the access log. Its methods are those of a [record.Observer]. A nil one logs nothing.
type Logger struct {
	json, syslog         *sink // nil when off
	http, tcp            *Format
	captures             *captures
	capturing, skipEmpty bool
}

// New opens the destinations. Without any, it returns nil.
func New(c Config) (*Logger, error) {
	if c.JSON == "" && c.SyslogAddress == "" {
		return nil, nil
	}
	log, env := cmp.Or(c.Log, zap.NewNop()), newEnvironment(&c)
	l := &Logger{captures: &env.captures, capturing: env.captures.any(), skipEmpty: c.SkipEmpty}
	if c.JSON != "" {
		file, err := openFile(c.JSON)
		if err != nil {
			return nil, fmt.Errorf("access log: %w", err)
		}
		l.json = newSink("json", file, log)
	}
	if c.SyslogAddress != "" {
		syslog, warnings := newSyslog(&c, env)
		warnings = append(warnings, l.compile(cmp.Or(c.SyslogFormat, httpLayout), env)...)
		for _, warning := range warnings {
			log.Warn("syslog access log", zap.String("problem", warning))
		}
		l.syslog = newSink("syslog", syslog, log)
	}
	return l, nil
}

func (l *Logger) compile(layout string, env *environment) (warnings []string) {
	l.tcp, _, _ = compile(tcpLayout, env)
	var err error
	if l.http, warnings, err = compile(layout, env); err != nil {
		l.http, _, _ = compile(httpLayout, env)
		return []string{fmt.Sprintf("the format is bad %v; using the standard one", err)}
	}
	return warnings
}

// NeedsOutgoing reports whether a format prints [record.Upstream.Local], which
// costs a system call to learn.
func NeedsOutgoing(format string) bool {
	f, _ := Compile(format)
	return f.needsOutgoing
}

// Requested captures what is asked for of a request.
func (l *Logger) Requested(r *record.Record) {
	if l != nil && l.capturing {
		l.captures.request(r)
	}
}

// Responded captures what is asked for of a response.
func (l *Logger) Responded(r *record.Record, response *message.Response) {
	if l != nil && l.capturing {
		l.captures.response(r, response)
	}
}

// Done logs an exchange.
func (l *Logger) Done(r *record.Record) {
	if l == nil || l.skipEmpty && r.Cause == record.CauseEmptyConnection {
		return
	}
	if l.json != nil {
		if b := l.json.begin(); b != nil {
			l.json.commit(b, appendJSON(b.data, r, &b.clock, l.captures))
		}
	}
	if l.syslog != nil {
		if b := l.syslog.begin(); b != nil {
			l.syslog.commit(b, l.appendStock(b.data, r))
		}
	}
}

// Closed logs a connection that ended before its first exchange. Like the stock
// router, it also gives every terminated TLS connection a TCP line in syslog.
func (l *Logger) Closed(c *record.Connection) {
	if l == nil || l.skipEmpty && c.Cause == record.CauseEmptyConnection {
		return
	}
	failed := c.Exchanges == 0 && c.Cause != record.CauseNone
	if l.json != nil && failed {
		if b := l.json.begin(); b != nil {
			l.json.commit(b, appendJSON(b.data, b.describe(c), &b.clock, l.captures))
		}
	}
	if l.syslog != nil && (failed || c.Secure) {
		if b := l.syslog.begin(); b != nil {
			l.syslog.commit(b, l.appendStock(b.data, b.describe(c)))
		}
	}
}

func (l *Logger) appendStock(dst []byte, r *record.Record) []byte {
	format := l.http
	if r.Request == nil && r.Conn.Frontend != record.FrontendHTTP {
		format = l.tcp
	}
	return append(format.Append(dst, r), '\n')
}

// describe returns a connection in the form of an exchange, valid while b is locked.
func (b *buffer) describe(c *record.Connection) *record.Record {
	b.scratch = record.Record{
		Conn: c, Start: c.Accepted, End: netio.Now(), Cause: c.Cause,
		Usage: message.Usage{In: c.In, Out: c.Out},
	}
	return &b.scratch
}

// Lines counts what became of one destination's lines.
type Lines struct {
	Sink             string
	Written, Dropped uint64
}

// Lines returns the counts of each destination.
func (l *Logger) Lines() (counts []Lines) {
	for _, s := range l.sinks() {
		counts = append(counts, Lines{s.name, s.written.Load(), s.dropped.Load()})
	}
	return counts
}

// Close writes the remaining lines.
func (l *Logger) Close() {
	for _, s := range l.sinks() {
		s.close()
	}
}

func (l *Logger) sinks() []*sink {
	if l == nil {
		return nil
	}
	return slices.DeleteFunc([]*sink{l.json, l.syslog}, func(s *sink) bool { return s == nil })
}
