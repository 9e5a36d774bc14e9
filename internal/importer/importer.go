// Package importer turns a haproxy.cfg into a RouterConfig.
//
// HAProxy runs rules in the order in which they are written, and the router picks
// the closest host and the longest path. So rules are not translated one by one.
// The hosts, paths and client addresses that a frontend names divide all requests
// into classes. Its rules are run once for each class, and a route is written
// wherever the outcome differs from what the routes so far would give.
//
// A condition that depends on anything else is neither true nor false. Its rule is
// skipped and listed. If the rule is a guard, the classes that it may cover are closed.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/settings/routespec"
)

// Options are what a configuration may refer to.
type Options struct {
	// Hosts are names to route besides those that the file spells out.
	Hosts []string
	// Root is the file system, and Dir the absolute path from which relative ones start.
	Root fs.FS
	Dir  string
	// Env holds the variables.
	Env func(name string) (string, bool)
}

// Result is a configuration that has been imported.
type Result struct {
	// Config is the RouterConfig.
	Config []byte
	// Notes are about the lines that were not carried over in full, in their order.
	Notes []Note
	// Needless are the numbers of the lines that only concern HAProxy's own workings.
	Needless []int
}

// Note says what became of a line.
type Note struct {
	Line      int
	Text, Why string
	// Guard means that the line keeps somebody out, and that what it covers is closed.
	Guard bool
}

// Closed reports whether a guard could not be carried over.
func (r *Result) Closed() bool {
	return slices.ContainsFunc(r.Notes, func(n Note) bool { return n.Guard })
}

// Error is a fault that keeps the file from being read.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// importer is the state of one import.
type importer struct {
	Options
	proxies []*proxy
	// backends has those of the proxies that can be one.
	backends map[string]*proxy
	// users has each userlist as an htpasswd file.
	users           map[string]string
	crtBase, caBase string
	// skipVerify is the global ssl-server-verify none.
	skipVerify bool
	steps      int

	settings map[string]string
	spec     routespec.Spec
	// closedBy has the line of the guard for each closed route or listener, by name.
	closedBy map[string]int
	notes    map[int]Note
	needless map[int]bool
}

// Import reads a haproxy.cfg.
func Import(text []byte, options Options) (*Result, error) {
	im := &importer{
		Options: options, backends: map[string]*proxy{}, users: map[string]string{},
		settings: map[string]string{}, closedBy: map[string]int{}, notes: map[int]Note{}, needless: map[int]bool{},
	}
	for _, host := range options.Hosts {
		if !isHost(hostKey(host)) {
			return nil, fmt.Errorf("%.80q is not a host name", host)
		}
	}
	lines, err := splitLines(text, options.Env)
	if err == nil {
		err = im.readSections(lines)
	}
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(im.proxies, func(p *proxy) bool { return p.isFrontend }) {
		return nil, errors.New("it has no frontend or listen section")
	}
	if err := im.convert(); err != nil {
		return nil, err
	}
	r := &Result{Notes: slices.SortedFunc(maps.Values(im.notes), func(a, b Note) int { return cmp.Compare(a.Line, b.Line) })}
	maps.DeleteFunc(im.needless, func(number int, _ bool) bool { return im.notes[number].Line != 0 })
	r.Needless = slices.Sorted(maps.Keys(im.needless))
	r.Config, err = im.write()
	return r, err
}

// skip lists a line.
func (im *importer) skip(l line, format string, args ...any) {
	n, why := im.notes[l.number], fmt.Sprintf(format, args...)
	if !strings.Contains(n.Why, why) && len(n.Why) < 300 {
		im.notes[l.number] = Note{l.number, l.String(), strings.TrimPrefix(n.Why+"; "+why, "; "), n.Guard}
	}
}

// skipGuard lists a line as a guard. The caller closes what it covers.
func (im *importer) skipGuard(l line, format string, args ...any) {
	im.skip(l, format, args...)
	n := im.notes[l.number]
	n.Guard = true
	im.notes[l.number] = n
}

// absolute returns a file's absolute path. A relative one starts from base, if that is set.
func (im *importer) absolute(base, name string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(base, name)
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(im.Dir, name)
	}
	return filepath.Clean(name)
}

func inRoot(path string) string { return cmp.Or(strings.TrimPrefix(path, "/"), ".") }

// readList returns the entries of a file of patterns, one on each line.
func (im *importer) readList(name string) (entries []string, err error) {
	path := im.absolute("", name)
	if info, err := fs.Stat(im.Root, inRoot(path)); err != nil || !info.Mode().IsRegular() || info.Size() > MaxSize {
		return nil, fmt.Errorf("%s is missing, or is no file of at most %d MiB", path, MaxSize>>20)
	}
	data, err := fs.ReadFile(im.Root, inRoot(path))
	if err != nil {
		return nil, err
	}
	texts, err := decode(data)
	for _, text := range texts {
		if text = strings.TrimSpace(text); text != "" && text[0] != '#' {
			entries = append(entries, text)
		}
	}
	return entries, err
}

// set is for look-ups in a list of keywords.
func set(words string) map[string]bool {
	all := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		all[word] = true
	}
	return all
}
