package child

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func shell(t *testing.T, script string, cpus ...int) *Process {
	t.Helper()
	p, err := Start(Spec{Path: "sh", Args: []string{"-c", script}, CPUs: cpus, Log: filepath.Join(t.TempDir(), "log")})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return p
}

func TestWorkersAreMeasuredAndStoppedWithTheirMaster(t *testing.T) {
	p := shell(t, "while :; do :; done & echo $!; wait")
	var worker int
	testkit.Eventually(t, func() error {
		used, err := p.CPU()
		if err != nil || used.Total < 50*time.Millisecond || used.User == 0 {
			return errors.Join(err, fmt.Errorf("it has used %+v", used))
		}
		_, err = fmt.Sscan(p.Output(), &worker)
		return err
	})
	p.Stop()
	testkit.Eventually(t, func() error {
		if proc, err := procfs.NewProc(worker); err == nil {
			if stat, err := proc.Stat(); err == nil && stat.State != "Z" {
				return errors.New("the worker is still running")
			}
		}
		return nil
	})
}

func TestAChildIsPinnedAndInheritsNoRouterSetting(t *testing.T) {
	t.Setenv("ROUTER_DISABLE_HTTP2", "true")
	cores, err := Cores()
	if err != nil {
		t.Fatal(err)
	}
	last := cores[len(cores)-1]
	p := shell(t, "grep Cpus_allowed_list /proc/self/status; echo [$ROUTER_DISABLE_HTTP2]", last)
	<-p.Exited()
	if got, want := p.Output(), fmt.Sprintf("Cpus_allowed_list:\t%d\n[]\n", last); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAwaitGivesTheLastWordsOfAChildThatEnded(t *testing.T) {
	err := shell(t, "echo bad line 7; exit 3").Await(t.Context(), func() error { return errors.New("not ready") })
	if err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(err.Error(), "bad line 7") {
		t.Errorf("got %v", err)
	}
}

func TestSamplesDivideTheExactTime(t *testing.T) {
	got := Usage{Total: 1100, User: 14, System: 32}.Since(Usage{Total: 100, User: 10, System: 20})
	if want := (Usage{Total: 1000, User: 250, System: 750}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
