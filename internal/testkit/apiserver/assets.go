package apiserver

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const setupEnvtest = "sigs.k8s.io/controller-runtime/tools/setup-envtest@release-0.22"

// Assets returns the folder that holds etcd and kube-apiserver. That is
// $KUBEBUILDER_ASSETS if it is set. Otherwise they are fetched once into the
// module's .tools folder, with micromamba if there is one, else with setup-envtest.
func Assets() (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		if !complete(dir) {
			return "", fmt.Errorf("KUBEBUILDER_ASSETS is %s, which lacks etcd or kube-apiserver", dir)
		}
		return dir, nil
	}
	root, err := output("go", "list", "-m", "-f", "{{.Dir}}")
	if err != nil {
		return "", err
	}
	tools := filepath.Join(root, ".tools")
	if err := os.MkdirAll(tools, 0o755); err != nil {
		return "", err
	}
	// The tests of several packages may get here together.
	lock, err := os.Open(tools)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}

	prefix := filepath.Join(tools, "kube")
	dir := filepath.Join(prefix, "bin")
	if complete(dir) {
		return dir, nil
	}
	if _, err = exec.LookPath("micromamba"); err == nil {
		_, err = output("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", "etcd", "kubernetes-client", "kubernetes-server")
	} else {
		dir, err = output("go", "run", setupEnvtest, "use", "-p", "path", "--bin-dir", filepath.Join(tools, "envtest"))
	}
	if err != nil {
		return "", fmt.Errorf("fetching etcd and kube-apiserver (set KUBEBUILDER_ASSETS to use your own): %w", err)
	}
	return dir, nil
}

func complete(dir string) bool {
	_, etcd := exec.LookPath(filepath.Join(dir, "etcd"))
	_, server := exec.LookPath(filepath.Join(dir, "kube-apiserver"))
	return errors.Join(etcd, server) == nil
}

// routeCRD reads the definition that comes with the Route types.
func routeCRD() (string, error) {
	dir, err := output("go", "list", "-m", "-f", "{{.Dir}}", "github.com/openshift/api")
	if err != nil {
		return "", err
	}
	crd, err := os.ReadFile(filepath.Join(dir, "route/v1/zz_generated.crd-manifests/routes.crd.yaml"))
	return string(crd), err
}

func output(name string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, stderr.Bytes())
	}
	return strings.TrimSpace(string(out)), nil
}
