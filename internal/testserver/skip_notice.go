package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// announcedTests holds the top-level tests already named, so that subtests add no lines.
var announcedTests sync.Map

// announceSkip names a skipped test even without -v. "go test ./..." discards all that a passing
// package prints, so the notice goes around it. It is best effort.
func announceSkip(testName string) {
	test, _, isSubtest := strings.Cut(testName, "/")
	if _, announced := announcedTests.LoadOrStore(test, true); announced || testing.Verbose() {
		return
	}
	out, err := os.OpenFile(noticePath(), os.O_WRONLY|syscall.O_NONBLOCK, 0) // A pipe may have no reader.
	if err != nil {
		return
	}
	if isSubtest {
		test = "subtests of " + test
	}
	pkg := strings.TrimSuffix(filepath.Base(os.Args[0]), ".test")
	_, _ = fmt.Fprintf(out, "skip\t%s: %s (real servers: run scripts/test-all)\n", pkg, test)
	_ = out.Close()
}

// noticePath is the go command's standard error where that is a pipe on Linux, as in CI, and
// otherwise the terminal. A log file is left alone, because go would write over the notice.
func noticePath() string {
	parent := fmt.Sprintf("/proc/%d/", os.Getppid())
	if name, err := os.ReadFile(parent + "comm"); err == nil && string(name) == "go\n" {
		if stderr, err := os.Stat(parent + "fd/2"); err == nil && stderr.Mode()&os.ModeNamedPipe != 0 {
			return parent + "fd/2"
		}
	}
	return "/dev/tty"
}
