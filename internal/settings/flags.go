package settings

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
)

// flagsOnly are the flags that the table does not hold: the config file's own
// name, and those whose keys in it belong to package routespec.
var flagsOnly = []row{
	{"route", "", "", kind{placeholder: "HOST[/PATH]=ADDR[@ZONE],..."},
		"A route that needs no file. https:// before an address re-encrypts; h2c:// speaks HTTP/2. Repeatable."},
	{"route-ca", "", "", kind{placeholder: "PATH", isPath: true}, "CAs for the https:// addresses of --route, instead of the system's."},
	{"tcp", "", "", kind{placeholder: "LISTEN=ADDR[@ZONE],..."}, "A raw TCP listener; also LISTEN=NAMESPACE/SERVICE:PORT. Repeatable."},
	{"config", "ZONEROUTER_CONFIG", "", kind{placeholder: "PATH", isPath: true},
		"Settings, routes and listeners as YAML of kind RouterConfig. A kubeconfig is accepted too."},
}

// documented returns the table with the other flags in their place.
func documented() []group {
	groups := new(Settings).table()
	groups[0].rows = slices.Insert(groups[0].rows, 1, flagsOnly...)
	return groups
}

// Flags collects the settings that a command line gives.
type Flags struct {
	// migrating reads what the first release did, in order to write it anew.
	migrating bool
	args      []string
	given     map[string][]string
}

// AddFlags defines every setting's flag in set.
func AddFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{given: map[string][]string{}}
	// klog spells its flags with underscores.
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	define := func(r row) *pflag.Flag {
		flag := set.VarPF(&flagValue{f, r}, r.name, r.kind.shorthand, r.help)
		if r.kind.shape == booleanShape {
			flag.NoOptDefVal = "true"
		}
		return flag
	}
	for _, g := range documented() {
		for _, r := range g.rows {
			define(r)
		}
	}
	for _, group := range inerts {
		for name := range strings.FieldsSeq(group.names) {
			if name, ok := strings.CutPrefix(name, "--"); ok {
				r := row{name: strings.TrimSuffix(name, "?")}
				if r.name != name {
					r.kind.shape = booleanShape
				}
				define(r).Hidden = true
			}
		}
	}
	return f
}

// Args returns the flags that were given, ready for [Load].
func (f *Flags) Args() []string { return f.args }

// Choices returns the values of a flag that takes one of a few words.
func Choices(flag *pflag.Flag) []string {
	if v, ok := flag.Value.(*flagValue); ok {
		return v.row.kind.choices
	}
	return nil
}

// IsFlag reports whether [AddFlags] defined flag.
func IsFlag(flag *pflag.Flag) bool {
	_, ok := flag.Value.(*flagValue)
	return ok
}

type flagValue struct {
	flags *Flags
	row   row
}

func (v *flagValue) String() string { return v.row.preset }

func (v *flagValue) Type() string {
	if v.row.kind.shape == booleanShape {
		return "bool"
	}
	return "stringArray" // Completion offers such a flag again.
}

func (v *flagValue) Set(text string) error {
	v.flags.args = append(v.flags.args, "--"+v.row.name+"="+text)
	v.flags.given[v.row.name] = append(v.flags.given[v.row.name], text)
	return nil
}

func parseFlags(args []string) (*Flags, error) {
	set := pflag.NewFlagSet("zonerouter", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	flags := AddFlags(set)
	if err := set.Parse(args); err != nil {
		return nil, WithNearMiss(set, err)
	}
	if set.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", set.Arg(0))
	}
	return flags, nil
}

// WithNearMiss adds to an error about an unknown flag the one that was meant.
func WithNearMiss(set *pflag.FlagSet, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	set.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, flag.Name)
		}
	})
	name := unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		name, _, _ = strings.Cut(letters, "=") // A long flag with one dash.
	}
	if meant, ok := nearmiss.Closest(name, names); ok && len(name) > 1 {
		return fmt.Errorf("%w; did you mean --%s?", err, meant)
	}
	return err
}

// Help returns the settings by topic, for a terminal: all, or the basic ones.
func Help(all bool) string {
	const indent, width = "        ", 100
	var b strings.Builder
	for _, g := range documented() {
		if !all && !g.basic {
			continue
		}
		fmt.Fprintf(&b, "\n%s:\n", g.title)
		for _, r := range g.rows {
			b.WriteString(strings.TrimRight("  --"+r.name+" "+r.kind.placeholder, " "))
			if r.preset != "" && r.preset != "false" {
				fmt.Fprintf(&b, "  (default %s)", r.preset)
			}
			if variable, _, _ := strings.Cut(r.variables, " "); all && variable != "" {
				b.WriteString("  $" + variable)
			}
			column := width
			for word := range strings.FieldsSeq(r.help) {
				if column+len(word) >= width {
					b.WriteString("\n" + indent[1:])
					column = len(indent) - 1
				}
				b.WriteString(" " + word)
				column += 1 + len(word)
			}
			b.WriteString("\n")
		}
	}
	return b.String()
}
