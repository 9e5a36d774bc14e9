//go:build e2e

// Package scale gives a real router a job, and then one ten times as large. What
// the router spends must grow no faster. Work and memory are always
// compared, and time only at full size.
package scale

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// A cost is what one stage of a job took: CPU time, and the peak of memory so far.
type cost struct {
	stage  string
	cpu    time.Duration
	memory testkit.Bytes
}

// run is a job at one size.
type run struct {
	*testkit.Router
	t      *testing.T
	size   int
	dir    string
	pods   *pods
	client *http.Client
	floor  testkit.Bytes // the memory of a router without routes
	spent  time.Duration
	costs  []cost
}

// compare does the job at a tenth of size and at size, in a network namespace.
func compare(t *testing.T, size int, job func(*run)) {
	short := testkit.Sized(true, false)
	if short {
		t.Parallel()
	}
	testkit.InNamespace(t, func() {
		pods := startPods(t)
		empty := testkit.StartRouter(t, "--manifests", t.TempDir(), certificate(t))
		floor := empty.Usage().PeakMemory
		empty.Kill()
		var runs []*run
		for _, n := range []int{size / 10, size} {
			r := &run{t: t, size: n, dir: t.TempDir(), pods: pods, floor: floor}
			if job(r); r.Router != nil {
				r.Kill()
			}
			runs = append(runs, r)
		}
		for i, large := range runs[1].costs {
			small := runs[0].costs[i]
			t.Logf("%-28s %d: %v, %s    %d: %v, %s", large.stage, size/10, small.cpu, small.memory, size, large.cpu, large.memory)
			// The second bound leaves out what any router takes, and allows for garbage.
			if large.memory > min(10*small.memory, floor+20*max(small.memory-floor, 0)+32*testkit.MB) {
				t.Errorf("%s: ten times the job took %s, against %s", large.stage, large.memory, small.memory)
			}
			// Caches and sorting may double it, and the kernel counts in ticks. A
			// quadratic stage would take a hundred times as long.
			const tick = 10 * time.Millisecond
			if !short && large.cpu > 20*(small.cpu+tick) {
				t.Errorf("%s: ten times the job took %v of CPU, against %v", large.stage, large.cpu, small.cpu)
			}
		}
	})
}

// certificate returns a flag that spares the router making a key, which takes a random time.
func certificate(t *testing.T) string {
	pem := testpki.SelfSigned(testpki.Spec{Hosts: []string{"*.test"}}).PEM()
	return "--default-certificate-path=" + testkit.WriteFile(t, filepath.Join(t.TempDir(), "tls.pem"), pem)
}

var memoryCap = testkit.Sized(500*testkit.MB, 4000*testkit.MB)

// await is for what takes a while at full size.
func (r *run) await(try func() error) {
	r.t.Helper()
	for limit := time.Now().Add(testkit.Sized(0, 5*time.Minute)); time.Now().Before(limit) && try() != nil; {
		time.Sleep(50 * time.Millisecond)
	}
	testkit.Eventually(r.t, try)
}

// start starts the router on the run's folder, and waits until it is ready.
func (r *run) start(flags ...string) {
	r.Router = testkit.LaunchRouter(r.t, append(flags, "--manifests", r.dir, certificate(r.t))...)
	r.CapMemory(memoryCap)
	r.await(func() error {
		if r.Exited() {
			r.t.Fatal("the router has ended")
		}
		return r.Probe("/healthz/ready")
	})
	r.client = r.Client(r.t, nil)
}

// note ends a stage. The next starts with a collected heap, or a short one could
// be charged a whole collection for the garbage of those before it.
func (r *run) note(stage string) {
	usage := r.Usage()
	r.costs = append(r.costs, cost{stage, (usage.CPU - r.spent).Round(10 * time.Millisecond), usage.PeakMemory})
	r.admin("/debug/pprof/heap?gc=1").Close()
	r.spent = r.Usage().CPU
}

// reached returns the address of the pod that answers a GET.
func (r *run) reached(url string) (string, error) {
	response, err := r.client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != 200 {
		err = fmt.Errorf("%s answers %s", url, response.Status)
	}
	return string(body), err
}

func (r *run) reaches(url, want string) error {
	got, err := r.reached(url)
	if err == nil && got != want {
		err = fmt.Errorf("%s reaches %s, want %s", url, got, want)
	}
	return err
}

const podPort = 8080

// address returns that of the pod with this number. All are on loopback.
func address(pod int) string { return fmt.Sprintf("127.%d.%d.%d", 1+pod/62500, pod/250%250, 1+pod%250) }

// pods is one server that stands for every pod, and answers with the address
// at which it was reached.
type pods struct {
	*http.ServeMux
	// dialled holds those addresses, also of probes.
	dialled sync.Map
}

func startPods(t *testing.T) *pods {
	p := &pods{ServeMux: http.NewServeMux()}
	ip := func(addr net.Addr) string { return addr.(*net.TCPAddr).IP.String() }
	p.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, ip(r.Context().Value(http.LocalAddrContextKey).(net.Addr)))
	})
	pod := testkit.NewPodAt(t, fmt.Sprint("0.0.0.0:", podPort))
	pod.Handler = p
	pod.Tune = func(s *http.Server) {
		s.ConnState = func(conn net.Conn, _ http.ConnState) { p.dialled.Store(ip(conn.LocalAddr()), true) }
	}
	pod.Start()
	return p
}
