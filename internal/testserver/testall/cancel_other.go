//go:build !unix

package main

import "os/exec"

// cancelWithChildren needs process groups: without them, cancellation kills go test alone.
func cancelWithChildren(*exec.Cmd) {}
