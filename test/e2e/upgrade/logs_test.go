//go:build e2e

package upgrade

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestTheManualsLogrotateRecipeLosesNoLine(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	log := s.path("access.log")
	l := s.start("--access-log", log)
	manual, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", "access-logs.md"))
	testkit.Must(t, err)
	recipe := regexp.MustCompile(`(?s)/var/log/zonerouter/\*\.log \{.*?\n\}`).Find(manual)
	// There is neither that user here, nor systemd.
	config := testkit.WriteFile(t, s.path("logrotate.conf"), regexp.MustCompile(`(?m)^ *su .*|systemctl .*`).ReplaceAllStringFunc(
		strings.ReplaceAll(string(recipe), "/var/log/zonerouter", s.dir), func(line string) string {
			return map[bool]string{true: fmt.Sprint("kill -USR1 ", l.PID())}[strings.HasPrefix(line, "systemctl")]
		})+"\n")

	client, sent := &keptAlive{addr: s.HTTP}, 0
	for range 5 {
		testkit.Eventually(t, func() error {
			testkit.Must(t, client.post())
			sent++
			if info, err := os.Stat(log); err != nil || info.Size() == 0 {
				return errors.New("the log is empty")
			}
			return nil
		})
		rotation := testkit.Start(t, exec.Command(testkit.Tool(t, "logrotate"), "--force", "--state", s.path("logrotate.state"), config))
		for ; !rotation.Exited(); sent++ {
			testkit.Must(t, client.post())
		}
		if rotation.Wait() != 0 {
			t.Fatal("logrotate has failed")
		}
	}
	client.conn.Close()
	l.Signal(syscall.SIGTERM)
	l.Wait()

	files, _ := filepath.Glob(log + "*")
	logged := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		testkit.Must(t, err)
		if unpacked, err := gzip.NewReader(bytes.NewReader(text)); err == nil {
			text, err = io.ReadAll(unpacked)
			testkit.Must(t, err)
		}
		logged += bytes.Count(text, []byte("\n"))
	}
	if t.Logf("%d lines in %d files", logged, len(files)); logged != sent || len(files) != 6 {
		t.Errorf("%d requests gave %d lines in %v", sent, logged, files)
	}
}

func TestASignalReopensAQuietLog(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	log := s.path("access.log")
	l := s.start("--access-log", log)
	process, err := procfs.NewProc(l.PID())
	testkit.Must(t, err)
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR1} {
		testkit.Must(t, os.Rename(log, log+".old"))
		l.Signal(signal)
		l.Await(func() error {
			if open, _ := process.FileDescriptorTargets(); !slices.Contains(open, log) || slices.Contains(open, log+".old") {
				return fmt.Errorf("after %s it has open %v", signal, open)
			}
			return nil
		})
	}
}
