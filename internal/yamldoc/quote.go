package yamldoc

import "regexp"

var oldBoolean = regexp.MustCompile(`^(?i:y|n|yes|no|on|off)$`)

// IsOldBoolean reports whether YAML 1.1 takes the unquoted text for a boolean.
// The encoder follows 1.2, and so leaves such a node bare.
func IsOldBoolean(text string) bool { return oldBoolean.MatchString(text) }
