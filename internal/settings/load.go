package settings

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
)

// entry is the text in force for one row.
type entry struct {
	// items holds a list's items, or else one text. It is empty for an unset row.
	items []string
	// origin is the flag, the variable, or the file, line and key that gave it.
	// It is empty for a default.
	origin string
	// variable is set if the origin is one.
	variable bool
	// reference, if not zero, stands in for the text of a secret.
	reference secret.Value
}

// environment holds the variables that are set and not empty.
type environment map[string]string

func newEnvironment(list []string) environment {
	env := environment{}
	for _, pair := range list {
		name, value, _ := strings.Cut(pair, "=")
		if env[name] = value; value == "" {
			delete(env, name)
		}
	}
	return env
}

// Load reads the settings from flags, from variables in the form of os.Environ,
// and from the config file that either names. Its error is one line that says
// where the fault is and what was expected.
func Load(args, env []string) (*Settings, error) {
	flags, err := parseFlags(args)
	if err != nil {
		return nil, err
	}
	s, err := parse(flags, newEnvironment(env))
	if err != nil {
		return nil, err
	}
	if err := s.readSecrets(); err != nil {
		return nil, err
	}
	if err := s.completeACME(); err != nil {
		return nil, err
	}
	return s, nil
}

// Reload reads the config file again. It returns the new settings, and the keys
// of the table whose values differ from those of s, and need a restart.
func (s *Settings) Reload() (next *Settings, changed []string, err error) {
	if next, err = parse(s.flags, s.env); err != nil {
		return nil, nil, err
	}
	if next.File == "" {
		return nil, nil, fmt.Errorf("%s is no longer a %s", s.File, fileKind)
	}
	for _, r := range s.rows() {
		was, is := s.entries[r.name], next.entries[r.name]
		if r.name != "drain-zones" && (!slices.Equal(was.items, is.items) || was.reference != is.reference) {
			changed = append(changed, r.key())
		}
	}
	if next.Direct.Include != s.Direct.Include {
		changed = append(changed, "include")
	}
	return next, changed, nil
}

// parse does all of loading but for reading secrets.
func parse(flags *Flags, env environment) (*Settings, error) {
	s := &Settings{flags: flags, env: env, entries: map[string]entry{}}
	rows := s.rows()
	file, err := readFile(cmp.Or(flags.last("config"), env["ZONEROUTER_CONFIG"]), rows)
	if err != nil {
		return nil, err
	}
	for _, r := range rows {
		e, ok := flags.entry(r)
		if !ok {
			e, ok = env.entry(r)
		}
		if !ok {
			e = file.entries[r.name]
		}
		if err := s.set(r, e); err != nil {
			return nil, err
		}
	}

	given, err := routespec.FromFlags(routespec.Flags{Routes: flags.given["route"], TCP: flags.given["tcp"], CAFile: flags.last("route-ca")})
	if err != nil {
		return nil, err
	}
	s.File, s.Direct = file.path, given.Over(file.direct)
	s.noteInert(flags, env)
	s.noteMisspelt(rows)
	if err := s.complete(); err != nil {
		return nil, err
	}
	return s, nil
}

// set parses an entry, or the row's default if the entry is empty.
func (s *Settings) set(r row, e entry) error {
	e.items = slices.DeleteFunc(e.items, func(item string) bool { return item == "" })
	if len(e.items) == 0 && e.reference == (secret.Value{}) {
		e = entry{}
		if r.preset != "" {
			e.items = r.kind.items(r.preset)
		}
	}
	s.entries[r.name] = e
	for i, item := range e.items {
		if unit := r.kind.bareUnit; unit != "" && routespec.IsDigits(item) && item != "0" {
			if !e.variable && e.origin != "--request-timeout" && !s.flags.migrating {
				return fmt.Errorf("%s: %.20s needs a unit, as in %.20[2]ss or %.20[2]sms; --write-config gives it the one that it used to have", e.origin, item)
			}
			if s.flags.migrating && item[0] != '0' {
				e.items[i] += unit
			}
		}
		err := r.kind.set(item)
		if r.kind.isSecret || r.kind.placeholder == "URL" && strings.Contains(item, "@") {
			item = "(hidden)"
		}
		switch {
		case err == nil:
		case e.variable && r.kind.isLenient:
			s.warn(r.name, "%q is ignored in favour of %s: %v", item, cmp.Or(r.preset, "nothing"), err)
			return s.set(r, entry{})
		default:
			return fmt.Errorf("%s: bad value %.200q: %w", e.origin, item, err)
		}
	}
	return nil
}

func (f *Flags) last(name string) string {
	if given := f.given[name]; len(given) > 0 {
		return given[len(given)-1]
	}
	return ""
}

func (f *Flags) entry(r row) (entry, bool) {
	given, ok := f.given[r.name]
	e := entry{origin: "--" + r.name}
	if r.kind.shape != listShape {
		given = []string{f.last(r.name)}
	}
	for _, text := range given {
		e.items = append(e.items, r.kind.items(text)...)
	}
	return e, ok
}

func (env environment) entry(r row) (entry, bool) {
	for name := range strings.FieldsSeq(r.variables) {
		if text, ok := env[name]; ok {
			split := r.kind.fromVariable
			if split == nil {
				split = r.kind.items
			}
			return entry{items: split(text), origin: name, variable: true}, true
		}
	}
	return entry{}, false
}

// noteMisspelt points out variables that are nearly ours. Others with our prefix
// are let be: the kubelet makes some for any Service called zonerouter.
func (s *Settings) noteMisspelt(rows []row) {
	const prefix = "ZONEROUTER_"
	known := map[string]string{} // what follows the prefix -> the variable meant
	for _, r := range slices.Concat(rows, flagsOnly) {
		if variable, _, _ := strings.Cut(r.variables, " "); variable != "" {
			known[strings.TrimPrefix(variable, prefix)] = variable
			known[r.shouted()] = variable
		}
	}
	candidates := slices.Sorted(maps.Keys(known))
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		rest, ours := strings.CutPrefix(name, prefix)
		if !ours || serviceLink.MatchString(name) {
			continue
		}
		if near, ok := nearmiss.Closest(rest, candidates); ok && known[near] != name {
			s.Notes = append(s.Notes, Note{true, name, "is not a setting; did you mean " + known[near] + "?"})
		}
	}
}

var serviceLink = regexp.MustCompile(`_SERVICE_(HOST|PORT)|_PORT_\d|^ZONEROUTER_PORT$`)

// origin returns how the operator gave a setting, or else its flag.
func (s *Settings) origin(name string) string { return cmp.Or(s.entries[name].origin, "--"+name) }

func (s *Settings) warn(name, format string, args ...any) {
	s.Notes = append(s.Notes, Note{true, s.origin(name), fmt.Sprintf(format, args...)})
}
