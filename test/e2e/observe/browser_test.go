//go:build e2e

package observe_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// browser is one tab of Chromium. Anything on its console fails the test, which
// covers exceptions, failed loads and breaches of the content security policy.
type browser struct {
	t   *testing.T
	ctx context.Context
	// failedLoads excuses those on the console.
	failedLoads atomic.Bool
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
	b, messages := &browser{t: t, ctx: ctx}, chromedp.Console(ctx)
	console.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if text := fmt.Sprint(message); !b.failedLoads.Load() || !strings.Contains(text, "Failed to load resource") {
				t.Errorf("console: %s", text)
			}
		}
	})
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
	if selector == ":focus" { // which matches nothing in a window that has had no input yet
		return "document.activeElement"
	}
	return "document.querySelector(" + strconv.Quote(selector) + ")"
}

// await waits until an element's visible text matches a pattern.
func (b *browser) await(selector, pattern string) {
	b.t.Helper()
	testkit.Eventually(b.t, func() error { return b.shows(selector, pattern) })
}

func (b *browser) shows(selector, pattern string) error {
	if text := b.evaluate(element(selector) + "?.innerText"); !regexp.MustCompile("(?s)" + pattern).MatchString(text) {
		return fmt.Errorf("%s shows %q, want %s", selector, text, pattern)
	}
	return nil
}

func (b *browser) want(expression, value string) {
	b.t.Helper()
	if got := b.evaluate(expression); got != value {
		b.t.Errorf("%.90s\nis %q, want %q", expression, got, value)
	}
}

func (b *browser) expectFailedLoads() { b.failedLoads.Store(true) }

// sendToken does what an authenticating proxy in front of the page would.
func (b *browser) sendToken(token string) {
	b.t.Helper()
	headers := network.SetExtraHTTPHeadersParams{Headers: network.Headers{"Authorization": "Bearer " + token}}
	if _, err := chromedp.Call(b.ctx, network.SetExtraHTTPHeaders, headers); err != nil {
		b.t.Fatal(err)
	}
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

// inspect checks the contrast in both schemes, and the layout on a phone. It saves
// a picture of each if $TEST_SCREENSHOTS names a folder.
func (b *browser) inspect(name string) {
	b.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		b.setScheme(scheme)
		b.want(readFile(b.t, "testdata/contrast.js"), "")
		b.photograph(name + "-" + scheme)
	}
	b.do(chromedp.EmulateViewport(375, 740))
	b.want(readFile(b.t, "testdata/broken.js"), "")
	b.photograph(name + "-phone")
	b.do(chromedp.EmulateViewport(1440, 900))
}

func (b *browser) photograph(name string) {
	b.t.Helper()
	if dir := os.Getenv("TEST_SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		testkit.Must(b.t, err)
		testkit.WriteFile(b.t, filepath.Join(dir, name+".png"), string(picture))
	}
}
