package explain

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the table of causes")

// The table of causes ends the page.
func TestTroubleshootingPage(t *testing.T) {
	const heading = "| Cause | The client gets | Meaning | What to do |\n|---|---|---|---|\n"
	docs := filepath.Join(testkit.Root(t), "docs")
	page, err := os.ReadFile(filepath.Join(docs, "troubleshooting.md"))
	settings, settingsErr := os.ReadFile(filepath.Join(docs, "settings.md"))
	if err != nil || settingsErr != nil {
		t.Fatal(err, settingsErr)
	}
	variable := regexp.MustCompile(`ROUTER_\w+`)
	want, _, _ := strings.Cut(string(page), heading)
	want += heading
	for cause := record.CauseNone + 1; cause < record.Causes; cause++ {
		c := causes[cause]
		if c.meaning == "" || cause.Failure() && c.fix == "" {
			t.Errorf("%s has no advice", cause)
		}
		for _, name := range variable.FindAllString(c.fix, -1) {
			if !strings.Contains(string(settings), name) {
				t.Errorf("the advice for %s names %s, which is no setting", cause, name)
			}
		}
		want += fmt.Sprintf("| `%s` | %s | %s | %s |\n", cause, c.sees, c.meaning, variable.ReplaceAllString(c.fix, "`$0`"))
	}
	if *update {
		testkit.WriteFile(t, filepath.Join(docs, "troubleshooting.md"), want)
	} else if string(page) != want {
		t.Error("docs/troubleshooting.md is stale; run make generate")
	}
}
