package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// figures describe one turn, or the medians of several.
type figures struct {
	rate     float64 // operations a second
	p50, p99 time.Duration
	slowest  time.Duration
	allocs   float64 // for each operation, in the whole process
	// catchUp is how long background work went on after the turn.
	catchUp time.Duration
}

func (f figures) String() string {
	text := fmt.Sprintf("%.0f/s", f.rate)
	if f.p99 > 0 {
		text += fmt.Sprintf(" p50 %v p99 %v", brief(f.p50), brief(f.p99))
	}
	if f.catchUp > 2*quietSpell {
		text += fmt.Sprintf(" catch-up %v", brief(f.catchUp))
	}
	return text
}

// brief rounds to three digits.
func brief(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

func median[T any, V cmp.Ordered](items []T, value func(T) V) V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// drive has each worker repeat op, one call after another, until done says so.
func drive(ctx context.Context, workers int, done func(elapsed time.Duration) bool, op func(worker int) error) (figures, error) {
	latencies := make([][]time.Duration, workers)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for worker := range workers {
		group.Go(func() error {
			var own []time.Duration
			for began := time.Since(start); ctx.Err() == nil; {
				if err := op(worker); err != nil {
					return err
				}
				ended := time.Since(start)
				if own, began = append(own, ended-began), ended; done(ended) {
					latencies[worker] = own
					return nil
				}
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return figures{}, err
	}
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	all := slices.Concat(latencies...)
	slices.Sort(all)
	count := float64(len(all))
	return figures{
		rate: count / elapsed.Seconds(), p50: all[len(all)/2], p99: all[len(all)*99/100], slowest: all[len(all)-1],
		allocs: float64(after.Mallocs-before.Mallocs) / count,
	}, nil
}

func after(length time.Duration) func(time.Duration) bool {
	return func(elapsed time.Duration) bool { return elapsed >= length }
}

func timed(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}
