// Package netns runs a copy of this process in a network namespace of its own,
// where loopback is up and nothing leads outside. The tests and the load harness
// make their traffic there. Only Linux has such namespaces.
//
// The original starts a Command, and tells the copy by a variable to call Prepare.
package netns
