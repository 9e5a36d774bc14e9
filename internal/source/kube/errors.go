package kube

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// apiError is a failed request, in one line that gives the cause and the remedy.
// The line is the same each time, so that a caller can log it once.
type apiError struct {
	line  string
	cause error
	// fatal means that the router was pointed at the wrong place, or with the
	// wrong credentials.
	fatal bool
}

func (e *apiError) Error() string { return e.line }
func (e *apiError) Unwrap() error { return e.cause }

func isFatal(err error) bool {
	e, ok := errors.AsType[*apiError](err)
	return ok && e.fatal
}

// explain words the error of a request, which may be nil.
func (c *Client) explain(err error, verb string, q query) error {
	if err == nil {
		return nil
	}
	e := &apiError{cause: err, fatal: true}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case apierrors.IsForbidden(err):
		scope := "across the cluster"
		if q.namespace != "" {
			scope = "in namespace " + q.namespace
		}
		// A role may be applied a moment after the pod that needs it.
		e.fatal = false
		e.line = fmt.Sprintf("the right to %s %s %s is missing; grant it to the account in use", verb, q.resource, scope)
	case apierrors.IsUnauthorized(err):
		e.line = fmt.Sprintf("the API server at %s rejects the credentials; renew the token or correct the kubeconfig", c.host)
	case untrusted:
		e.line = fmt.Sprintf("the API server at %s is not trusted (%v); correct the kubeconfig's server or certificate-authority", c.host, rootCause(err))
	case apierrors.IsNotFound(err) && q.absent != "":
		e.line = fmt.Sprintf("the cluster at %s has no API for %s; %s", c.host, q.resource, q.absent)
	case errors.As(err, new(*url.Error)):
		e.line, e.fatal = fmt.Sprintf("cannot reach the API server at %s: %v", c.host, rootCause(err)), false
	default:
		e.line, e.fatal = fmt.Sprintf("cannot %s %s: %v", verb, q.resource, err), apierrors.IsBadRequest(err)
	}
	return e
}

// rootCause drops the URL and the local port, which differ from try to try.
func rootCause(err error) error {
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}
