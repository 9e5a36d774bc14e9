// Command pack turns built binaries into archives, packages and an image. The
// Makefile runs it. It is a module of its own, so that its libraries have no
// say in the router's versions.
//
// Its output depends on nothing but its input, which for an image includes this
// machine's libraries. Every file is dated -date.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const summary = "An ingress router for OpenShift Routes that keeps traffic in its zone"

// release is what is being packed.
type release struct {
	version string
	date    time.Time
	// source is the checkout. dist holds bin/OS/ARCH/zonerouter, for Linux
	// with zonerouter-static beside it, and takes the output.
	source, dist string
	platforms    []platform
}

type platform struct {
	os, arch string
	// static selects the build that needs no loader, and so has no libcrypto.
	static bool
}

func (r *release) binary(p platform) string {
	name := "zonerouter"
	if p.static {
		name += "-static"
	}
	return filepath.Join(r.dist, "bin", p.os, p.arch, name)
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func run() error {
	var r release
	flag.StringVar(&r.version, "version", "", "the version, such as v1.2.3")
	flag.StringVar(&r.source, "source", ".", "the checkout")
	flag.StringVar(&r.dist, "dist", "dist", "the folder of the binaries and the output")
	date := flag.Int64("date", 0, "the date of every file, in Unix seconds")
	image := flag.String("image", localImage, "where to push")
	flag.Parse()
	if flag.NArg() < 2 {
		return errors.New("usage: pack [flags] dist|image|push|libraries OS/ARCH [OS/ARCH]")
	}
	r.date = time.Unix(*date, 0).UTC()
	for _, arg := range flag.Args()[1:] {
		goos, arch, ok := strings.Cut(arg, "/")
		if !ok {
			return fmt.Errorf("%q is not a platform such as linux/amd64", arg)
		}
		r.platforms = append(r.platforms, platform{os: goos, arch: arch})
	}
	switch flag.Arg(0) {
	case "dist":
		return r.writeDist()
	case "image":
		return r.writeImage()
	case "libraries":
		return r.writeLibraries()
	case "push":
		return r.pushImage(*image)
	}
	return fmt.Errorf("%q is not dist, image, push or libraries", flag.Arg(0))
}
