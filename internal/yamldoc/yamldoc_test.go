package yamldoc

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

type sample struct {
	Name   string            `json:"name"`
	Port   uint16            `json:"port"`
	On     *bool             `json:"on"`
	Notes  map[string]string `json:"notes"`
	Data   []byte            `json:"data"`
	Addr   netip.Addr        `json:"addr"`
	Inners []struct {
		Depth int `json:"depth"`
	} `json:"inners"`
}

// load returns the samples in text, and its messages as "line: message".
func load(name, text string) (samples []sample, messages []string) {
	report := func(err error) { messages = append(messages, fmt.Sprintf("%d: %v", Line(err), err)) }
	docs, err := Split(name, []byte(text))
	if err != nil {
		report(err)
	}
	for _, doc := range docs {
		root, err := doc.Parse()
		if err != nil {
			report(err)
			continue
		}
		var s sample
		unknown, err := Decode(root, "", &s)
		for _, u := range unknown {
			report(u)
		}
		if err != nil {
			report(err)
		}
		samples = append(samples, s)
	}
	return samples, messages
}

func TestSavedAndTypedFormsAgree(t *testing.T) {
	const clean = "name: a/😀\nport: 80\non: true\nnotes:\n  n: \"1.10\"\n  b: \"true\"\ndata: aGk=\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("---\n" + clean)
	want := []sample{{Name: "a/😀", Port: 80, On: new(true), Notes: map[string]string{"n": "1.10", "b": "true"}, Data: []byte("hi")}}
	for name, text := range map[string]string{
		"clean.yaml":    clean,
		"crlf.yaml":     strings.ReplaceAll("---\n"+clean+"---\n", "\n", "\r\n"),
		"cr.yaml":       strings.ReplaceAll("# c\n---\n"+clean+"---\n", "\n", "\r"),
		"bom.yaml":      "\ufeff---\n" + clean,
		"utf16.yaml":    utf16,
		"markers.yaml":  "%YAML 1.1\n# c\n---  # c\n" + clean + "...\n--- \n# c\n---",
		"unquoted.yaml": strings.ReplaceAll(clean, `"`, ""),
		"quoted.yaml":   strings.NewReplacer("80", `"80"`, "on: true", "on: 'yes'").Replace(clean),
		"merged.yaml":   "<<: [{port: 80, name: x}, {port: 1}]\nname: a/😀\non: &t true\nnotes: {n: 1.10, b: *t}\ndata: aGk=",
		"escapes.json":  "\ufeff" + `{"name":"a\/\ud83d\ude00",	"port":80.0,"on":true,"notes":{"n":1.10,"b":true},"data":"aGk=","addr":null}`,
	} {
		if got, messages := load(name, text); !reflect.DeepEqual(got, want) || messages != nil {
			t.Errorf("%s: got %+v, %q", name, got, messages)
		}
	}
}

func TestMessagesNameLineFieldAndCause(t *testing.T) {
	bomb := "a0: &a0 [x,x,x,x,x,x,x,x,x,x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	for _, c := range []struct{ file, text, want string }{
		{"a.yaml", "name: a\n---\n\nprot: 1", `4: prot: unknown field; did you mean "port"?`},
		{"a.yaml", "depth: 1", `1: depth: unknown field; did you mean to indent it under "inners"?`},
		{"a.yaml", "inners:\n- depth: 1\n- depth: deep", `3: inners[1].depth: expected a number, found "deep"`},
		{"a.yaml", "port: 70000", "1: port: 70000 is out of range"},
		{"a.yaml", "port: 80.5", "1: port: expected a whole number"},
		{"a.yaml", "port: 0080", "1: port: expected a number without a leading zero"},
		{"a.yaml", "on: maybe", "1: on: expected true or false"},
		{"a.yaml", "notes: hunter2", "1: notes: expected a mapping of keys to values, found text"},
		{"a.yaml", "notes:\n  a: [1]", "2: notes[a]: expected text"},
		{"a.yaml", "addr: x", "1: addr: ParseAddr"},
		{"a.yaml", "name: a\nname: b", `2: the key "name" is also on line 1`},
		{"a.yaml", "name: a\n---\nnotes:\n\ta: b", "4: not valid YAML: found character that cannot start any token; indent with spaces"},
		{"a.yaml", "name: a\nnotes:\n  a: [1,\n   2]\n  b: c\n d: e\nport: 1\n", "6: not valid YAML: did not find expected key"},
		{"a.yaml", "port: 1\nname: 'a\non: true\n", "2: not valid YAML"},
		{"a.yaml", "port: 1\nname: *absent\non: true\n", "2: not valid YAML: unknown anchor"},
		{"a.yaml", "port: 1\nname: caf\xe9 x\n", "2: not valid YAML: invalid trailing UTF-8 octet; save the file as UTF-8"},
		{"a.yaml", "port: 1\nname:\u00a0a\non: true\n", "2: not valid YAML: could not find expected ':'; replace the non-breaking"},
		{"a.yaml", "a: &a [*a]", "1: an alias stands for a value that holds it"},
		{"a.yaml", bomb, "6: aliases expand to more than the limit"},
		{"a.yaml", strings.Repeat("[", 200) + strings.Repeat("]", 200), "1: values are nested deeper"},
		{"a.yaml", strings.Repeat("[", 1<<20), "1: values are nested deeper"},
		{"a.json", strings.Repeat("[", 200) + strings.Repeat("]", 200), "1: values are nested deeper"},
		{"a.json", strings.Repeat("[", 1<<20), "1: values are nested deeper"},
		{"a.json", "{}\n{\n\"prot\": 1}", "3: prot: unknown field"},
		{"a.json", "{}\n{}\n{\n\"port\": 1,}", "4: not valid JSON: invalid character '}'"},
		{"a.json", "{\n\"port\": 1", "2: not valid JSON: the file ends inside a value"},
	} {
		if _, got := load(c.file, c.text); len(got) != 1 || !strings.HasPrefix(got[0], c.want) {
			t.Errorf("%.40q: got %q, want %q", c.text, got, c.want)
		}
	}
}

func TestLargeFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large.yaml")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, MaxSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); err == nil || !strings.Contains(err.Error(), "128 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestLineOf(t *testing.T) {
	root, err := Document{Line: 11, Text: []byte("a:\n  list:\n  - x\n  - k.io/y: 1\n    z: 2\n")}.Parse()
	if err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]int{"a.list": 12, "a.list[1].z": 15, "a.list[1][k.io/y]": 14, "a.list[7]": 12, "b": 11} {
		if got := LineOf(root, field); got != want {
			t.Errorf("%s: got line %d, want %d", field, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("name: &a x\nnotes: {<<: {b: *a}}\n---\ninners: [{depth: 1}]", false)
	f.Add(`{"name":"x","inners":[{"depth":1}]} []`, true)
	f.Fuzz(func(t *testing.T, text string, json bool) {
		name := "f.yaml"
		if json {
			name = "f.json"
		}
		_, messages := load(name, text)
		for _, m := range messages {
			if strings.HasPrefix(m, "-") {
				t.Errorf("negative line: %s", m)
			}
		}
	})
}
