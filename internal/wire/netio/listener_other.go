//go:build !linux

package netio

func refuseDials(listener int) error { return ignoreDials(listener) }
