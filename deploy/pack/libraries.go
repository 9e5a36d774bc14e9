package main

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// libcrypto is opened at run time, so the binary does not list it.
const libcrypto = "libcrypto.so.3"

// triplets name Debian's folders of libraries, where its loader looks unasked.
var triplets = map[string]string{"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}

var errNotInstalled = errors.New("is not installed from a Debian package")

// libraries returns what the binary needs in an empty image: the loader, the C
// library, libcrypto and what that needs in turn, each with its notices. They
// come from this machine's packages, so its updates reach the next image.
func (r *release) libraries(p platform) ([]file, error) {
	program, err := os.ReadFile(r.binary(p))
	if err != nil {
		return nil, err
	}
	loader, needed, err := linkage(program)
	if err != nil || loader == "" {
		return nil, err
	}
	found := map[string]file{} // by name in the image
	packages := map[string]bool{}
	for needed = append(needed, libcrypto, path.Base(loader)); len(needed) > 0; needed = needed[1:] {
		f := file{name: path.Join("usr/lib", triplets[p.arch], needed[0]), mode: 0o644}
		if needed[0] == path.Base(loader) {
			f.name, f.mode = strings.TrimPrefix(loader, "/"), 0o755
		}
		if _, done := found[f.name]; done {
			continue
		}
		owner, source, err := installed(triplets[p.arch] + "/" + needed[0])
		if err != nil {
			return nil, err
		}
		if f.content, err = os.ReadFile(source); err != nil {
			return nil, err
		}
		_, more, err := linkage(f.content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		found[f.name], packages[owner], needed = f, true, append(needed, more...)
	}
	for name := range packages {
		texts, err := notices(name)
		if err != nil {
			return nil, fmt.Errorf("the notices of %s: %w", name, err)
		}
		for _, f := range texts {
			found[f.name] = f
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b file) int { return strings.Compare(a.name, b.name) }), nil
}

// linkage returns the loader and the libraries that an ELF file names.
func linkage(content []byte) (loader string, needed []string, err error) {
	f, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return "", nil, err
	}
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			if err != nil {
				return "", nil, err
			}
			loader = strings.TrimRight(string(name), "\x00")
		}
	}
	needed, err = f.ImportedLibraries()
	return loader, needed, err
}

// installed returns the package, as NAME:ARCH, and the path of a library.
func installed(library string) (owner, source string, err error) {
	// A release has it under one of the two, so the command fails either way.
	printed, _ := exec.Command("dpkg-query", "--search", "/usr/lib/"+library, "/lib/"+library).Output()
	for line := range strings.Lines(string(printed)) {
		if words := strings.Fields(line); len(words) == 2 { // A diversion has more.
			return strings.TrimSuffix(words[0], ":"), words[1], nil
		}
	}
	return "", "", fmt.Errorf("%s %w", library, errNotInstalled)
}

var commonLicense = regexp.MustCompile(`usr/share/common-licenses/[\w.+-]*\w`)

// notices returns a package's copyright file, the licences that it refers to, and
// its entry in dpkg's list, which names its source and is read by image scanners.
func notices(owner string) ([]file, error) {
	name, _, _ := strings.Cut(owner, ":")
	status, err := exec.Command("dpkg-query", "--status", owner).Output()
	if err != nil {
		return nil, err
	}
	copyright := file{name: "usr/share/doc/" + name + "/copyright", mode: 0o644}
	if copyright.content, err = os.ReadFile("/" + copyright.name); err != nil {
		return nil, err
	}
	texts := []file{copyright, {name: "var/lib/dpkg/status.d/" + name, mode: 0o644, content: status}}
	for _, license := range commonLicense.FindAllString(string(copyright.content), -1) {
		text, err := os.ReadFile("/" + license)
		if err != nil {
			return nil, err
		}
		texts = append(texts, file{name: license, mode: 0o644, content: text})
	}
	return texts, nil
}

// writeLibraries writes them below dist/libraries, for the Containerfile to copy.
func (r *release) writeLibraries() error {
	for _, p := range r.platforms {
		all, err := r.libraries(p)
		if err != nil {
			return err
		}
		for _, f := range all {
			target := filepath.Join(r.dist, "libraries", f.name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, f.content, os.FileMode(f.mode))); err != nil {
				return err
			}
		}
	}
	return nil
}
