//go:build amd64 || arm64

package prefetch

// fetch prefetches that many lines, at least one. No address can make it fault.
func fetch(addr uintptr, lines int)
