package profile_test

import (
	"crypto/tls"
	"fmt"

	"github.com/zonerouter/zonerouter/tls/profile"
)

func Example() {
	p, err := profile.Parse(profile.Config{Ciphers: "ECDHE-RSA-AES128-GCM-SHA256:DHE-RSA-AES128-GCM-SHA256", Curves: "X25519:P-256"})
	if err != nil {
		panic(err)
	}
	var config tls.Config
	p.Apply(&config)
	fmt.Println(tls.VersionName(config.MinVersion), tls.CipherSuiteName(config.CipherSuites[0]), config.CurvePreferences)
	fmt.Println(p.Warnings)
	// Output:
	// TLS 1.2 TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 [X25519 CurveP256]
	// [ROUTER_CIPHERS: skipped as unknown or not supported: DHE-RSA-AES128-GCM-SHA256]
}
