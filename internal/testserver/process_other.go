//go:build !linux

package testserver

import "syscall"

// dieWithParent has no portable form: here, only Close stops a server.
func dieWithParent() *syscall.SysProcAttr { return nil }
