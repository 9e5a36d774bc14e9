package statedir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestOnlyWholePrivateFilesAreLeft(t *testing.T) {
	d := At(filepath.Join(t.TempDir(), "state"))
	testkit.Must(t, errors.Join(d.Prepare(), Save(d, "part/value.json", "first")))
	testkit.WriteFile(t, d.Path(draftPrefix+"killed"), "half")
	testkit.WriteFile(t, d.Path("from-a-later-release"), "kept")
	testkit.Must(t, d.Prepare())
	if _, err := d.Replace("part/value.json", func(io.Writer) error { return errors.New("the disk is full") }); err == nil {
		t.Error("a failed write succeeds")
	}
	d.Freeze()
	testkit.Must(t, Save(d, "part/value.json", "second"))
	if value, err := Load[string](d, "part/value.json"); value != "first" {
		t.Errorf("got %q, %v", value, err)
	}
	var found []string
	testkit.Must(t, filepath.Walk(d.path, func(_ string, info fs.FileInfo, err error) error {
		found = append(found, info.Mode().String()+" "+info.Name())
		return err
	}))
	if got := strings.Join(found, ", "); got != "drwx------ state, -rw------- from-a-later-release, drwx------ part, -rw------- value.json" {
		t.Error(got)
	}
}

func TestWhatCannotBeTrustedIsRefused(t *testing.T) {
	d := At(t.TempDir())
	testkit.Must(t, errors.Join(Save(d, "good", "sesame"), os.Symlink("good", d.Path("link")), os.Mkdir(d.Path("folder"), 0o700)))
	good, _ := os.ReadFile(d.Path("good"))
	testkit.WriteFile(t, d.Path("cut"), string(good[:len(good)-4]))
	testkit.WriteFile(t, d.Path("changed"), strings.Replace(string(good), "sesame", "sesamo", 1))
	testkit.WriteFile(t, d.Path("later"), strings.Replace(string(good), `"version":1`, `"version":2`, 1))
	cases := map[string]string{"cut": "damaged", "changed": "damaged", "later": "format 2", "link": "symbolic link", "folder": "no regular file"}
	if os.Chown(testkit.WriteFile(t, d.Path("planted"), string(good)), 4242, -1) == nil {
		cases["planted"] = "user 4242"
	}
	for name, want := range cases {
		if value, err := Load[string](d, name); value != "" || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesam") {
			t.Errorf("%s: got %q, %v; want %q", name, value, err, want)
		}
	}
}
