//go:build e2e

package scale

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// view has the metrics and the status page's API account for every route and
// endpoint. The route named "r0" must exist.
func (r *run) view(routes, endpoints int) {
	const calls = 3
	for range calls {
		r.scrape(routes, endpoints)
	}
	r.note("3 scrapes")

	for range calls {
		for query, want := range map[string]int{"sort=traffic": routes, "problems=true": 0, "q=no+such+route": 0} {
			var list struct{ Total, Found int }
			if r.call("/api/routes?"+query, &list); list.Total != routes || list.Found != want {
				r.t.Errorf("%s finds %d of %d routes, want %d of %d", query, list.Found, list.Total, want, routes)
			}
		}
		r.call("/api/overview", new(struct{}))
		r.call("/api/route?namespace=n0&name=r0", new(struct{}))
	}
	r.note("15 calls of the API")
}

func (r *run) admin(path string) io.ReadCloser {
	client := http.Client{Timeout: testkit.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + r.Admin + path)
	testkit.Must(r.t, err)
	if response.StatusCode != 200 {
		r.t.Fatalf("%s answers %s", path, response.Status)
	}
	return response.Body
}

func (r *run) call(path string, answer any) {
	body := r.admin(path)
	defer body.Close()
	testkit.Must(r.t, json.NewDecoder(body).Decode(answer))
}

// scrape reads line by line, since the text can run to hundreds of megabytes.
func (r *run) scrape(routes, endpoints int) {
	body := r.admin("/metrics")
	defer body.Close()
	lines, up, counted := bufio.NewScanner(body), 0, false
	count := fmt.Sprint(`haproxy_exporter_server_threshold{type="current"} `, endpoints)
	for lines.Scan() {
		line := lines.Text()
		if counted = counted || line == count; strings.HasPrefix(line, "haproxy_backend_up{") && strings.Contains(line, `route="r`) && strings.HasSuffix(line, " 1") {
			up++
		}
	}
	if testkit.Must(r.t, lines.Err()); up != routes || !counted {
		r.t.Errorf("the metrics have %d routes that are up, want %d; and have the line %s: %v", up, routes, count, counted)
	}
}

// check has that command admit every route.
func (r *run) check(routes int) {
	var output strings.Builder
	cmd := testkit.Command(r.t, "check", "--manifests", r.dir, "-o", "json")
	cmd.Stdout = &output
	process := testkit.Start(r.t, cmd)
	process.CapMemory(memoryCap)
	peak := watchMemory(process.PID())
	r.await(func() error {
		if !process.Exited() {
			return errors.New("check is still running")
		}
		return nil
	})
	var report struct{ Summary struct{ Admitted int } }
	testkit.Must(r.t, json.Unmarshal([]byte(output.String()), &report))
	if code := process.Wait(); code != 0 || report.Summary.Admitted != routes {
		r.t.Errorf("check admits %d routes of %d, and exits with %d", report.Summary.Admitted, routes, code)
	}
	state := cmd.ProcessState
	cpu := state.UserTime() + state.SystemTime()
	r.costs = append(r.costs, cost{"check", cpu.Round(10 * time.Millisecond), max(<-peak, r.floor)})
}

// watchMemory gives a process's peak memory once it has ended. The figure that
// wait reports will not do: it is at least that of the parent, this test.
func watchMemory(pid int) <-chan testkit.Bytes {
	result := make(chan testkit.Bytes, 1)
	go func() {
		var peak testkit.Bytes
		for proc, err := procfs.NewProc(pid); err == nil; time.Sleep(2 * time.Millisecond) {
			var status procfs.ProcStatus
			status, err = proc.NewStatus()
			peak = max(peak, testkit.Bytes(status.VmHWM))
		}
		result <- peak
	}()
	return result
}
