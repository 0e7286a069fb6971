package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/lethe/lethe/internal/testserver"
)

// benchmark gives a line for each of its keys, which share one set-up.
type benchmark struct {
	keys   []string
	target float64
	about  string
	run    func(context.Context, *trial) error
	// isolated runs it in a child process, whose memory is then its own.
	isolated bool
}

// suite is what the benchmarks of one run share.
type suite struct {
	options
	keys      []string
	out       io.Writer
	cassandra *testserver.Cassandra
	profiles  []*profile.Profile
}

func (s *suite) wants(key string) bool { return slices.Contains(s.keys, key) }

func (s *suite) run(ctx context.Context, b benchmark) (err error) {
	t := &trial{suite: s, benchmark: b}
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			err = errors.Join(err, cleanup())
		}
		t.cleanups = nil
		debug.FreeOSMemory()
	}()
	if b.isolated && !isChild() {
		return t.runInChild(ctx)
	}
	return b.run(ctx, t)
}

func (s *suite) close() error {
	err := s.writeProfile()
	if s.cassandra != nil {
		err = errors.Join(err, s.cassandra.Close())
	}
	return err
}

// trial is one run of a benchmark.
type trial struct {
	*suite
	benchmark benchmark
	cleanups  []func() error
}

// onExit runs cleanup when the trial ends, before those that were added earlier.
func (t *trial) onExit(cleanup func() error) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "lethe-bench-")
	if err == nil {
		t.onExit(func() error { return os.RemoveAll(dir) })
	}
	return dir, err
}

// report prints the line of the benchmark's first key.
func (t *trial) report(ratio float64, figures ...string) error {
	return t.reportAs(t.benchmark.keys[0], ratio, figures...)
}

func (t *trial) reportAs(key string, ratio float64, figures ...string) error {
	if !t.wants(key) {
		return nil
	}
	if t.scale != 1 {
		figures = append(figures, fmt.Sprintf("scale %g", t.scale))
	} else if t.benchmark.target > 0 {
		figures = append(figures, fmt.Sprintf("target %g", t.benchmark.target))
	}
	_, err := fmt.Fprintf(t.out, "%s %.2f  %s\n", key, ratio, strings.Join(figures, " | "))
	return err
}
