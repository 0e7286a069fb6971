// Package testserver runs real servers as child processes on loopback, for tests and benchmarks.
//
// Each server has two constructors. StartX returns an error and leaves Close to the caller. NewX
// takes a [testing.TB], closes the server with the test, and skips the test unless
// scripts/test-all has enabled servers. Both return once the server answers.
//
// Methods that stop or start a server may run while clients use it, but not at the same time as
// each other.
package testserver
