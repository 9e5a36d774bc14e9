// Some CAs issue negative serial numbers, and OpenSSL accepts them. Only a main
// package can have crypto/x509 do the same.

//go:debug x509negativeserial=1

package main
