package main

import (
	"context"
	"fmt"
	"hash/maphash"
	"time"
)

const (
	nodeCount = 4
	// contentionLimit is how many times one node's p99 that of four may be.
	contentionLimit = 5
)

type route func(writer int, conversation string) int

func byWriter(writer int, _ string) int { return writer % nodeCount }

// routeDuel is one store's nodes under two ways of spreading the same writers.
type routeDuel struct {
	log  *tieredLog
	load *appends
}

func (t *trial) openNodes(ctx context.Context, tr traffic) (d routeDuel, err error) {
	if d.log, err = single.open(ctx, t, tr, nodeCount); err == nil {
		d.load, err = newAppends(ctx, d.log, tr, usualWriters)
	}
	return d, err
}

func (d routeDuel) side(name string, r route) side {
	s := d.load.side(name)
	s.prepare = func(context.Context) error {
		d.log.route = r
		return nil
	}
	return s
}

func contendedNodes(ctx context.Context, t *trial) error {
	d, err := t.openNodes(ctx, uniform(1, usualBody))
	if err != nil {
		return err
	}
	four, one := d.side("4 nodes", byWriter), d.side("1 node", nil)
	var (
		acked [nodeCount]int
		total int
	)
	turn := four.turn
	four.turn = func(ctx context.Context, length time.Duration) (figures, error) {
		for _, w := range d.load.writers {
			w.acked = 0
		}
		f, err := turn(ctx, length)
		for i, w := range d.load.writers {
			acked[byWriter(i, "")] += w.acked
			total += w.acked
		}
		return f, err
	}
	a, b, err := t.duel(ctx, four, one)
	if err != nil {
		return err
	}
	shares, slowdown := "shares", a.p99.Seconds()/b.p99.Seconds()
	for _, count := range acked {
		shares += fmt.Sprintf(" %.1f%%", 100*float64(count)/float64(total))
	}
	return t.report(contentionLimit/slowdown, "4 nodes "+a.String(), "1 node "+b.String(), shares,
		fmt.Sprintf("p99 %.2f times one node's, limit %d", slowdown, contentionLimit))
}

func unroutedNodes(ctx context.Context, t *trial) error {
	d, err := t.openNodes(ctx, t.usualTraffic())
	if err != nil {
		return err
	}
	seed := maphash.MakeSeed()
	byConversation := func(_ int, conversation string) int { return int(maphash.String(seed, conversation) % nodeCount) }
	return t.compare(ctx, d.side("unrouted", byWriter), d.side("routed", byConversation))
}
