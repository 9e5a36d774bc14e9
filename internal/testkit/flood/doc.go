// Package flood has the clients and the pod that make a proxy hold memory, for
// the overload tests and the load harness. Its traffic belongs in a network
// namespace.
//
// The proxy under test has three routes. Those of busy.test and h2c.test lead to
// a [Pod] and take the flood, and calm.test must not notice.
package flood
