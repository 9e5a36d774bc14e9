package settings

// Gateway says which Gateways are served, and where.
type Gateway struct{}

func (s *Settings) gatewayRows() []row { return nil }
