package settings

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestBadFilesNameTheLine(t *testing.T) {
	for body, want := range map[string]string{
		"httpPrt: 80\n":                      `router.yaml:2: unknown setting "httpPrt"; did you mean "httpPort"?`,
		"http-port: 80\n":                    `did you mean "httpPort"?`,
		"ROUTER_SERVICE_HTTP_PORT: 80\n":     `did you mean "httpPort"?`,
		"zone: a\n\nhttpPort: eighty\n":      `router.yaml:4: httpPort: bad value "eighty"`,
		"zone: [a]\n":                        "router.yaml:2: zone: ",
		"zone: a\nzone: b\n":                 "router.yaml:3: ",
		"singleEntry: maybe\n":               "router.yaml:2: singleEntry: ",
		"connectTimeout: 1.5s\n":             "router.yaml:2: connectTimeout: bad value",
		"apiVersion: v1\n":                   "router.yaml:2: apiVersion: ",
		"\tzone: a\n":                        "not valid YAML",
		"---\nkind: Route\n":                 "one document",
		"statsPassword: {env: NOT_SET_X}\n":  "NOT_SET_X",
		"statsPassword: {file: missing}\n":   "router.yaml:2: statsPassword: ",
		"statsPassword: {environment: A}\n":  "router.yaml:2: statsPassword",
		"routes:\n- hots: shop.test\n":       "router.yaml:3: ",
		"tlsMinVersion: 1.2\n":               "router.yaml:2: tlsMinVersion",
		"zone: {env: ZONE}\n":                "router.yaml:2: zone: ",
		"routerZones: {a: 1}\nzone: other\n": "router.yaml:2: routerZones: ",
	} {
		t.Run(body, func(t *testing.T) {
			_, err := try("--config", configFile(t, body))
			wantError(t, err, want)
		})
	}
}

func TestOtherKindsOfFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	for text, want := range map[string]string{"": "is empty", "kind: Route\n": "--manifests", "zone: a\n": "kind: is missing", "- a\n": "kind: is missing"} {
		_, err := try("--config", testkit.WriteFile(t, path, text))
		wantError(t, err, path, want)
	}
	for _, text := range []string{"apiVersion: v1\nkind: Config\n", "clusters: []\n"} {
		if s := mustLoad(t, "--config", testkit.WriteFile(t, path, text)); s.Cluster.Kubeconfig != path || s.File != "" {
			t.Errorf("%q gives the kubeconfig %q and the config file %q", text, s.Cluster.Kubeconfig, s.File)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "kind: RouterConfig\nhttpPort: 8080\nhttpsPort: \"off\"\nzone: \"1\"\nrouterZones: [\"1\", \"2\"]\nsingleEntry: true\n"
	path := filepath.Join(t.TempDir(), "router.yaml")
	want := mustLoad(t, "--config", testkit.WriteFile(t, path, clean))
	for name, text := range map[string]string{
		"Windows":   "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"no quotes": strings.ReplaceAll(clean, `"`, ""),
		"by hand":   "---\n# ours\nkind: RouterConfig \nhttpPort: '8080'\nhttpsPort: off\nzone: 1\nrouterZones: 1, 2\nsingleEntry: True\nroutes:\nbalance:",
		"YAML 1.1":  strings.ReplaceAll(clean, `"off"`, "false"),
		"JSON":      `{"kind":"RouterConfig","httpPort":8080,"httpsPort":"off","zone":"1","routerZones":[1,2],"singleEntry":true}`,
	} {
		got := mustLoad(t, "--config", testkit.WriteFile(t, path, text))
		if !reflect.DeepEqual(got.Listen, want.Listen) || !reflect.DeepEqual(got.Zones, want.Zones) {
			t.Errorf("%s: got %+v %+v; want %+v %+v", name, got.Listen, got.Zones, want.Listen, want.Zones)
		}
	}
}

func TestPathsAndSecretsAreRelativeToTheFile(t *testing.T) {
	t.Setenv("API_TOKEN", "from the variable")
	path := configFile(t, "manifests: [routes, /abs]\naccessLog: '-'\nstatsUser: me\nstatsPassword: {file: password}\ntoken: {env: API_TOKEN}\n")
	dir := filepath.Dir(path)
	testkit.WriteFile(t, filepath.Join(dir, "password"), "from the file\r\n")
	s := mustLoad(t, "--config", path)
	got := slices.Concat(s.Manifests, []string{s.Access.JSON, s.Admin.Password, s.Cluster.Overrides.AuthInfo.Token})
	if want := []string{filepath.Join(dir, "routes"), "/abs", "-", "from the file", "from the variable"}; !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestReloadNamesWhatChanged(t *testing.T) {
	path := configFile(t, "zone: a\nhttpPort: 1\nhttpsPort: 2\n")
	s := mustLoad(t, "--config", path, "--https-port=3")
	testkit.WriteFile(t, path, "kind: RouterConfig\nhttpPort: 1\nhttpsPort: 4\nstatsPort: 1936\nzone: b\nsingleEntry: true\n")
	if _, changed, err := s.Reload(); err != nil || !slices.Equal(changed, []string{"zone", "singleEntry"}) {
		t.Errorf("got %q, %v", changed, err)
	}
	testkit.WriteFile(t, path, "kind: Config\n")
	_, _, err := s.Reload()
	wantError(t, err, "no longer a RouterConfig")
}

// roundTrip exports, reads that back and exports again, and wants the same bytes.
func roundTrip(t *testing.T, first []byte) {
	t.Helper()
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "written.yaml"), string(first))
	second, err := Export([]string{"--config", path}, nil, path)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, first)
	}
	lines := strings.Split(string(second), "\n")
	for i, line := range strings.Split(string(first), "\n") {
		if i >= len(lines) || line != lines[i] {
			t.Fatalf("line %d, %q, is not written again:\n%s", i+1, line, second)
		}
	}
	if !bytes.Equal(first, second) {
		t.Fatalf("the second export is longer:\n%s", second)
	}
}

func TestExport(t *testing.T) {
	env := []string{"STATS_PASSWORD=hunter2", `ROUTER_COMPRESSION_MIME="a/b; c=d,e" f/g`, `ROUTER_SYSLOG_FORMAT="%ci: #\n\t'x'"`, "ROUTER_DISABLE_HTTP2=1"}
	config := configFile(t, "defaultCertificate: hunter2\npassword: {file: password}\nzone: no\n")
	text, err := Export([]string{"--config", config, "--token=hunter2", "--manifests=a,b", "--http-port=08080",
		"--route=shop.test/api=127.0.0.1:1@a,127.0.0.1:2", "--tcp=:5432=127.0.0.1:3"}, env, "")
	if err != nil {
		t.Fatal(err)
	}
	here, _ := os.Getwd()
	for _, want := range []string{
		"# Its password.\nstatsPassword: {env: STATS_PASSWORD}\n", "token: {env: ZONEROUTER_TOKEN}\n", "defaultCertificate: {env: DEFAULT_CERTIFICATE}\n",
		"password: {file: " + filepath.Dir(config) + "/password}\n", "manifests: ['" + here + "/a,b']\n",
		"httpPort: 8080\n", "httpsPort: 443\n", "zone: \"no\"\n", "disableHttp2: true\n", "shop.test", "5432",
	} {
		if !bytes.Contains(text, []byte(want)) {
			t.Errorf("%q is missing", want)
		}
	}
	if bytes.Contains(text, []byte("hunter2")) {
		t.Error("a secret was written")
	}
	roundTrip(t, text)

	_, err = Export([]string{"--config", config}, nil, config)
	wantError(t, err, "router.yaml:2: defaultCertificate is a secret, which would be lost")
}

func TestExportNamesOneVariableForASecret(t *testing.T) {
	const general, traces = "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"
	for _, c := range []struct {
		args, env []string
		want      string
	}{
		{nil, []string{general + "=a=b"}, general},
		{nil, []string{traces + "=a=b"}, traces},
		{[]string{"--otlp-headers=a=b"}, nil, traces},
	} {
		text, err := Export(c.args, c.env, "")
		if want := "otlpHeaders: {env: " + c.want + "}\n"; err != nil || !bytes.Contains(text, []byte(want)) {
			t.Errorf("with %q and %q, %q is missing (%v)", c.args, c.env, want, err)
		}
	}
}

// FuzzSetting wants any accepted value to survive being written and read back.
func FuzzSetting(f *testing.F) {
	rows := new(Settings).rows()
	for i, r := range rows {
		f.Add(uint8(i), r.preset, i%2 == 0)
	}
	for _, name := range []string{"zone", "compression-types", "manifests", "syslog-format", "zone-tolerance"} {
		i := slices.IndexFunc(rows, func(r row) bool { return r.name == name })
		for _, value := range []string{"null", " a: #", "0x1p1", "a,\"b\" c ", "\xff", "\x00\u2028\ufeff", "a\n---\nb", "<<", "../a/", `""`, "2001-01-01", strings.Repeat("a b ", 50)} {
			f.Add(uint8(i), value, false)
		}
	}
	f.Fuzz(func(t *testing.T, i uint8, value string, asFlag bool) {
		r := rows[int(i)%len(rows)]
		variable, _, _ := strings.Cut(r.variables, " ")
		args, env := []string(nil), []string{variable + "=" + value}
		if asFlag || variable == "" {
			args, env = []string{"--" + r.name + "=" + value}, nil
		}
		if text, err := Export(args, env, ""); err == nil {
			roundTrip(t, text)
		}
	})
}
