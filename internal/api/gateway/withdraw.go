package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// A Service is named after its Gateway and that one's class. Kubernetes deletes it
// with the Gateway, but after a move to another class the routers have to. Nothing
// else counts as a move: a class that is missing may come back, and the load
// balancer's address would not.

// noteClass has the Service of a Gateway's former class withdrawn.
func (s *services) noteClass(e *object.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := idOf(e.Key)
	if e.Deleted {
		delete(s.classes, id)
		return
	}
	serviceOf := func(class string) table.ID {
		return table.ID{Namespace: id.Namespace, Name: serviceName(id.Name, class)}
	}
	class := string(e.Object.(*v1.Gateway).Spec.GatewayClassName)
	if former, known := s.classes[id]; known && former != class {
		s.left[serviceOf(former)] = e.Object.GetUID()
		s.enqueue(serviceOf(former))
	}
	s.classes[id] = class
	delete(s.left, serviceOf(class))
}

// withdraw deletes a Service with its slices. It returns how soon to try again, or zero.
func (s *services) withdraw(ctx context.Context, service table.ID) time.Duration {
	s.mu.Lock()
	gateway, left := s.left[service]
	_, wanted := s.owners[service]
	s.mu.Unlock()
	switch {
	case !left:
		return 0
	case wanted: // The compiler has yet to catch up, and sync would make it anew.
		return time.Second
	}
	slices := slicesIn(service.Namespace) + service.Name
	for _, path := range []string{servicesIn(service.Namespace) + service.Name, slices + "-ipv4", slices + "-ipv6"} {
		switch err := s.deleteOwn(ctx, path, gateway); {
		case err == nil || apierrors.IsNotFound(err):
		case apierrors.IsForbidden(err):
			s.cfg.Log.Warn("cannot delete what a Gateway had under its former class; delete it yourself", zap.Stringer("service", service), zap.Error(err))
		default:
			return serviceRetry
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.left, service)
	return 0
}

// deleteOwn leaves an object alone unless a router has made it for that Gateway.
func (s *services) deleteOwn(ctx context.Context, path string, gateway types.UID) error {
	var found metav1.PartialObjectMetadata
	if err := s.cfg.Client.Get(ctx, path, &found); err != nil {
		return err
	}
	if owner := metav1.GetControllerOf(&found); owner == nil || owner.UID != gateway || found.Annotations[appliedAnnotation] == "" {
		return nil
	}
	body, err := json.Marshal(metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &found.UID}})
	if err != nil {
		return err
	}
	return s.cfg.Client.Write(ctx, http.MethodDelete, path, runtime.ContentTypeJSON, body)
}
