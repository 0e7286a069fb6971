// Command bench measures Lethe against peers that do the same job.
//
//	go run . [flags] [KEY...]
//
// With no key it runs them all. -h says what each key measures, and how.
//
// Both sides use their public API in one process, and acknowledge a write only
// after a flush. Lethe has its default settings and its background work on,
// unless a key says otherwise. After a warm-up the sides take turns, and each
// turn waits for the background work of the one before. Every figure is a median
// over the rounds. A wrong or missing result fails the key.
//
// A line is KEY RATIO and then the figures. A ratio above 1 means that Lethe is
// faster or smaller than the peer, or within the key's limit. Compare only
// figures from one run on an idle machine.
//
// The benchmark needs Linux and a C compiler. Keys that use Redis and Cassandra
// start their own, from the directory that scripts/install-servers prints, given
// in LETHE_TEST_SERVERS. Stores go under TMPDIR, which must be on a real disk.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	round      time.Duration
	rounds     int
	scale      float64
	file       string
	cql        string
	cpuProfile string
}

// scaled applies -scale to a size.
func (o options) scaled(size int) int { return max(1, int(float64(size)*o.scale)) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) (failures error) {
	o, keys, err := parse(args)
	if err != nil {
		return err
	}
	shared := &suite{options: o, keys: keys, out: out}
	defer func() { failures = errors.Join(failures, shared.close()) }()
	for _, b := range benchmarks {
		if !slices.ContainsFunc(b.keys, shared.wants) || ctx.Err() != nil {
			continue
		}
		if err := shared.run(ctx, b); err != nil {
			fmt.Fprintln(os.Stderr, b.keys[0], "failed")
			failures = errors.Join(failures, fmt.Errorf("%s: %w", b.keys[0], err))
		}
	}
	return errors.Join(failures, ctx.Err())
}

func parse(args []string) (o options, keys []string, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.DurationVar(&o.round, "round", time.Second, "length of one side's turn")
	flags.IntVar(&o.rounds, "rounds", 5, "turns for each side; keys without a target take at most 3")
	flags.Float64Var(&o.scale, "scale", 1, "factor on all sizes; below 1 the figures are only a smoke test")
	flags.StringVar(&o.file, "file", "", "JSON Lines `file` for the key "+fileKey)
	flags.StringVar(&o.cql, "cql", "", "`host:port` of a running CQL node to use instead of starting one")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile of Lethe's timed work to `file`")
	flags.Usage = func() { usage(flags) }
	if err := flags.Parse(args); err != nil {
		return o, nil, err
	}
	if o.round <= 0 || o.rounds <= 0 || o.scale <= 0 {
		return o, nil, errors.New("-round, -rounds and -scale must be positive")
	}
	var known []string
	for _, b := range benchmarks {
		known = append(known, b.keys...)
	}
	for _, key := range flags.Args() {
		if !slices.Contains(known, key) {
			return o, nil, fmt.Errorf("unknown key %q; flags go first, and -h lists the keys", key)
		}
		if key == fileKey && o.file == "" {
			return o, nil, fmt.Errorf("%s needs -file", fileKey)
		}
	}
	if flags.NArg() > 0 {
		return o, flags.Args(), nil
	}
	return o, slices.DeleteFunc(known, func(key string) bool { return key == fileKey && o.file == "" }), nil
}

func usage(flags *flag.FlagSet) {
	var text strings.Builder
	text.WriteString("Usage: go run . [flags] [KEY...]\n\n" + overview + "\n")
	for _, b := range benchmarks {
		text.WriteString("\n" + strings.Join(b.keys, ", "))
		if b.target > 0 {
			fmt.Fprintf(&text, " (target %g)", b.target)
		}
		text.WriteString("\n    " + strings.ReplaceAll(b.about, "\n", "\n    ") + "\n")
	}
	_, _ = fmt.Fprintf(flags.Output(), "%s\nFlags:\n", &text)
	flags.PrintDefaults()
}
