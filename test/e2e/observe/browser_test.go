//go:build e2e

package observe_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// browser is one tab of Chromium. Anything on its console fails the test, which
// covers exceptions, failed loads and breaches of the content security policy.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	ctx, stopChromium := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testkit.Tool(t, "chromium")), chromedp.NoSandbox, chromedp.WSURLReadTimeout(testkit.Patience),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var console sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopChromium()
		console.Wait()
	})
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			t.Errorf("console: %s", message)
		}
	})
	b := &browser{t, ctx}
	b.do(chromedp.EmulateViewport(1440, 900), chromedp.Navigate(url))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testkit.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) evaluate(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

func element(selector string) string {
	return "document.querySelector(" + strconv.Quote(selector) + ")"
}

// await waits until an element's visible text matches a pattern.
func (b *browser) await(selector, pattern string) {
	b.t.Helper()
	testkit.Eventually(b.t, func() error {
		if text := b.evaluate(element(selector) + "?.innerText"); !regexp.MustCompile("(?s)" + pattern).MatchString(text) {
			return fmt.Errorf("%s shows %q, want %s", selector, text, pattern)
		}
		return nil
	})
}

func (b *browser) focus(selector string) {
	b.t.Helper()
	b.evaluate(element(selector) + ".focus()")
}

func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) setScheme(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// photograph saves the page, light and dark, if $TEST_SCREENSHOTS names a folder.
func (b *browser) photograph(name string) {
	b.t.Helper()
	dir := os.Getenv("TEST_SCREENSHOTS")
	if dir == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		b.setScheme(scheme)
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		if err != nil {
			b.t.Fatal(err)
		}
		testkit.WriteFile(b.t, filepath.Join(dir, name+"-"+scheme+".png"), string(picture))
	}
}
