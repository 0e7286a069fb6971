package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const childVariable = "LETHE_BENCH_CHILD"

func isChild() bool { return os.Getenv(childVariable) != "" }

// runInChild runs this program again, for the trial's keys alone.
func (t *trial) runInChild(ctx context.Context) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := t.tempDir()
	if err != nil {
		return err
	}
	args, profile := []string{"-scale", fmt.Sprint(t.scale)}, filepath.Join(dir, "profile")
	if t.cpuProfile != "" {
		args = append(args, "-cpuprofile", profile)
	}
	for _, key := range t.benchmark.keys {
		if t.wants(key) {
			args = append(args, key)
		}
	}
	child := exec.CommandContext(ctx, program, args...)
	child.Env = append(os.Environ(), childVariable+"=1", "TMPDIR="+dir)
	child.Stdout, child.Stderr = t.out, os.Stderr
	if err := child.Run(); err != nil || t.cpuProfile == "" {
		return err
	}
	data, err := os.ReadFile(profile)
	if err != nil {
		return err
	}
	return t.addProfile(data)
}

type mebibytes float64

func (m mebibytes) String() string { return fmt.Sprintf("%.0f MiB", float64(m)) }

// peakMemory returns the most that has been resident since [resetPeakMemory].
func peakMemory() (mebibytes, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, rest, found := strings.Cut(string(status), "VmHWM:")
	if !found {
		return 0, errors.New("the kernel does not report peak memory")
	}
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	return mebibytes(kibibytes) / 1024, err
}

// resetPeakMemory lowers the peak to what is resident now; see proc_pid_clear_refs(5).
func resetPeakMemory() error { return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) }
