package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/api/route/audit"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

// runCheck returns what check prints about one manifest, and its exit code.
func runCheck(t *testing.T, manifest string, args ...string) (string, int) {
	t.Helper()
	cmd := testkit.Command(t, append([]string{"check", "--manifests", "-"}, args...)...)
	cmd.Stdin = strings.NewReader(manifest)
	p := testkit.Start(t, cmd)
	code := p.Wait()
	return p.Output(), code
}

func checkedRoute(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Route\nmetadata: {name: %s}\nspec:\n  to: {name: web}\n  %s\n", name, spec)
}

func TestCheckPrintsSummaryFindingsAndVerdicts(t *testing.T) {
	got, code := runCheck(t, checkedRoute("a", "host: shop.test")+checkedRoute("b", "host: shop.test"), "--tcp", "5432=10.0.0.1:5432")
	const want = `3 routes: 2 admitted, 1 not admitted
1 error, 1 warning, 0 differences from the stock router

error: not admitted: the older route a holds shop.test [HostAlreadyClaimed]
  /dev/stdin:14  default/b

warning: there is no Service "web" in default [ServiceMissing]
  /dev/stdin:6  default/a

ROUTE             HOST       TERMINATION  VERDICT
_direct/tcp:5432  :5432      tcp          admitted
default/a         shop.test  plain        admitted, but ServiceMissing
default/b         shop.test  plain        HostAlreadyClaimed
`
	if got != want || code != 1 {
		t.Errorf("exit code %d:\n%s", code, got)
	}
}

func TestCheckFailsOnWarningsOnlyIfStrict(t *testing.T) {
	manifest := checkedRoute("a", "host: shop.test")
	if _, code := runCheck(t, manifest); code != 0 {
		t.Errorf("exit code %d", code)
	}
	text, code := runCheck(t, manifest, "--strict", "-o", "json")
	var report audit.Report
	if err := json.Unmarshal([]byte(text), &report); err != nil || code != 1 || report.Summary.Warnings != 1 || report.Routes[0].Services[0].Weight != 100 {
		t.Errorf("exit code %d, %v:\n%s", code, err, text)
	}
}

func TestCheckFailsOnWhatWouldStopTheRouter(t *testing.T) {
	for _, flag := range []string{"--default-certificate-path", "--default-destination-ca-path", "--manifests"} {
		if got, code := runCheck(t, checkedRoute("a", "host: shop.test"), flag, "absent.pem"); code != 1 || !strings.Contains(got, "absent.pem") {
			t.Errorf("%s: exit code %d:\n%s", flag, code, got)
		}
	}
}

func TestCheckReadsTheOtherFiles(t *testing.T) {
	html := testkit.WriteFile(t, filepath.Join(t.TempDir(), "503.html"), "<h1>Back soon</h1>\n")
	for want, args := range map[string][]string{
		"warning: an error page is ignored: " + html: {"--error-file-503", html},
		"warning: an error page is ignored: open":    {"--error-file-404", "absent.http"},
		"certificate of the stats port: " + html:     {"--metrics-tls-cert-file", html, "--metrics-tls-key-file", html},
	} {
		if got, code := runCheck(t, "", append(args, "--strict", "--route", "shop.test=3000")...); code != 1 || !strings.Contains(got, want) {
			t.Errorf("exit code %d; want 1, and %q in:\n%s", code, want, got)
		}
	}
}

func TestCheckStaysShortAndInert(t *testing.T) {
	manifest := checkedRoute("bad", `host: "\e[2J\u202e\n"`)
	for i := range 60 {
		manifest += checkedRoute(fmt.Sprint("r", i), fmt.Sprintf("host: r%d.test", i))
	}
	short, _ := runCheck(t, manifest)
	if strings.Count(short, "\n") > 20 || !strings.Contains(short, "and 57 more") || !strings.Contains(short, `  \x1b[2J\u202e\n  `) || strings.ContainsAny(short, "\x1b\u202e") {
		t.Errorf("got\n%s", short)
	}
	if all, _ := runCheck(t, manifest, "--all"); strings.Count(all, "default/r") != 120 {
		t.Errorf("got\n%s", all)
	}
}
