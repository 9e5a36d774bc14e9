package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/internal/importer"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Print a haproxy.cfg as a config file",
		Long: `import prints the RouterConfig that does what a haproxy.cfg does; - is standard input. On standard
error it lists each line that it could not carry over. If one of those is a guard, the routes that
it covers are left closed, and the exit status is 1.`,
		Example: `  zonerouter import /etc/haproxy/haproxy.cfg > router.yaml
  zonerouter check --config router.yaml`,
		Args: cobra.ExactArgs(1),
	}
	hosts := cmd.Flags().StringSlice("hosts", nil, "The hosts that you serve, as `NAME,...`, for rules that match only a part of a name.")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, input := args[0], cmd.InOrStdin()
		if name != "-" {
			file, err := os.Open(name)
			if err != nil {
				return err
			}
			defer file.Close()
			input = file
		}
		text, err := io.ReadAll(io.LimitReader(input, importer.MaxSize+1))
		if err != nil {
			return err
		}
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		result, err := importer.Import(text, importer.Options{Hosts: *hosts, Root: os.DirFS("/"), Dir: dir, Env: os.LookupEnv})
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if _, err := cmd.OutOrStdout().Write(result.Config); err != nil {
			return err
		}
		if printNotes(cmd.ErrOrStderr(), name, result); result.Closed() {
			return exitCode(1)
		}
		return nil
	}
	return cmd
}

func printNotes(w io.Writer, name string, result *importer.Result) {
	for _, note := range result.Notes {
		mark := ""
		if note.Guard {
			mark = "CLOSED: "
		}
		fmt.Fprintf(w, "%s:%d: %s\n    %s%s\n", name, note.Line, inert(note.Text), mark, inert(note.Why))
	}
	if len(result.Needless) > 0 {
		fmt.Fprintf(w, "These lines need no equivalent: %s.\n", strings.ReplaceAll(strings.Trim(fmt.Sprint(result.Needless), "[]"), " ", ", "))
	}
	if result.Closed() {
		fmt.Fprintln(w, "A guard could not be carried over, so what it covers is closed. See the lines marked CLOSED.")
	}
}
