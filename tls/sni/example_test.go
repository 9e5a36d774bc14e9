package sni_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"

	"github.com/zonerouter/zonerouter/tls/sni"
)

func ExampleParse() {
	client, conn := net.Pipe()
	defer conn.Close()
	go func() {
		_ = tls.Client(client, &tls.Config{ServerName: "Shop.Example.com"}).Handshake() // Nobody answers it.
	}()

	buffer, size := make([]byte, sni.MaxSize), 0
	name, err := "", sni.ErrIncomplete
	for errors.Is(err, sni.ErrIncomplete) {
		n, readErr := conn.Read(buffer[size:])
		if readErr != nil {
			log.Panic(readErr)
		}
		size += n
		name, err = sni.Parse(buffer[:size])
	}
	// A relay would now dial that server, and send it buffer[:size] first.
	fmt.Println(name, err)
	// Output: shop.example.com <nil>
}
