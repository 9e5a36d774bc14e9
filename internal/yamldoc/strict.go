package yamldoc

import "fmt"

// DecodeStrictly is [Decode] for a value in which an unknown field is an error.
func DecodeStrictly[T any](n *Node, out *T) error {
	unknown, err := Decode(n, "", out)
	if err == nil && len(unknown) > 0 {
		return unknown[0]
	}
	return err
}

// InFile puts the file's name before an error, and its line if it has one.
func InFile(name string, err error) error {
	if line := Line(err); line > 0 {
		return fmt.Errorf("%s:%d: %w", name, line, err)
	}
	return fmt.Errorf("%s: %w", name, err)
}
