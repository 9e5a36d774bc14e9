package promises

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// The reference page is generated from the table of settings, and another test
// keeps it current.
func TestFlagsVariablesAndDefaults(t *testing.T) {
	name := regexp.MustCompile("`(--[a-z0-9-]+|[A-Z][A-Z0-9_]+)[ `]")
	live, inert, _ := strings.Cut(string(read(t, "../../docs/settings.md")), "## Accepted without effect")
	all := facts{}
	for row := range strings.Lines(live) {
		if cells := strings.Split(row, " | "); strings.HasPrefix(row, "| `--") {
			names := name.FindAllStringSubmatch(cells[0], -1)
			flag := names[0][1]
			all.add("%s", flag)
			all.add("%s default [%s]", flag, strings.Trim(cells[1], "`"))
			for _, variable := range names[1:] {
				all.add("%s $%s", flag, variable[1])
			}
		}
	}
	for row := range strings.Lines(inert) {
		names, _, _ := strings.Cut(row, " | ")
		for _, accepted := range name.FindAllStringSubmatch(names, -1) {
			all.add("%s", accepted[1])
		}
	}
	all.keep(t, "settings.txt")
}

func TestCommandsAndTheirOwnFlags(t *testing.T) {
	zonebench := filepath.Join(t.TempDir(), "zonebench")
	goTool(t, "build", "-o", zonebench, "./cmd/zonebench")
	all := facts{}
	addCommand(t, all, testkit.Binary(t), "zonerouter")
	addCommand(t, all, zonebench, "zonebench")
	all.keep(t, "commands.txt")
}

var (
	commandList = regexp.MustCompile(`Commands:\n((?:  .*\n)+)`)
	flagLine    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)`)
)

// addCommand reads the help of a command, and of those below it.
func addCommand(t *testing.T, all facts, program string, words ...string) {
	help, err := exec.Command(program, slices.Concat(words[1:], []string{"--help"})...).CombinedOutput()
	testkit.Must(t, err)
	command := strings.Join(words, " ")
	all.add("%s", command)
	_, flags, _ := strings.Cut(string(help), "\nFlags:\n")
	for _, flag := range flagLine.FindAllStringSubmatch(flags, -1) {
		all.add("%s %s", command, flag[1])
		all.add("%s %s", command, flag[2])
	}
	if list := commandList.FindSubmatch(help); list != nil {
		for line := range strings.Lines(string(list[1])) {
			if sub := strings.Fields(line)[0]; sub != "help" && sub != "completion" { // These are cobra's.
				addCommand(t, all, program, slices.Concat(words, []string{sub})...)
			}
		}
	}
}
