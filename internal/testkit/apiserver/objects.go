package apiserver

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Apply creates or updates each object in some YAML documents, as the admin,
// by server-side apply. A namespaced object must name its namespace.
func (s *Server) Apply(manifests string) error {
	return eachObject(manifests, func(path string, document []byte) error {
		return s.do(Admin, "PATCH", path+"?fieldManager=test&force=true&fieldValidation=Strict", "application/apply-patch+yaml", document, nil)
	})
}

// Delete deletes each object in some YAML documents.
func (s *Server) Delete(manifests string) error {
	return eachObject(manifests, func(path string, _ []byte) error { return s.do(Admin, "DELETE", path, "", nil, nil) })
}

// MustApply is [Server.Apply] for a test.
func (s *Server) MustApply(t testing.TB, manifests ...string) {
	t.Helper()
	if err := s.Apply(strings.Join(manifests, "\n---\n")); err != nil {
		t.Fatal(err)
	}
}

// MustDelete is [Server.Delete] for a test.
func (s *Server) MustDelete(t testing.TB, manifests ...string) {
	t.Helper()
	if err := s.Delete(strings.Join(manifests, "\n---\n")); err != nil {
		t.Fatal(err)
	}
}

// Get decodes the JSON at a path into out, which may be nil.
func (s *Server) Get(path string, out any) error { return s.do(Admin, "GET", path, "", nil, out) }

// Send makes a request as the admin, with in as its JSON body. PATCH means a
// merge patch.
func (s *Server) Send(method, path string, in any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	contentType := "application/json"
	if method == "PATCH" {
		contentType = "application/merge-patch+json"
	}
	return s.do(Admin, method, path, contentType, body, nil)
}

func eachObject(manifests string, visit func(path string, document []byte) error) error {
	reader := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifests)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var head metav1.PartialObjectMetadata
		if err := errors.Join(err, yaml.Unmarshal(document, &head)); err != nil {
			return err
		}
		if head.Kind == "" {
			continue
		}
		prefix := "/apis/" + head.APIVersion
		if head.APIVersion == "v1" {
			prefix = "/api/v1"
		}
		if head.Namespace != "" {
			prefix += "/namespaces/" + head.Namespace
		}
		resource, _ := meta.UnsafeGuessKindToResource(head.GroupVersionKind())
		plural := strings.Replace(resource.Resource, "gatewaies", "gateways", 1)
		if err := visit(path.Join(prefix, plural, head.Name), document); err != nil {
			return err
		}
	}
}

func (s *Server) do(user User, method, path, contentType string, body []byte, out any) error {
	request, err := http.NewRequest(method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.tokens[user])
	request.Header.Set("Content-Type", contentType)
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= 300:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	case out != nil:
		return json.Unmarshal(answer, out)
	}
	return nil
}
