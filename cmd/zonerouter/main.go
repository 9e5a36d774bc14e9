// Command zonerouter is an ingress router for OpenShift Routes.
package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/zonerouter/zonerouter/internal/handoff"
)

func main() {
	err := rootCommand().Execute()
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	}
	if err != nil {
		handoff.ReportFailure(err)
		fmt.Fprintln(os.Stderr, "zonerouter:", err)
		os.Exit(1)
	}
}

// exitCode is the error of a command that has already said what is wrong.
type exitCode int

func (c exitCode) Error() string { return "exit status " + strconv.Itoa(int(c)) }
