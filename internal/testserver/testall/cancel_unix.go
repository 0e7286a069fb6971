//go:build unix

package main

import (
	"os/exec"
	"syscall"
)

// cancelWithChildren makes cancellation reach the test binaries, to which go test passes no signal.
func cancelWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
}
