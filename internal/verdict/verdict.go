// Package verdict has the words in which every API says what is wrong with a route.
package verdict

import "fmt"

// Reason is why a route is not admitted. It goes into the route's status, where
// other software depends on it.
type Reason string

// Refusal says why a route is not admitted. The zero value refuses nothing.
// The route's owner reads Message, so it never names another namespace.
type Refusal struct {
	Reason  Reason
	Message string
}

// Refuse returns a refusal with a formatted message.
func Refuse(reason Reason, format string, args ...any) Refusal {
	return Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Warning is something about a route that its author would want to know.
type Warning struct {
	Kind Kind
	// Field is an annotation's name, or a path that starts with "spec.".
	Field string
	// Message continues a sentence that Field begins.
	Message string
}

// String returns the whole sentence.
func (w Warning) String() string { return w.Field + " " + w.Message }

// Kind sorts warnings.
type Kind string

// The kinds of warning.
const (
	// BadValue is a value that is ignored, or that cannot be what was meant.
	BadValue Kind = "BadValue"
	// Closed is a guard that cannot be applied, for which requests are refused.
	Closed Kind = "GuardFailed"
	// Unknown is a name that looks like one of the router's, but is not.
	Unknown Kind = "UnknownAnnotation"
	// NoEffect is a setting that does nothing on this route.
	NoEffect Kind = "NoEffect"
	// Foreign is an annotation for another ingress controller.
	Foreign Kind = "ForeignAnnotation"
	// NotServed is a part of an admitted object that fails its clients.
	NotServed Kind = "NotServed"
	// Awaited is a certificate that the router has yet to obtain, and NotObtained one that it fails to.
	Awaited     Kind = "CertificatePending"
	NotObtained Kind = "CertificateNotObtained"
	// Differs marks a route that the stock router treats differently.
	Differs Kind = "Differs"
	// Quirk is a surprise that an Ingress has from ingress-nginx, and keeps.
	Quirk Kind = "Quirk"
)
