//go:build e2e

package acme

import (
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// TestTheRecipeForCertbot follows the manual's own text.
func TestTheRecipeForCertbot(t *testing.T) {
	inNamespace(t, func() {
		manual, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", "acme.md"))
		testkit.Must(t, err)
		_, recipe, _ := strings.Cut(string(manual), "\n## certbot\n")
		blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(recipe, -1)
		routes, obtain, certificates := blocks[0][1], strings.Fields(strings.ReplaceAll(blocks[1][1], "\\\n", "")), blocks[2][1]

		// Certbot gives up at the second refused nonce in a row.
		p, dir := startPebble(t, 90*day, false, "PEBBLE_WFE_NONCEREJECT=0"), t.TempDir()
		config := testkit.WriteFile(t, filepath.Join(dir, "router.yaml"), routes)
		start(t, []string{"--config", config, "--http-port", httpPort, "--https-port", httpsPort})
		var leaf *x509.Certificate
		for _, args := range [][]string{obtain[1:], append([]string{"renew", "--force-renewal", "--no-random-sleep-on-renew"}, obtain[len(obtain)-6:]...)} {
			cmd := exec.Command(testkit.Tool(t, obtain[0]), append(args, "--server", p.directory, "-n", "--agree-tos", "--register-unsafely-without-email")...)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "REQUESTS_CA_BUNDLE=" + p.caFile}
			testkit.WithoutRoot(t, cmd)
			if code := testkit.Start(t, cmd).Wait(); code != 0 {
				t.Fatalf("certbot exits with %d", code)
			}
			if leaf == nil {
				testkit.WriteFile(t, config, routes+certificates)
			}
			leaf = awaitCertificate(t, secure, shop, p.roots, leaf)
		}
	})
}
