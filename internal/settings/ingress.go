package settings

// Ingress says which Ingresses are served, and how.
type Ingress struct{}

func (s *Settings) ingressRows() []row { return nil }
