package admin

// Zones is the demo's made-up site, whose zones the status page may switch off.
// A real router has none, and its page is read-only.
type Zones interface {
	Failed() []string
	SetFailed(zone string, failed bool) error
}
