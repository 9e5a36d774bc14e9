package promises

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// values returns each path and value of a YAML or JSON text.
func values(t *testing.T, text []byte) facts {
	t.Helper()
	converted, err := yaml.YAMLToJSON(text)
	testkit.Must(t, err)
	all := facts{}
	leaves(t, converted, func(path string, value any) { all.add("%s %v", path, value) })
	return all
}

// configFolder holds a fixture as router.yaml, and the files that it names.
func configFolder(t *testing.T, fixture string) string {
	dir, ca := t.TempDir(), testpki.NewCA("ca")
	leaf := ca.Issue("*.shop.test", "shop.test")
	for name, text := range map[string]string{
		"router.yaml": string(read(t, filepath.Join("testdata", fixture))),
		"tls/tls.crt": leaf.CertPEM, "tls/tls.key": leaf.KeyPEM, "both.pem": leaf.PEM(), "ca.crt": ca.CertPEM, "ca.crl": ca.CRLPEM(),
		"secret": "secret", "error.http": "HTTP/1.0 503 Service Unavailable\r\n\r\nsorry\n", "routes/none.yaml": "",
		"users": "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=\n",
	} {
		testkit.WriteFile(t, filepath.Join(dir, name), text)
	}
	return dir
}

func TestTheConfigFileIsReadAsWritten(t *testing.T) {
	for _, fixture := range []string{"router.yaml", "router-2.yaml"} {
		t.Run(fixture, func(t *testing.T) { readAsWritten(t, configFolder(t, fixture)) })
	}
}

func readAsWritten(t *testing.T, dir string) {
	file := filepath.Join(dir, "router.yaml")
	t.Setenv("PROMISED_SECRET", "secret")
	written := output(t, 0, testkit.Command(t, "--config", file, "--write-config", "-"))
	written = bytes.ReplaceAll(written, []byte(dir+"/"), nil)
	for _, fact := range values(t, written).lacks(values(t, read(t, file))) {
		t.Errorf("the setting is lost: %s", fact)
	}
	output(t, 0, testkit.Command(t, "check", "--config", file))
}

func TestManifestsKeepTheirMeaning(t *testing.T) {
	all := facts{}
	report := output(t, 0, testkit.Command(t, "check", "--manifests", "testdata/manifests", "--strict", "-o", "json"))
	for fact := range values(t, report) {
		if strings.HasPrefix(fact, ".routes") {
			all.add("check %s", fact)
		}
	}
	for _, request := range []struct {
		url, client string
		exit        int
	}{
		{"https://shop.test/cart", "192.0.2.1", 0},
		{"https://shop.test/cart", "198.51.100.1", 1},
		{"https://plain.shop.test/", "192.0.2.1", 0},
	} {
		explanation := output(t, request.exit, testkit.Command(t, "explain", "--manifests", "testdata/manifests",
			"--zone", "a", "--client", request.client, "-o", "json", request.url))
		for fact := range values(t, explanation) {
			switch path, _, _ := strings.Cut(fact, " "); path {
			case ".outcome", ".status", ".cause", ".route.name", ".route.policies[].name", ".route.zones[].share":
				all.add("%s from %s %s", request.url, request.client, fact)
			}
		}
	}
	all.keep(t, "manifests.txt")
}

func TestTheJSONOfCheck(t *testing.T) {
	all := facts{}
	all.addShape(t, "", output(t, 1, testkit.Command(t, "check", "-o", "json", "--allow-wildcard-routes", "--tcp", "9000=127.0.0.1:9001",
		"--manifests", "testdata/manifests", "--manifests", "testdata/mistakes.yaml")))
	all.keep(t, "check.txt")
}

func TestASavedBenchmarkLosesNothing(t *testing.T) {
	saved := read(t, "testdata/zonebench.json")
	file := filepath.Join(t.TempDir(), "again.json")
	goTool(t, "run", "./cmd/zonebench", "report", "test/promises/testdata/zonebench.json", "--json", file)
	again := read(t, file)
	was, is := values(t, saved), values(t, again)
	was.addShape(t, "", saved)
	is.addShape(t, "", again)
	for _, fact := range is.lacks(was) {
		t.Errorf("the report has lost: %s", fact)
	}
}
