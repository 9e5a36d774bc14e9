// Package docs_test keeps the manual's links whole.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

var (
	fenced  = regexp.MustCompile("(?s)```.*?```")
	link    = regexp.MustCompile(`\]\(([^)\s:]+)\)`) // A colon means another site.
	heading = regexp.MustCompile(`(?m)^#+ (.*)`)
	// GitHub leaves these out of a heading's anchor.
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestLinksAndAnchorsResolve(t *testing.T) {
	root := os.DirFS(testkit.Root(t))
	prose := func(page string) string {
		text, err := fs.ReadFile(root, page)
		testkit.Must(t, err)
		return fenced.ReplaceAllString(string(text), "")
	}
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md", "test/*/*.md"} {
		pages, err := fs.Glob(root, pattern)
		if err != nil || len(pages) == 0 {
			t.Fatalf("%s matches nothing: %v", pattern, err)
		}
		for _, page := range pages {
			for _, match := range link.FindAllStringSubmatch(prose(page), -1) {
				file, anchor, anchored := strings.Cut(match[1], "#")
				target := page
				if file != "" {
					target = path.Join(path.Dir(page), file)
				}
				if _, err := fs.Stat(root, target); err != nil {
					t.Errorf("%s links to %s: %v", page, match[1], err)
				} else if anchored && !slices.Contains(anchors(prose(target)), anchor) {
					t.Errorf("%s links to %s, which has no such heading", page, match[1])
				}
			}
		}
	}
}

func anchors(text string) (found []string) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		found = append(found, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return found
}
