//go:build e2e

package upgrade

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// boot runs in new namespaces, and makes systemd process 1 of a root in memory.
// That has the host's /usr beneath an overlay, and none of its units or settings.
const boot = `
root=$1 binary=$2 package=$3 site=$4
mount --make-rprivate /
mount -t tmpfs -o mode=755 root "$root"
cd "$root"
mkdir -p .over .work usr etc/zonerouter units proc sys dev run tmp var/tmp var/log var/lib old
mount -t overlay -o lowerdir=/usr,upperdir=.over,workdir=.work usr usr
for name in bin sbin lib lib64; do ln -s usr/$name .; done
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sys sys
mount -t cgroup2 cgroup sys/fs/cgroup
mount -t tmpfs -o mode=755 dev dev
for name in null zero full random urandom tty; do touch dev/$name; mount --bind /dev/$name dev/$name; done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 pts dev/pts
ln -s pts/ptmx dev/ptmx

echo 'root:x:0:0::/:/bin/sh' >etc/passwd
echo 'root:x:0:' >etc/group
cp "$binary" usr/bin/zonerouter
cp "$package/sysusers.conf" usr/lib/sysusers.d/zonerouter.conf
cp "$package/zonerouter.service" units
cp "$package/postinstall.sh" .
install -m 644 "$site/router.yaml" "$site/tls.pem" "$site/environment" etc/zonerouter
for name in sysinit basic network-online test; do printf '[Unit]\nDefaultDependencies=no\n' >units/$name.target; done
# There is no journal, this root may not raise limits, and failures are to come quickly.
mkdir units/zonerouter.service.d
printf '[Service]\nStandardOutput=append:/log\nRestartSec=10ms\nLimitNOFILE=4096\n' >units/zonerouter.service.d/test.conf
touch log
mount --bind "$site/log" log

pivot_root . old
umount -l old
exec env -i container=test SYSTEMD_UNIT_PATH=/units SYSTEMD_GENERATOR_PATH=/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none \
	/lib/systemd/systemd --system --unit=test.target --log-target=null
`

// host is a machine that runs systemd.
type host struct {
	*site
	init *testkit.Process
}

func (s *site) boot() *host {
	testkit.Tool(s.t, "systemctl")
	testkit.WriteFile(s.t, s.path("environment"), strings.Join(s.Env(), "\n")+"\n")
	log := testkit.WriteFile(s.t, s.path("log"), "")
	s.t.Cleanup(func() {
		if text, _ := os.ReadFile(log); s.t.Failed() {
			s.t.Logf("the service's log:\n%s", text[max(0, len(text)-8<<10):])
		}
	})
	group, err := os.Open(newControlGroup(s.t))
	testkit.Must(s.t, err)
	defer group.Close()
	cmd := exec.Command(testkit.Tool(s.t, "unshare"), "--cgroup", "sh", "-ec", boot, "boot",
		s.t.TempDir(), testkit.Binary(s.t), filepath.Join(testkit.Root(s.t), "deploy", "systemd"), s.dir)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UseCgroupFD: true, CgroupFD: int(group.Fd()),
	}
	h := &host{s, testkit.Start(s.t, cmd)}
	h.init.Await(func() error {
		// Until it runs, its root may still be this machine's.
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", h.init.PID())); string(name) != "systemd\n" {
			return errors.New("systemd has not started")
		}
		_, err := h.try("systemctl is-active test.target")
		return err
	})
	return h
}

// newControlGroup returns a group beneath the test's own, for systemd to manage.
func newControlGroup(t *testing.T) string {
	self, err := procfs.Self()
	testkit.Must(t, err)
	mounts, err := self.MountInfo()
	testkit.Must(t, err)
	groups, err := self.Cgroups()
	testkit.Must(t, err)
	mount := slices.IndexFunc(mounts, func(m *procfs.MountInfo) bool { return m.FSType == "cgroup2" })
	own := slices.IndexFunc(groups, func(g procfs.Cgroup) bool { return g.HierarchyID == 0 })
	if mount < 0 || own < 0 {
		t.Fatal("this test needs control groups of version 2")
	}
	group, err := os.MkdirTemp(filepath.Join(mounts[mount].MountPoint, groups[own].Path), "zonerouter-test-")
	testkit.Must(t, err)
	t.Cleanup(func() {
		testkit.Eventually(t, func() error {
			var folders []string
			err := filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					folders = append(folders, path)
				}
				return err
			})
			for _, folder := range slices.Backward(folders) {
				err = errors.Join(err, syscall.Rmdir(folder))
			}
			return err
		})
	})
	return group
}

func (h *host) try(script string) (string, error) {
	cmd := exec.Command(testkit.Tool(h.t, "nsenter"), "--target", strconv.Itoa(h.init.PID()), "--mount", "--pid", "--root", "--wd", "/bin/sh", "-ec", script)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", script, err, output)
	}
	return strings.TrimSpace(string(output)), err
}

func (h *host) do(script string) string {
	h.t.Helper()
	output, err := h.try(script)
	testkit.Must(h.t, err)
	return output
}

func (h *host) show(property string) string {
	h.t.Helper()
	return h.do("systemctl show --value -p " + property + " zonerouter")
}

func (h *host) awaitOtherThan(pid string) {
	h.t.Helper()
	testkit.Eventually(h.t, func() error {
		if now := h.show("MainPID"); now == pid || now == "0" || h.show("ActiveState") != "active" {
			return errors.New("no other process is active")
		}
		return nil
	})
}

func TestUnderSystemd(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root, to give systemd a control group and a second user")
	}
	t.Parallel()
	testkit.InNamespace(t, func() {
		s := newSite(t)
		h := s.boot()
		h.do("sh /postinstall.sh; systemctl start zonerouter")
		if user := h.do("stat -c %U /proc/" + h.show("MainPID")); user != "zonerouter" {
			t.Errorf("the router runs as %s", user)
		}
		traffic := s.startTraffic()
		for range testkit.Sized(3, 20) {
			before := h.show("MainPID")
			if h.do("systemctl reload zonerouter"); h.show("MainPID") == before {
				t.Fatal("the reload has returned before the new process is the main one")
			}
			traffic.flows()
		}

		before := h.show("MainPID")
		h.do("mv /usr/bin/zonerouter /good; head -c 100000 /good >/usr/bin/zonerouter; chmod 755 /usr/bin/zonerouter")
		if _, err := h.try("systemctl reload zonerouter"); err == nil {
			t.Error("a reload with half a binary succeeds")
		}
		h.do("kill -USR2 " + before)
		s.wantMetric("zonerouter_upgrade_failed 1")
		testkit.Eventually(t, func() error {
			if state := h.show("ActiveState") + " " + h.show("MainPID") + " " + h.show("StatusText"); !strings.HasPrefix(state, "active "+before+" The last upgrade failed") {
				return errors.New("the service is " + state)
			}
			return nil
		})
		traffic.flows()

		// As a package manager does it.
		h.do("mv /good /usr/bin/zonerouter; sh /postinstall.sh")
		h.awaitOtherThan(before)
		before = h.show("MainPID")
		tunnel := s.openTunnel()
		h.do("echo 'drainTimeout: 100ms' >>/etc/zonerouter/router.yaml")
		h.awaitOtherThan(before)
		traffic.finish()
		if restarts := h.show("NRestarts"); restarts != "0" {
			t.Errorf("systemd has restarted it %s times", restarts)
		}

		// systemd must see the main process die while the one that started it still drains.
		testkit.Must(t, echo(tunnel))
		before = h.show("MainPID")
		h.do("mv /etc/zonerouter/tls.pem /; kill -KILL " + before)
		testkit.Eventually(t, func() error {
			if h.show("ActiveState") == "active" {
				return errors.New("systemd has not noticed")
			}
			return nil
		})
		tunnel.Close()
		testkit.Eventually(t, func() error {
			if restarts, _ := strconv.Atoi(h.show("NRestarts")); restarts < 8 {
				return fmt.Errorf("systemd has tried %d times", restarts)
			}
			return nil
		})
		h.do("mv /tls.pem /etc/zonerouter")
		h.awaitOtherThan(before)
		routertest.Connect(t, s.HTTP).Get("shop.test", "/").WantPod(s.web)
		if h.do("systemctl stop zonerouter"); h.show("Result") != "success" {
			t.Error("the stop has failed")
		}
	})
}
