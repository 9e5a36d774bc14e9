package settings

import "time"

// State concerns what outlasts the process.
type State struct {
	// Dir is empty if nothing is saved.
	Dir    string
	MaxAge time.Duration

	TicketKeyFile string

	UpgradeTimeout, UpgradeDrain time.Duration
	MaxOldProcesses              int
}

func (s *Settings) stateRows() []row {
	t := &s.State
	return []row{
		{"state-dir", "ZONEROUTER_STATE_DIR", "", path(&t.Dir),
			"Folder for the cluster's objects and the ticket keys, from which the router can start without the API server."},
		{"state-max-age", "ZONEROUTER_STATE_MAX_AGE", "15m", parsed(&t.MaxAge, "DURATION", parseInterval),
			"Age beyond which saved pod addresses get no traffic, since other pods may have them by then."},
		{"ticket-key-file", "ZONEROUTER_TICKET_KEY_FILE", "", path(&t.TicketKeyFile),
			"File with a secret from which session ticket keys are derived. Routers with the same one resume each other's sessions."},
		{"upgrade-timeout", "ZONEROUTER_UPGRADE_TIMEOUT", "1m", parsed(&t.UpgradeTimeout, "DURATION", parseInterval),
			"Time that the new process of an upgrade has to become ready."},
		{"upgrade-drain-timeout", "ZONEROUTER_UPGRADE_DRAIN_TIMEOUT", "1h", parsed(&t.UpgradeDrain, "DURATION", parseDuration),
			"Time that the old process's connections then get to finish."},
		{"max-old-processes", "ZONEROUTER_MAX_OLD_PROCESSES", "8", integer(&t.MaxOldProcesses, "N", 1, 64),
			"Old processes that may drain at once. A further upgrade ends the oldest."},
	}
}
