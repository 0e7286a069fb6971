package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/lethe/lethe/archive"
)

// chatLog is a store of messages, ready for the traffic that it was opened for.
type chatLog interface {
	// append returns after a flush. It returns seq 0 for a repeated client id.
	append(ctx context.Context, writer int, draft *archive.Draft) (seq uint64, err error)
	body(ctx context.Context, conversation string, seq uint64) ([]byte, error)
	count(ctx context.Context) (int, error)
}

type logOpener func(context.Context, *trial, traffic) (chatLog, error)

// writer is one closed loop of appends.
type writer struct {
	rng     *rand.Rand
	acked   int
	last    archive.Draft
	lastSeq uint64
}

// appends sends traffic to a log, and remembers enough to check it afterwards.
type appends struct {
	log     chatLog
	traffic traffic
	writers []*writer
	sent    atomic.Int64
	// initial is how many messages came from elsewhere.
	initial int
}

func newAppends(ctx context.Context, log chatLog, tr traffic, writers int) (a *appends, err error) {
	a = &appends{log: log, traffic: tr}
	for i := range writers {
		a.writers = append(a.writers, &writer{rng: seeded(i)})
	}
	a.initial, err = log.count(ctx)
	return a, err
}

func (a *appends) side(name string) side {
	s := side{name: name, check: a.check, turn: func(ctx context.Context, length time.Duration) (figures, error) {
		return a.until(ctx, after(length))
	}}
	if log, ok := a.log.(interface{ settle(context.Context) error }); ok {
		s.settle = log.settle
	}
	return s
}

func (a *appends) until(ctx context.Context, done func(time.Duration) bool) (figures, error) {
	return drive(ctx, len(a.writers), done, func(i int) (err error) {
		w := a.writers[i]
		w.last = a.traffic.next(w.rng, int(a.sent.Add(1)))
		if w.lastSeq, err = a.log.append(ctx, i, &w.last); err == nil && w.lastSeq == 0 {
			err = fmt.Errorf("new client id %s was taken for a repeat", w.last.ClientID)
		}
		w.acked++
		return err
	})
}

// check reads back and repeats each writer's last message, then counts them all.
func (a *appends) check(ctx context.Context) error {
	for i, w := range a.writers {
		body, err := a.log.body(ctx, w.last.Conversation, w.lastSeq)
		if err != nil {
			return err
		}
		if !bytes.Equal(body, w.last.Body) {
			return fmt.Errorf("seq %d came back with another body", w.lastSeq)
		}
		seq, err := a.log.append(ctx, i, &w.last)
		if err != nil {
			return err
		}
		if seq != 0 {
			return fmt.Errorf("seq %d was stored again as %d", w.lastSeq, seq)
		}
	}
	stored, err := a.log.count(ctx)
	if err != nil {
		return err
	}
	return expect("stored messages", stored, a.initial+int(a.sent.Load()))
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// appendDuel compares two logs under the same traffic.
type appendDuel struct {
	writers      int
	ours, theirs logOpener
	peer         string
	// traffic is nil for the usual one.
	traffic func(*trial) (traffic, error)
}

func (d appendDuel) run(ctx context.Context, t *trial) (err error) {
	tr := t.usualTraffic()
	if d.traffic != nil {
		if tr, err = d.traffic(t); err != nil {
			return err
		}
	}
	var loads [2]*appends
	for i, open := range []logOpener{d.ours, d.theirs} {
		log, err := open(ctx, t, tr)
		if err != nil {
			return err
		}
		if loads[i], err = newAppends(ctx, log, tr, d.writers); err != nil {
			return err
		}
	}
	return t.compare(ctx, loads[0].side("lethe"), loads[1].side(d.peer))
}
