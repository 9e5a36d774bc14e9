package main

import (
	"archive/tar"
	"bytes"
	"path"
	"time"
)

type file struct {
	name    string
	mode    int64
	content []byte
	// records are PAX records, which carry extended attributes.
	records map[string]string
}

// tarOf returns an archive of the files and their folders, owned by root.
func tarOf(files []file, date time.Time) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	written := map[string]bool{".": true}
	var writeFolder func(name string) error
	writeFolder = func(name string) error {
		if written[name] {
			return nil
		}
		written[name] = true
		if err := writeFolder(path.Dir(name)); err != nil {
			return err
		}
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755, ModTime: date})
	}
	for _, f := range files {
		if err := writeFolder(path.Dir(f.name)); err != nil {
			return nil, err
		}
		if err := w.WriteHeader(&tar.Header{Name: f.name, Mode: f.mode, Size: int64(len(f.content)), ModTime: date, PAXRecords: f.records}); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
