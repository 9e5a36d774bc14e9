//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/yaml"
)

// store is where the router finds its objects.
type store interface {
	put(object) error // creates or replaces
	remove(object) error
}

var errConflict = errors.New("conflict")

func (a *apiServer) call(method, path string, in, out any) error {
	var body io.Reader
	if in != nil {
		body = bytes.NewReader(must(json.Marshal(in)))
	}
	request := must(http.NewRequest(method, apiURL+path, body))
	request.Header.Set("Authorization", "Bearer "+adminToken)
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	// For a Service that exists, its cluster IP is refused before its name is.
	case response.StatusCode == http.StatusConflict, bytes.Contains(data, []byte("already allocated")):
		return errConflict
	case response.StatusCode >= 300:
		return fmt.Errorf("%s %s: %s: %.400s", method, path, response.Status, data)
	case out != nil:
		return json.Unmarshal(data, out)
	}
	return nil
}

func (a *apiServer) put(o object) error {
	if err := a.call("POST", o.collectionPath(), o, nil); err != errConflict {
		return err
	}
	return poll(time.Now().Add(3*time.Second), func() error { // the router may be writing its status
		var current object
		if err := a.call("GET", o.path(), nil, &current); err != nil {
			return err
		}
		o.metadata()["resourceVersion"] = current.metadata()["resourceVersion"]
		return a.call("PUT", o.path(), o, nil)
	})
}

func (a *apiServer) remove(o object) error { return a.call("DELETE", o.path(), nil, nil) }

// folder keeps one YAML file per object, and fills in what an API server would.
type folder struct {
	dir    string
	births sync.Map // file name to uid and creationTimestamp
}

func (f *folder) fileFor(o object) string {
	name := strings.ToLower(fmt.Sprintf("%s_%s_%s.yaml", o["kind"], o.namespace(), o.metadata()["name"]))
	return filepath.Join(f.dir, name)
}

func (f *folder) put(o object) error {
	if o["apiVersion"] == rbacVersion {
		return nil
	}
	path, id := f.fileFor(o), make([]byte, 16)
	rand.Read(id)
	birth, _ := f.births.LoadOrStore(path, tree{
		"uid":               fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		"creationTimestamp": time.Now().UTC().Format(time.RFC3339),
	})
	merge(o.metadata(), birth.(tree))
	staged := filepath.Join(filepath.Dir(f.dir), filepath.Base(path)) // outside the watched folder
	if err := os.WriteFile(staged, must(yaml.Marshal(o)), 0o600); err != nil {
		return err
	}
	return os.Rename(staged, path)
}

func (f *folder) remove(o object) error {
	if o["apiVersion"] == rbacVersion {
		return nil
	}
	f.births.Delete(f.fileFor(o))
	return os.Remove(f.fileFor(o))
}

func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			return err
		}
	}
	return nil
}
