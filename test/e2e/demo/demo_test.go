//go:build e2e

package demo

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestThePrintedCommandsWorkAsPasted(t *testing.T) {
	testkit.InNamespace(t, func() {
		testkit.Tool(t, "curl")
		squatter, err := net.Listen("tcp", "127.0.0.1:8443")
		if err != nil {
			t.Fatal(err)
		}
		defer squatter.Close()
		demo := testkit.Start(t, testkit.Command(t, "demo"))
		demo.AwaitOutput("Ctrl-C")
		// The live line gives the shares of a, b and c.
		awaitLine := func(pattern string) {
			t.Helper()
			seen := len(demo.Output())
			demo.Await(func() error {
				if !regexp.MustCompile(pattern).MatchString(demo.Output()[seen:]) {
					return fmt.Errorf("no line matches %s", pattern)
				}
				return nil
			})
		}
		commands := regexp.MustCompile(`(?m)^ +(curl .*)`).FindAllStringSubmatch(demo.Output(), -1)
		paste := func(i int, want string) {
			t.Helper()
			if got := testkit.Run(t, "sh", "-c", commands[i][1]); !regexp.MustCompile(want).MatchString(got) {
				t.Fatalf("%s prints %q; want %s", commands[i][1], got, want)
			}
		}
		if len(commands) != 5 || !strings.Contains(commands[0][1], ":8080/") {
			t.Fatalf("got the commands %q", commands)
		}

		// On a busy route a few requests cross as a yardstick, so no single one proves anything.
		paste(0, `Hello over http from the pod shop-\w+ in zone`)
		paste(1, `Hello over https from`)
		const home = `a \S+ +(9\d|100)% .* 0 of \d+ failed`
		awaitLine(home)
		paste(2, "Zone a is down")
		paste(3, "in zone [bc]")
		awaitLine(`a +DOWN +0% +b \S+ +\d\d% +c \S+ +\d\d% +0 of \d+ failed`)
		paste(4, "Zone a is up")
		awaitLine(`a \S+ +[1-9]\d+% .* 0 of \d+ failed`)

		page := regexp.MustCompile(`Status page: +(\S+)`).FindStringSubmatch(demo.Output())[1]
		testkit.Run(t, "curl", "--fail", "--noproxy", "*", page+"healthz/ready")
		routes := regexp.MustCompile(`Routes: +(\S+)`).FindStringSubmatch(demo.Output())[1]
		demo.Signal(syscall.SIGINT)
		if code := demo.Wait(); code != 0 {
			t.Errorf("got the exit code %d; want 0", code)
		}
		if _, err := os.Stat(routes); err == nil {
			t.Errorf("%s is left behind", routes)
		}
	})
}
