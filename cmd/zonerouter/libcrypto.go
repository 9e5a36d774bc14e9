//go:build linux && (amd64 || arm64) && !static && !boringcrypto

package main

import (
	"github.com/zonerouter/zonerouter/internal/libcrypto"
	"github.com/zonerouter/zonerouter/internal/signer"
)

func init() { signer.Use(libcrypto.Open) }
