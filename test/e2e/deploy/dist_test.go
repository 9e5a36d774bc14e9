//go:build e2e

package deploy_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"syscall"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestDist(t *testing.T) {
	dist, again := t.TempDir(), t.TempDir()
	release(t, dist, "dist")
	only := func(pattern string) string {
		matches, err := filepath.Glob(filepath.Join(dist, pattern))
		if err != nil || len(matches) != 1 {
			t.Fatalf("want one %s, got %v %v", pattern, matches, err)
		}
		return matches[0]
	}

	t.Run("is reproducible", func(t *testing.T) {
		release(t, again, "dist")
		for _, folder := range []string{dist, again} {
			check := exec.Command(testkit.Tool(t, "sha256sum"), "--check", filepath.Join(dist, "SHA256SUMS"))
			check.Dir = folder
			verdicts := stdout(t, check)
			for _, ending := range []string{".tar.gz", ".deb", ".rpm"} {
				contains(t, verdicts, ending+": OK")
			}
		}
	})

	t.Run("archive", func(t *testing.T) {
		home := t.TempDir()
		tool(t, "tar", "-C", home, "--strip-components=1", "-xzf", only("zonerouter_1.2.3_linux_"+runtime.GOARCH+".tar.gz"))
		contains(t, tool(t, filepath.Join(home, "zonerouter"), "version"), "zonerouter "+version+" (")
		contains(t, read(t, home, "docs", "settings.md"), "# Settings")
		contains(t, tool(t, "helm", "template", "zonerouter", filepath.Join(home, "deploy", "chart")), "kind: IngressClass")
		contains(t, tool(t, filepath.Join(home, "zonerouter"), "version"), "RSA signatures: OpenSSL 3")
		works(t, filepath.Join(home, "zonerouter"))
	})

	t.Run("static archive", func(t *testing.T) {
		root := t.TempDir()
		tool(t, "tar", "-C", root, "--strip-components=1", "-xzf", only("zonerouter_1.2.3_linux_"+runtime.GOARCH+"_static.tar.gz"))
		contains(t, versionIn(t, root), "RSA signatures: Go (this build")
	})

	t.Run("libraries of the image", func(t *testing.T) {
		tool(t, filepath.Join(testkit.Root(t), ".tools", "pack"), "-dist", dist, "libraries", "linux/"+runtime.GOARCH)
		root := filepath.Join(dist, "libraries")
		testkit.Must(t, os.Link(only("bin/linux/*/zonerouter"), filepath.Join(root, "zonerouter")))
		contains(t, versionIn(t, root), "RSA signatures: OpenSSL 3")
		contains(t, versionIn(t, root, "GODEBUG=fips140=on"), "RSA signatures: Go (FIPS")
		contains(t, read(t, only("libraries/usr/share/doc/libssl3*/copyright")), "OpenSSL")
		contains(t, read(t, root, "usr/share/common-licenses/Apache-2.0"), "Apache License")
		contains(t, read(t, root, "var/lib/dpkg/status.d/libc6"), "Source: glibc")

		testkit.Must(t, os.Remove(only("libraries/usr/lib/*/libcrypto.so.3")))
		contains(t, versionIn(t, root), "RSA signatures: Go (libcrypto.so.3: cannot open")
	})

	t.Run("deb", func(t *testing.T) {
		root := t.TempDir()
		testkit.WriteFile(t, filepath.Join(root, "var/lib/dpkg/status"), "")
		dpkg := func(args ...string) {
			tool(t, "dpkg", append([]string{"--root=" + root, "--force-script-chrootless", "--log=" + filepath.Join(root, "log")}, args...)...)
		}
		dpkg("--install", only("*.deb"))
		contains(t, read(t, root, "etc/passwd"), "zonerouter:")
		verifyUnit(t, root)

		config := filepath.Join(root, "etc/zonerouter/router.yaml")
		t.Setenv("TEST_ZONEROUTER_BINARY", filepath.Join(root, "usr/bin/zonerouter"))
		testkit.StartRouter(t, "--config", config).Kill()

		testkit.WriteFile(t, config, "edited")
		dpkg("--install", only("*.deb"))
		dpkg("--remove", "zonerouter")
		contains(t, read(t, config), "edited")
		dpkg("--purge", "zonerouter")
		if _, err := os.Stat(config); !os.IsNotExist(err) {
			t.Errorf("after a purge, the config file: %v", err)
		}
	})

	t.Run("rpm", func(t *testing.T) {
		listing := tool(t, "rpm", "--dbpath", t.TempDir(), "-qp", "--qf", "%{NAME} %{VERSION}\n[%{FILEMODES:perms} %{FILENAMES} %{FILEFLAGS:fflags}\n]", only("*.rpm"))
		for _, line := range []string{"zonerouter 1.2.3\n", "rwxr-xr-x /usr/bin/zonerouter ", "/usr/lib/systemd/system/zonerouter.service", "/etc/zonerouter/router.yaml cn\n"} {
			contains(t, listing, line)
		}
	})
}

// versionIn runs /zonerouter with nothing but the files of root.
func versionIn(t *testing.T, root string, env ...string) string {
	cmd := exec.Command(testkit.Tool(t, "unshare"), "--map-root-user", "--root="+root, "/zonerouter", "version")
	cmd.Env = append([]string{}, env...)
	return stdout(t, cmd)
}

// verifyUnit lends the root what any system has, and has systemd judge the unit in it.
func verifyUnit(t *testing.T, root string) {
	testkit.WriteFile(t, filepath.Join(root, "usr/lib/systemd/system/sysinit.target"), "[Unit]\nDefaultDependencies=no\n")
	testkit.Must(t, os.Chmod(testkit.WriteFile(t, filepath.Join(root, "usr/bin/kill"), ""), 0o755))
	if complaints := testkit.Run(t, "systemd-analyze", "verify", "--root="+root, "zonerouter.service"); complaints != "" {
		t.Error(complaints)
	}
	// The scale runs from 0 to 100, and a unit with no hardening scores over 90.
	tool(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", "--root="+root, "zonerouter.service")
}

// This installs the last commit, not the working tree.
func TestGoInstall(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	tool(t, "git", "clone", "--quiet", "--depth=1", "file://"+testkit.Root(t), clone)
	t.Setenv("GOBIN", bin)
	tool(t, "go", "install", "-C", clone, "-trimpath", "./cmd/zonerouter")
	testkit.Must(t, os.RemoveAll(clone))
	works(t, filepath.Join(bin, "zonerouter"))
}

// works runs an installed binary far from the checkout.
func works(t *testing.T, binary string) {
	t.Setenv("TEST_ZONEROUTER_BINARY", binary)
	t.Chdir(t.TempDir())
	contains(t, stdout(t, testkit.Command(t, "manifests")), "kind: DaemonSet")

	free := func() string { return fmt.Sprint(testkit.FreePort(t)) }
	demo := testkit.Start(t, testkit.Command(t, "demo", "--http-port", free(), "--https-port", free(), "--stats-port", free()))
	demo.AwaitOutput("Ctrl-C")
	address := regexp.MustCompile(`http://[^:]+:(\d+)/`).FindStringSubmatch(demo.Output())
	_, err := testkit.Get(testkit.Ports{HTTP: "127.0.0.1:" + address[1]}.Client(t, nil), address[0], nil)
	testkit.Must(t, err)
	demo.Signal(syscall.SIGINT)
	if code := demo.Wait(); code != 0 {
		t.Errorf("the demo exited with %d", code)
	}

	pod := testkit.StartPod(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	router := testkit.StartRouter(t, "--manifests", testkit.WriteFile(t, "shop.yaml", fmt.Sprintf(`
{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: shop}, spec: {host: shop.test, to: {name: web}}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web, labels: {kubernetes.io/service-name: web}},
 addressType: IPv4, ports: [{port: %d}], endpoints: [{addresses: [127.0.0.1]}]}`, pod.Addr.Port())))
	body, err := testkit.Get(router.Client(t, nil), "http://shop.test/", nil)
	testkit.Must(t, err)
	contains(t, body, "hello")
}
