//go:build e2e

package scale

import (
	"crypto/tls"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// pattern has a prime length, so that a lost or doubled buffer shifts all that follows.
var pattern = func() []byte {
	p := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // It never fails.
	return p
}()

// generator repeats the pattern for ever.
type generator struct{ at int }

func (g *generator) Read(p []byte) (int, error) {
	n := copy(p, pattern[g.at:])
	g.at = (g.at + n) % len(pattern)
	return n, nil
}

func generate(size int64) io.Reader { return io.LimitReader(new(generator), size) }

// digest returns the length and checksum of all that r has.
func digest(r io.Reader) string {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	n, err := io.CopyBuffer(sum, r, make([]byte, 256<<10))
	return fmt.Sprintf("%d bytes, CRC %x, error %v", n, sum.Sum32(), err)
}

func TestLargeBodies(t *testing.T) {
	for _, way := range []struct {
		name, origin, protocol string
		version                int
	}{
		{"HTTP1 in clear", "http://h1.test", "http/1.1", 1},
		{"HTTP1 with TLS", "https://h1.test", "http/1.1", 1},
		{"HTTP2 on both sides", "https://h2.test", "h2", 2},
	} {
		t.Run(way.name, func(t *testing.T) {
			compare(t, testkit.Sized(100, 10_000), func(r *run) { r.upAndDown(way.origin, way.protocol, way.version) })
		})
	}
}

// upAndDown sends a body each way. The size is in megabytes.
func (r *run) upAndDown(origin, protocol string, version int) {
	t, size := r.t, int64(r.size)*int64(testkit.MB)
	path, want := fmt.Sprint("/", size), digest(generate(size))
	r.pods.HandleFunc("PUT "+path, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, digest(r.Body)) })
	r.pods.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
		_, _ = io.Copy(w, generate(size)) // The client sees any failure.
	})
	pod := fmt.Sprint(address(0), ":", podPort)
	r.start("--route", "h1.test="+pod, "--route", "h2.test=h2c://"+pod)
	rest := r.Usage().PeakMemory
	client := r.Client(t, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{protocol}})
	client.Timeout = testkit.Sized(testkit.Patience, 10*time.Minute)

	upload, err := http.NewRequest("PUT", origin+path, generate(size))
	testkit.Must(t, err)
	upload.ContentLength = size
	response, err := client.Do(upload)
	testkit.Must(t, err)
	got, err := io.ReadAll(response.Body)
	if response.Body.Close(); err != nil || string(got) != want || response.ProtoMajor != version {
		t.Errorf("by %s the pod got %.200s (%v), want %s", response.Proto, got, err, want)
	}
	r.note("up")

	response, err = client.Get(origin + path)
	testkit.Must(t, err)
	defer response.Body.Close()
	if got := digest(response.Body); got != want {
		t.Errorf("the client got %s, want %s", got, want)
	}
	r.note("down")
	if grown := r.Usage().PeakMemory - rest; grown > 32*testkit.MB {
		t.Errorf("resident memory rose by %s", grown)
	}
}
