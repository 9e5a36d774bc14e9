package main

import (
	"bytes"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// localImage is the name in the manifests until they are given another.
const localImage = "localhost/zonerouter:dev"

// writeImage writes an OCI layout.
func (r *release) writeImage() error {
	index, err := r.index()
	if err != nil {
		return err
	}
	folder := filepath.Join(r.dist, "image")
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	out, err := layout.Write(folder, empty.Index)
	if err != nil {
		return err
	}
	if err := out.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": localImage})); err != nil {
		return err
	}
	digest, err := index.Digest()
	if err == nil {
		fmt.Printf("%s holds %s, %s\n", folder, localImage, digest)
	}
	return err
}

// pushImage uses the credentials that docker login or podman login has stored.
func (r *release) pushImage(target string) error {
	if target == localImage {
		return errors.New("say where to push, as in: make push IMAGE=registry.example.com/zonerouter:v1")
	}
	// Without strictness, a name with no registry would go to Docker Hub.
	tag, err := name.NewTag(target, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("IMAGE must be REGISTRY/REPOSITORY:TAG: %w", err)
	}
	index, err := r.index()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	digest, err := index.Digest()
	if err == nil {
		fmt.Printf("pushed %s@%s\n", tag, digest)
	}
	return err
}

func (r *release) index() (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, p := range r.platforms {
		image, err := r.image(p)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}},
		})
	}
	return index, nil
}

func (r *release) image(p platform) (v1.Image, error) {
	if p.os != "linux" {
		return nil, fmt.Errorf("there is no image for %s, only for linux", p.os)
	}
	libraries, err := r.libraries(p)
	if p.static = errors.Is(err, errNotInstalled); p.static {
		fmt.Fprintf(os.Stderr, "pack: %v, so the image for %s has the static binary, whose RSA is slower; see docs/install.md\n", err, p.arch)
	} else if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(r.binary(p))
	if err != nil {
		return nil, err
	}
	content, err := tarOf(append(libraries, []file{
		{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: roots()},
		{name: "usr/bin/zonerouter", mode: 0o755, content: program, records: map[string]string{"SCHILY.xattr.security.capability": mayBindLowPorts()}},
	}...), r.date)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	created := v1.Time{Time: r.date}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, Created: created, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:         "65532:65532",
			Entrypoint:   []string{"/usr/bin/zonerouter"},
			Env:          []string{"PATH=/usr/bin"},
			ExposedPorts: map[string]struct{}{"80/tcp": {}, "443/tcp": {}, "1936/tcp": {}},
			Labels: map[string]string{
				"org.opencontainers.image.title":       "zonerouter",
				"org.opencontainers.image.description": summary,
				"org.opencontainers.image.version":     r.version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: created, CreatedBy: "make image"}})
}

// mayBindLowPorts returns cap_net_bind_service=ep as a vfs_cap_data of revision
// 2. Kubernetes gives a user other than root no capability in any other way.
func mayBindLowPorts() string {
	const revision2, effective, netBindService = 0x02000000, 1, 1 << 10
	var data [20]byte
	binary.LittleEndian.PutUint32(data[0:], revision2|effective)
	binary.LittleEndian.PutUint32(data[4:], netBindService)
	return string(data[:])
}

// roots returns Mozilla's CAs as PEM, less those trusted only under a
// constraint, which PEM cannot express.
func roots() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
