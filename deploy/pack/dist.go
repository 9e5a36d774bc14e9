package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/goreleaser/nfpm/v2"
	"github.com/goreleaser/nfpm/v2/deb"
	"github.com/goreleaser/nfpm/v2/files"
	"github.com/goreleaser/nfpm/v2/rpm"
)

var semanticVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

// writeDist writes an archive for each platform, packages for Linux, and SHA256SUMS.
func (r *release) writeDist() error {
	if !semanticVersion.MatchString(r.version) {
		return fmt.Errorf("packages need a version such as v1.2.3 or v1.2.3-rc.1, not %q", r.version)
	}
	manual, err := r.manual()
	if err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, p := range r.platforms {
		formats := []func(platform, []string) (file, error){r.archive}
		if p.os == "linux" {
			formats = append(formats, r.staticArchive, r.packager(deb.Default, "libssl3"), r.packager(rpm.DefaultRPM, "openssl-libs"))
		}
		for _, format := range formats {
			f, err := format(p, manual)
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(r.dist, f.name), f.content, 0o644); err != nil {
				return err
			}
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(f.content), f.name)
		}
	}
	fmt.Print(sums.String())
	return os.WriteFile(filepath.Join(r.dist, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// manual lists the files of the checkout that go along with the binary.
func (r *release) manual() (names []string, err error) {
	source := os.DirFS(r.source)
	for _, pattern := range []string{
		"README.md", "CHANGELOG.md", "LICENSE*", "docs/*.*", "examples/*.md", "examples/*/*.*", "examples/*/*/*.*",
		"deploy/chart/*.*", "deploy/chart/*/*.*",
	} {
		matches, err := fs.Glob(source, pattern)
		if err != nil {
			return nil, err
		}
		names = append(names, matches...)
	}
	return names, nil
}

func (r *release) archive(p platform, manual []string) (file, error) {
	folder := fmt.Sprintf("zonerouter_%s_%s_%s", strings.TrimPrefix(r.version, "v"), p.os, p.arch)
	if p.static {
		folder += "_static"
	}
	binary, err := os.ReadFile(r.binary(p))
	if err != nil {
		return file{}, err
	}
	members := []file{{name: path.Join(folder, "zonerouter"), mode: 0o755, content: binary}}
	for _, name := range manual {
		content, err := os.ReadFile(filepath.Join(r.source, name))
		if err != nil {
			return file{}, err
		}
		members = append(members, file{name: path.Join(folder, name), mode: 0o644, content: content})
	}
	plain, err := tarOf(members, r.date)
	if err != nil {
		return file{}, err
	}
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return file{name: folder + ".tar.gz", content: out.Bytes()}, err
}

func (r *release) staticArchive(p platform, manual []string) (file, error) {
	p.static = true
	return r.archive(p, manual)
}

func (r *release) packager(format nfpm.Packager, libcryptoPackage string) func(platform, []string) (file, error) {
	return func(p platform, manual []string) (file, error) {
		info := r.describe(p, manual)
		info.Recommends = []string{"ca-certificates", libcryptoPackage}
		var out bytes.Buffer
		// Naming a package fills in parts of its description, so it comes first.
		name := format.ConventionalFileName(info)
		err := format.Package(info, &out)
		return file{name: name, content: out.Bytes()}, err
	}
}

func (r *release) describe(p platform, manual []string) *nfpm.Info {
	systemd := func(name string) string { return filepath.Join(r.source, "deploy", "systemd", name) }
	info := &nfpm.Info{
		Name: "zonerouter", Version: r.version, Platform: p.os, Arch: p.arch, MTime: r.date,
		Description: summary, Section: "net", Priority: "optional", Maintainer: "The zonerouter project",
	}
	info.RPM.BuildHost = "localhost"
	info.Scripts = nfpm.Scripts{PostInstall: systemd("postinstall.sh"), PreRemove: systemd("preremove.sh")}
	add := func(source, destination, kind string, mode fs.FileMode) {
		info.Contents = append(info.Contents, &files.Content{
			Source: source, Destination: destination, Type: kind, FileInfo: &files.ContentFileInfo{Mode: mode, MTime: r.date},
		})
	}
	add(r.binary(p), "/usr/bin/zonerouter", files.TypeFile, 0o755)
	add(systemd("zonerouter.service"), "/usr/lib/systemd/system/zonerouter.service", files.TypeFile, 0o644)
	add(systemd("sysusers.conf"), "/usr/lib/sysusers.d/zonerouter.conf", files.TypeFile, 0o644)
	add("", "/etc/zonerouter", files.TypeDir, 0o755)
	add(systemd("router.yaml"), "/etc/zonerouter/router.yaml", files.TypeConfigNoReplace, 0o644)
	for _, name := range manual {
		add(filepath.Join(r.source, name), "/usr/share/doc/zonerouter/"+name, files.TypeFile, 0o644)
	}
	return nfpm.WithDefaults(info)
}
