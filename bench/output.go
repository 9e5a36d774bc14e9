package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/report"
	"github.com/zonerouter/zonerouter/bench/internal/result"
)

func newReport() *result.Report {
	return &result.Report{
		Began:   time.Now().UTC().Truncate(time.Second),
		Command: strings.Join(append([]string{"zonebench"}, os.Args[1:]...), " "),
		Machine: child.Machine(),
	}
}

func reportCommand() *cobra.Command {
	var o output
	cmd := &cobra.Command{
		Use:   "report FILE",
		Short: "Show again a run that was saved with --json",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			saved, err := os.ReadFile(args[0])
			if err != nil {
				return err
			}
			var r result.Report
			if err := json.Unmarshal(saved, &r); err != nil {
				return fmt.Errorf("%s was not saved by --json: %w", args[0], err)
			} else if len(r.Scenarios) == 0 {
				return errors.New(args[0] + " holds no scenario")
			}
			report.Preamble(cmd.OutOrStdout(), &r)
			for _, s := range r.Scenarios {
				report.Scenario(cmd.OutOrStdout(), s)
			}
			report.Summary(cmd.OutOrStdout(), &r)
			return o.save(&r)
		},
	}
	o.addFlags(cmd, jsonFile, htmlFile, svgFile, markdownFile)
	return cmd
}

// output is the files that the user wants.
type output struct{ files []*outputFile }

type outputFile struct {
	flag, usage string
	write       func(io.Writer, *result.Report) error
	path        string
}

var (
	jsonFile     = outputFile{flag: "json", usage: "save all figures in this `file`", write: writeJSON}
	htmlFile     = outputFile{flag: "html", usage: "save a report with plots in this `file`", write: report.HTML}
	markdownFile = outputFile{flag: "markdown", usage: "save the tables of docs/performance.md in this `file`", write: report.Markdown}
	svgFile      = outputFile{flag: "svg", usage: "save the plot of the ratios to HAProxy in this `file`", write: report.SVG}
)

func (o *output) addFlags(cmd *cobra.Command, files ...outputFile) {
	for _, f := range files {
		o.files = append(o.files, &f)
		cmd.Flags().StringVar(&f.path, f.flag, "", f.usage)
	}
}

func writeJSON(w io.Writer, r *result.Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// check finds a path that cannot be written now, rather than after a long run.
func (o *output) check() error {
	for _, f := range o.files {
		if f.path == "" {
			continue
		}
		_, statErr := os.Lstat(f.path)
		file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE, 0o644)
		if err != nil {
			return fmt.Errorf("--%s: %w", f.flag, err)
		}
		file.Close()
		if statErr != nil {
			_ = os.Remove(f.path) // At worst it stays empty until the end.
		}
	}
	return nil
}

func (o *output) save(r *result.Report) (all error) {
	for _, f := range o.files {
		if f.path == "" || len(r.Scenarios) == 0 {
			continue
		}
		var content bytes.Buffer
		err := f.write(&content, r)
		if err == nil {
			err = os.WriteFile(f.path, content.Bytes(), 0o644)
		}
		if err != nil {
			all = errors.Join(all, fmt.Errorf("--%s: %w", f.flag, err))
		}
	}
	return all
}

// progress writes to standard error: on a terminal over its last line, otherwise line by line.
type progress struct{ width int }

func newProgress() progress {
	width, _, _ := term.GetSize(int(os.Stderr.Fd()))
	return progress{width}
}

func (p progress) show(line string) {
	if p.width <= 0 {
		fmt.Fprintln(os.Stderr, line)
		return
	}
	fmt.Fprintf(os.Stderr, "\r\x1b[K%.*s", p.width-1, line)
}

func (p progress) clear() {
	if p.width > 0 {
		p.show("")
	}
}
