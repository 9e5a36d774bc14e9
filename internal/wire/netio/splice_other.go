//go:build !linux

package netio

func spliceOnce(dst, src *Conn, want int) (int, error) { return copyOnce(dst, src, want) }

type idlePipes struct{}
