package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func goTest(ctx context.Context, args, env []string) error {
	options := scanArgs(args)
	// The test cache cannot see a server's state, hence -count=1. The caller's flags come last and win.
	command := []string{"test", "-json", "-count=1", "-timeout=20m"}
	if !options.namesPackage {
		command = append(command, "./...")
	}
	cmd := exec.CommandContext(ctx, "go", slices.Concat(command, args)...)
	cmd.Env, cmd.Stderr = env, os.Stderr
	cancelWithChildren(cmd)
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	skipped, err := report(os.Stdout, events, options)
	if waitErr := cmd.Wait(); waitErr != nil {
		err = errors.Join(err, fmt.Errorf("go test: %w", waitErr))
	}
	if len(skipped) > 0 {
		err = errors.Join(err, fmt.Errorf("a skipped test counts as failed:\n\t%s", strings.Join(skipped, "\n\t")))
	}
	return err
}
