package settings

// State concerns what outlasts the process.
type State struct{}

func (s *Settings) stateRows() []row { return nil }
