package clientauth_test

import (
	"context"
	"crypto/tls"
	"fmt"

	"github.com/zonerouter/zonerouter/tls/clientauth"
)

func Example() {
	verifier, err := clientauth.New(clientauth.Config{Mode: clientauth.Optional, Filter: "^/O=Acme/"})
	if err != nil {
		panic(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go verifier.Run(ctx)

	config := &tls.Config{ /* the server's certificates */ }
	verifier.Apply(config)

	// After each handshake; this client presented no certificate.
	identity := verifier.Identify(tls.ConnectionState{})
	fmt.Println(config.ClientAuth, identity.Allowed, identity.Headers[0])
	// Output: VerifyClientCertIfGiven false {x-ssl 1}
}
