// Package libcrypto makes RSA signatures with the system's OpenSSL 3, which it
// loads at run time. Building it needs neither cgo nor headers.
//
// Importing it makes a program dynamically linked against the C library, even
// with CGO_ENABLED=0. So only cmd/zonerouter does, and not under the build tag
// "static". It is empty except on Linux for amd64 and arm64.
package libcrypto
