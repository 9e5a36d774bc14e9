package settings

// Memory concerns the memory budget, and what one namespace may use.
type Memory struct{}

func (s *Settings) memoryRows() []row { return nil }
