package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
)

var outputFormats = []string{"text", "json"}

// output is the flag --output of a command that prints a report.
type output struct {
	cmd    *cobra.Command
	format string
}

func withOutput(cmd *cobra.Command) *output {
	o := &output{cmd: cmd}
	cmd.Flags().StringVarP(&o.format, "output", "o", "text", "The `FORMAT`: text or json.")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(outputFormats, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains(outputFormats, o.format) {
			return fmt.Errorf("--output: %q is not text or json%s", o.format, nearmiss.Hint(o.format, outputFormats))
		}
		return nil
	}
	return o
}

// printOutput writes a report as JSON, or has printText write it. One that fails ends the command with 1.
func printOutput[T any](o *output, report T, fails bool, printText func(terminal)) (err error) {
	out := bufio.NewWriter(o.cmd.OutOrStdout())
	if o.format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(report)
	} else {
		printText(terminal{out, term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"})
	}
	if err = cmp.Or(err, out.Flush()); err == nil && fails {
		return exitCode(1)
	}
	return err
}

// terminal is where a report goes as text.
type terminal struct {
	out    io.Writer
	colour bool
}

func (t terminal) paint(colour, text string) string {
	if !t.colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

// inert spells out what a terminal would act on.
func inert(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
