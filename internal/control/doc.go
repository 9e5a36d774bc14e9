// Package control has no code of its own. Its subpackages are the control plane:
//
//	files, direct, kube ─▶ object ─▶ compile ─▶ table
//	                                   │ uses admit, annotations and grammar
//	                                   └─▶ status
//
// The tests here run kube, compile and status together against a real API server.
package control
