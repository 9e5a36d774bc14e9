package tracing

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// maxText bounds each piece of text that came from a client.
const maxText = 512

// exchange is all that may leave the router of one request. It has no query, no
// header but Host and tracestate, and no error's text, which may quote a peer.
type exchange struct {
	trace              record.Trace
	start, end         netio.Instant
	method, host, path string
	version            message.Version
	secure             bool
	client             netip.Addr
	route              table.ID
	status             int
	cause              record.Cause
	in, out            int64
}

func copyOf(r *record.Record) *exchange {
	// Servlet containers keep sessions in a path's parameters.
	path, _, _ := strings.Cut(r.Path(), ";")
	x := &exchange{
		trace: *r.Trace, start: r.Start, end: r.End,
		method: knownMethod(r.Request.Method), host: keep(message.WithoutPort(r.Host)), path: keep(path),
		version: r.Request.Version, secure: r.Conn.Secure, client: r.ClientAddr().Addr(),
		status: r.Status, cause: r.Cause, in: r.In, out: r.Out,
	}
	if x.trace.State = ""; len(r.Trace.State) <= maxText {
		x.trace.State = keep(r.Trace.State)
	}
	if r.Route != nil {
		x.route = r.Route.ID
	}
	return x
}

func keep(text string) string { return strings.Clone(text[:min(len(text), maxText)]) }

var methods = []string{"GET", "POST", "HEAD", "PUT", "DELETE", "OPTIONS", "PATCH", "CONNECT", "TRACE", "QUERY"}

const otherMethod = "_OTHER"

// knownMethod keeps clients from making up the names of spans.
func knownMethod(method string) string {
	if i := slices.Index(methods, method); i >= 0 {
		return methods[i]
	}
	return otherMethod
}

// appendSpans follows OpenTelemetry's semantic conventions for HTTP.
func (x *exchange) appendSpans(spans []*tracepb.Span) []*tracepb.Span {
	epoch := x.start.Time().UnixNano() - int64(x.start)
	name := x.method
	if name == otherMethod {
		name = "HTTP"
	}
	span := func(id *record.SpanID, kind tracepb.Span_SpanKind, start, end netio.Instant) *tracepb.Span {
		return &tracepb.Span{
			TraceId: x.trace.ID[:], SpanId: id[:], TraceState: valid(x.trace.State), Name: name, Kind: kind,
			Flags:             uint32(x.trace.Flags) | uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK),
			StartTimeUnixNano: uint64(epoch + int64(start)), EndTimeUnixNano: uint64(epoch + int64(end)),
		}
	}

	server := span(&x.trace.Span, tracepb.Span_SPAN_KIND_SERVER, x.start, x.end)
	if x.trace.Parent != (record.SpanID{}) {
		server.ParentSpanId = x.trace.Parent[:]
		server.Flags |= uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK)
	}
	if x.route.Name != "" {
		server.Name += " " + valid(strings.TrimPrefix(x.route.Namespace+"/"+x.route.Name, "/"))
	}
	conclude(server, x.describe(), x.status, x.cause, x.status >= 500 || x.cause.Failure() && x.status < 400)
	spans = append(spans, server)

	for i := range x.trace.Attempts {
		a := &x.trace.Attempts[i]
		if a.End == 0 {
			if a.End = x.end; x.cause != record.CauseNone {
				a.Cause = x.cause
			}
		}
		client := span(&a.Span, tracepb.Span_SPAN_KIND_CLIENT, a.Start, a.End)
		client.ParentSpanId = x.trace.Span[:]
		conclude(client, x.describeAttempt(i), a.Status, a.Cause, a.Status >= 400 || a.Cause.Failure())
		spans = append(spans, client)
	}
	return spans
}

func (x *exchange) describe() attributes {
	list := make(attributes, 0, 20)
	list.text("http.request.method", x.method)
	if x.secure {
		list.text("url.scheme", "https")
	} else {
		list.text("url.scheme", "http")
	}
	list.text("server.address", x.host)
	list.text("url.path", x.path)
	version := strings.TrimPrefix(x.version.String(), "HTTP/")
	if x.version != message.HTTP10 {
		version = strings.TrimSuffix(version, ".0")
	}
	list.text("network.protocol.version", version)
	list.text("client.address", x.client.Unmap().String())
	list.number("http.request.size", x.in)
	list.number("http.response.size", x.out)
	list.text("zonerouter.route.kind", x.route.Kind)
	list.text("zonerouter.route.namespace", x.route.Namespace)
	list.text("zonerouter.route.name", x.route.Name)
	if n := len(x.trace.Attempts); n > 0 {
		list.pod(&x.trace.Attempts[n-1])
		list.number("zonerouter.retries", int64(n-1))
	}
	return list
}

func (x *exchange) describeAttempt(i int) attributes {
	a, list := &x.trace.Attempts[i], make(attributes, 0, 12)
	list.text("http.request.method", x.method)
	list.text("server.address", a.Endpoint.Addr.Addr().String())
	list.number("server.port", int64(a.Endpoint.Addr.Port()))
	if list.pod(a); i > 0 {
		list.number("http.request.resend_count", int64(i))
	}
	list.add("zonerouter.connection.reused", &commonpb.AnyValue{Value: &commonpb.AnyValue_BoolValue{BoolValue: a.Reused}})
	return list
}

func conclude(span *tracepb.Span, list attributes, status int, cause record.Cause, failed bool) {
	if status != 0 {
		list.number("http.response.status_code", int64(status))
	}
	if list.text("zonerouter.cause", cause.String()); failed {
		kind := cause.String()
		if !cause.Failure() {
			kind = strconv.Itoa(status)
		}
		list.text("error.type", kind)
		span.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR}
	}
	span.Attributes = list
}

type attributes []*commonpb.KeyValue

func (l *attributes) pod(a *record.Attempt) {
	l.text("zonerouter.service", a.Service)
	l.text("zonerouter.pod.name", a.Endpoint.Pod)
	l.text("zonerouter.pod.zone", a.Endpoint.Zone)
	l.text("zonerouter.zone.reason", a.Crossing.String())
}

func (l *attributes) add(key string, value *commonpb.AnyValue) {
	*l = append(*l, &commonpb.KeyValue{Key: key, Value: value})
}

// text leaves out what is empty.
func (l *attributes) text(key, value string) {
	if value != "" {
		l.add(key, &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: valid(value)}})
	}
}

func (l *attributes) number(key string, value int64) {
	l.add(key, &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: value}})
}

// valid makes text fit for protobuf, which would refuse a whole batch for one bad byte.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
