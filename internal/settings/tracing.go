package settings

import (
	"cmp"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Tracing holds OpenTelemetry's standard settings.
type Tracing struct {
	// URL is where spans are posted. It is nil when tracing is off.
	URL                       *url.URL
	Protocol, Compression     string
	Headers                   [][2]string
	CAFile, CertFile, KeyFile string
	Timeout, Delay            time.Duration
	Queue, Batch              int

	Ratio         float64
	FollowsParent bool
	ParentRate    int

	Service  string
	Resource [][2]string

	base              *url.URL
	sampler, exporter string
	disabled          bool
}

func (s *Settings) tracingRows() []row {
	t := &s.Tracing
	otlp := func(name string) string { return "OTEL_EXPORTER_OTLP_TRACES_" + name + " OTEL_EXPORTER_OTLP_" + name }
	rows := []row{
		{"otlp-endpoint", "OTEL_EXPORTER_OTLP_ENDPOINT", "", parsed(&t.base, "URL", parseCollector),
			"The collector, such as http://localhost:4318. It turns tracing on. Over HTTP, /v1/traces is appended."},
		{"otlp-traces-endpoint", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "", parsed(&t.URL, "URL", parseCollector), "The same as a whole URL, which beats it."},
		{"otlp-protocol", otlp("PROTOCOL"), "http/protobuf", choice(&t.Protocol, "http/protobuf", "grpc"), "How spans are sent."},
		{"otlp-headers", otlp("HEADERS"), "", parsed(&t.Headers, "NAME=VALUE,...", parseCollectorHeaders).secret(), "Headers for the collector, with percent-encoded values."},
		{"otlp-compression", otlp("COMPRESSION"), "none", choice(&t.Compression, "none", "gzip"), "Compression of the spans."},
		{"otlp-timeout", otlp("TIMEOUT"), "10s", millis(&t.Timeout), "Limit on one export, with its retries."},
		{"otlp-ca", otlp("CERTIFICATE"), "", path(&t.CAFile), "CAs of the collector's certificate. The default is the system's."},
		{"otlp-client-certificate", otlp("CLIENT_CERTIFICATE"), "", path(&t.CertFile), "Certificate to show the collector."},
		{"otlp-client-key", otlp("CLIENT_KEY"), "", path(&t.KeyFile), "Its key."},
		{"trace-sampler", "OTEL_TRACES_SAMPLER", "parentbased_traceidratio", choice(&t.sampler,
			"always_on", "always_off", "traceidratio", "parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio"),
			"Which requests are exported."},
		{"trace-ratio", "OTEL_TRACES_SAMPLER_ARG", "1", fraction(&t.Ratio, "RATIO", 0, 1), "The share of requests that a sampler by ratio takes, such as 0.01."},
		{"trace-parent-rate", "ZONEROUTER_TRACE_PARENT_RATE", "10", integer(&t.ParentRate, "N", 0, 1e6),
			"Requests a second that are exported beyond that share because their clients ask for it."},
		{"trace-service-name", "OTEL_SERVICE_NAME", "", text(&t.Service, "NAME"), "The router's name in traces. The default is zonerouter."},
		{"trace-attributes", "OTEL_RESOURCE_ATTRIBUTES", "", parsed(&t.Resource, "KEY=VALUE,...", parsePairs), "Further attributes of the router."},
		{"trace-queue", "OTEL_BSP_MAX_QUEUE_SIZE", "2048", integer(&t.Queue, "N", 1, 1<<16), "Requests whose spans may wait for export. Further ones are dropped."},
		{"trace-batch", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "512", integer(&t.Batch, "N", 1, 1<<13), "Requests whose spans are sent together."},
		{"trace-delay", "OTEL_BSP_SCHEDULE_DELAY", "5s", millis(&t.Delay), "Longest wait for a batch to fill."},
		{"trace-exporter", "OTEL_TRACES_EXPORTER", "otlp", choice(&t.exporter, "otlp", "none"), "With none, tracing is off."},
		{"trace-disabled", "OTEL_SDK_DISABLED", "false", boolean(&t.disabled), "Turn tracing off, whatever else is set."},
	}
	// These variables are often set for every program of a host, and OpenTelemetry
	// wants a bad one ignored with a warning.
	for i := range rows {
		rows[i].kind.isLenient = strings.HasPrefix(rows[i].variables, "OTEL_")
	}
	return rows
}

func (s *Settings) completeTracing() error {
	t := &s.Tracing
	if t.URL == nil && t.base != nil {
		t.URL = t.base.JoinPath("v1", "traces")
	}
	if t.disabled || t.exporter == "none" {
		t.URL = nil
	}
	var sampler string
	sampler, t.FollowsParent = strings.CutPrefix(t.sampler, "parentbased_")
	switch sampler {
	case "always_on":
		t.Ratio = 1
	case "always_off":
		t.Ratio = 0
	}
	t.Batch = min(t.Batch, t.Queue)
	return nil
}

func parseCollector(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return nil, errors.New("expected a URL without a password, such as http://localhost:4318")
	}
	u.Path = cmp.Or(u.Path, "/")
	return u, nil
}

// millis is a duration whose variable is a number of milliseconds.
func millis(field *time.Duration) kind {
	k := parsed(field, "DURATION", func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		if err == nil && d == 0 {
			err = errors.New("expected more than 0")
		}
		return d, err
	})
	k.fromVariable = func(text string) []string {
		if _, err := strconv.Atoi(text); err == nil {
			text += "ms"
		}
		return []string{text}
	}
	return k
}

func parsePairs(text string) (pairs [][2]string, _ error) {
	for pair := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		key, encoded, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if key = strings.TrimSpace(key); !found || key == "" || err != nil {
			return nil, errors.New("expected pairs such as a=1,b=two%20words")
		}
		pairs = append(pairs, [2]string{key, value})
	}
	return pairs, nil
}

func parseCollectorHeaders(text string) ([][2]string, error) {
	pairs, err := parsePairs(text)
	for _, pair := range pairs {
		if !httpguts.ValidHeaderFieldName(pair[0]) || !httpguts.ValidHeaderFieldValue(pair[1]) {
			return nil, errors.New("expected headers such as authorization=Bearer%20abc")
		}
	}
	return pairs, err
}
