package main

import (
	"context"
	"fmt"
	"runtime"
	"syscall"
	"time"

	"github.com/lethe/lethe/node"
)

// side is one party to a comparison. Only name and turn are required.
type side struct {
	name string
	// prepare runs untimed before each turn.
	prepare func(context.Context) error
	turn    func(ctx context.Context, length time.Duration) (figures, error)
	// settle waits for the background work that a turn has left.
	settle func(context.Context) error
	// check runs once, after the last turn.
	check func(context.Context) error
	// long says that a turn is a fixed amount of work, and takes seconds.
	long bool
}

// fewRounds is the most rounds of a key that has no target, or long turns.
const fewRounds = 3

// compare runs a duel and reports the ratio of the rates.
func (t *trial) compare(ctx context.Context, ours, theirs side) error {
	a, b, err := t.duel(ctx, ours, theirs)
	if err != nil {
		return err
	}
	return t.report(a.rate/b.rate, ours.name+" "+a.String(), theirs.name+" "+b.String())
}

// duel gives the sides turns, after one each to warm up, and returns their medians.
func (t *trial) duel(ctx context.Context, ours, theirs side) (a, b figures, err error) {
	rounds := t.rounds
	if t.benchmark.target == 0 || ours.long {
		rounds = min(rounds, fewRounds)
	}
	sides := [2]side{ours, theirs}
	var turns [2][]figures
	for round := range rounds + 1 {
		for i, s := range sides {
			length := t.round
			if round == 0 {
				length /= 2
			}
			f, err := t.takeTurn(ctx, s, length, i == 0 && round > 0)
			if err != nil {
				return a, b, fmt.Errorf("%s: %w", s.name, err)
			}
			turns[i] = append(turns[i], f)
		}
	}
	for _, s := range sides {
		if err := optional(ctx, s.check); err != nil {
			return a, b, fmt.Errorf("checking %s: %w", s.name, err)
		}
	}
	return medians(turns[0][1:]), medians(turns[1][1:]), nil
}

func (t *trial) takeTurn(ctx context.Context, s side, length time.Duration, profile bool) (f figures, err error) {
	if err := optional(ctx, s.prepare); err != nil {
		return f, err
	}
	runtime.GC()
	turn := func() (err error) {
		f, err = s.turn(ctx, length)
		return err
	}
	if profile {
		err = t.profiled(turn)
	} else {
		err = turn()
	}
	if err != nil {
		return f, err
	}
	f.catchUp, err = timed(func() error {
		if err := optional(ctx, s.settle); err != nil {
			return err
		}
		return awaitQuiet(ctx)
	})
	return f, err
}

func optional(ctx context.Context, step func(context.Context) error) error {
	if step == nil {
		return nil
	}
	return step(ctx)
}

func medians(turns []figures) figures {
	return figures{
		rate:    median(turns, func(f figures) float64 { return f.rate }),
		p50:     median(turns, func(f figures) time.Duration { return f.p50 }),
		p99:     median(turns, func(f figures) time.Duration { return f.p99 }),
		allocs:  median(turns, func(f figures) float64 { return f.allocs }),
		catchUp: median(turns, func(f figures) time.Duration { return f.catchUp }),
	}
}

const (
	quietSpell = 40 * time.Millisecond
	quietLimit = 10 * time.Second
)

// awaitQuiet waits until this process is nearly idle, so that one side's
// compactions do not slow the other's turn.
func awaitQuiet(ctx context.Context) error {
	var last time.Duration
	for start := time.Now(); time.Since(start) < quietLimit; {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			return err
		}
		used := time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		if last > 0 && used-last < quietSpell/5 {
			break
		}
		last = used
		if err := node.Sleep(ctx, quietSpell); err != nil {
			return err
		}
	}
	return nil
}
