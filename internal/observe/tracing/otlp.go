package tracing

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"time"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/zonerouter/zonerouter/internal/pause"
)

// Collector says where spans go.
type Collector struct {
	// URL is posted to as it is. With GRPC, only its scheme and host count.
	URL        *url.URL
	GRPC, Gzip bool
	Headers    [][2]string
	// Timeout limits one export with its retries.
	Timeout                   time.Duration
	CAFile, CertFile, KeyFile string
}

const (
	grpcMethod = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
	// grpcPrefix is a message's flag for compression, and its length.
	grpcPrefix = 5
	maxAnswer  = 64 << 10
	firstPause = 250 * time.Millisecond
)

// exporter speaks OTLP. A unary gRPC call is a POST with a prefix and a trailer,
// which is not worth the megabytes that the gRPC library adds to the binary.
type exporter struct {
	Collector
	client *http.Client
	header http.Header
}

func newExporter(c Collector) (*exporter, error) {
	config, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: config, IdleConnTimeout: time.Minute, DisableCompression: true}
	e := &exporter{Collector: c, header: http.Header{"User-Agent": {"zonerouter"}}, client: &http.Client{
		Transport: transport,
		// The headers hold credentials, which are for this address only.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, pair := range c.Headers {
		e.header.Set(pair[0], pair[1])
	}
	encoding := "Content-Encoding"
	if e.header.Set("Content-Type", "application/x-protobuf"); c.GRPC {
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetHTTP2(true)
		transport.Protocols.SetUnencryptedHTTP2(true)
		transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Minute} // gRPC servers punish more
		e.URL, encoding = &url.URL{Scheme: c.URL.Scheme, Host: c.URL.Host, Path: grpcMethod}, "Grpc-Encoding"
		e.header.Set("Content-Type", "application/grpc")
		e.header.Set("Te", "trailers")
	}
	if c.Gzip {
		e.header.Set(encoding, "gzip")
	}
	return e, nil
}

func (c *Collector) tlsConfig() (*tls.Config, error) {
	config := new(tls.Config)
	if c.CAFile != "" {
		text, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("the collector's CA: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
			return nil, fmt.Errorf("the collector's CA: %s holds no certificate", c.CAFile)
		}
	}
	if c.CertFile == "" {
		return config, nil
	}
	// It is read for each handshake, so a renewed one needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(c.CertFile, cmp.Or(c.KeyFile, c.CertFile))
		if err != nil {
			return nil, fmt.Errorf("the certificate for the collector: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

// passing is a failure after which OTLP allows another try.
type passing struct {
	error
	after time.Duration
}

// export returns how many spans the collector has rejected, if it took the rest.
func (e *exporter) export(ctx context.Context, spans *collectorpb.ExportTraceServiceRequest) (rejected int64, err error) {
	body, err := e.encode(spans)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	for wait := firstPause; ; wait *= 2 {
		rejected, err := e.post(ctx, body)
		failure, again := errors.AsType[passing](err)
		if !again {
			return rejected, err
		}
		if !pause.For(ctx, max(failure.after, wait/2+rand.N(wait))) {
			e.client.CloseIdleConnections() // the collector may be gone without a word
			return 0, err
		}
	}
}

func (e *exporter) encode(spans *collectorpb.ExportTraceServiceRequest) ([]byte, error) {
	body, err := proto.Marshal(spans)
	if err != nil {
		return nil, err
	}
	var compressed byte
	if e.Gzip {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(body) // a buffer takes everything
		w.Close()
		body, compressed = packed.Bytes(), 1
	}
	if e.GRPC {
		body = append(binary.BigEndian.AppendUint32([]byte{compressed}, uint32(len(body))), body...)
	}
	return body, nil
}

func (e *exporter) post(ctx context.Context, body []byte) (rejected int64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL.String(), bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header = e.header.Clone()
	response, err := e.client.Do(request)
	if err != nil {
		return 0, passing{error: fmt.Errorf("%s: %w", e.URL.Host, errors.Unwrap(err))} // the URL may hold a token
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err == nil {
		err = e.verdict(response)
	}
	if err != nil {
		return 0, err
	}
	if e.GRPC {
		answer = answer[min(len(answer), grpcPrefix):]
	}
	var outcome collectorpb.ExportTraceServiceResponse
	_ = proto.Unmarshal(answer, &outcome) // the status has said that the spans were taken
	return outcome.GetPartialSuccess().GetRejectedSpans(), nil
}

func (e *exporter) verdict(response *http.Response) error {
	if status := response.StatusCode; status/100 != 2 {
		err := fmt.Errorf("%s answered %d %s", e.URL.Host, status, http.StatusText(status))
		if !slices.Contains([]int{429, 502, 503, 504}, status) {
			return err
		}
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16) // else the usual pause
		return passing{err, time.Duration(seconds) * time.Second}
	}
	code := cmp.Or(response.Trailer.Get("Grpc-Status"), response.Header.Get("Grpc-Status"))
	if !e.GRPC || code == "0" {
		return nil
	}
	err := fmt.Errorf("%s answered with the gRPC status %.8q", e.URL.Host, code)
	// CANCELLED, DEADLINE_EXCEEDED, ABORTED, OUT_OF_RANGE, UNAVAILABLE and DATA_LOSS.
	if slices.Contains([]string{"1", "4", "10", "11", "14", "15"}, code) {
		return passing{error: err}
	}
	return err
}
