package node

import (
	"context"
	"time"
)

// jobLeases is how many leases a dead node keeps a job from the others.
const jobLeases = 10

// JobLease is how long a claim on a piece of work lasts.
func (n *Node) JobLease() time.Duration { return jobLeases * n.lease }

type jobLock struct {
	turn  chan struct{}
	users int
}

// Exclusive waits until no other goroutine or node runs the named job, then
// runs it. This saves work and proves nothing: a lock can be lost, so the job
// must be safe beside a copy of itself.
func (n *Node) Exclusive(ctx context.Context, name string, job func(context.Context) error) error {
	lock := n.useLock(name, 1)
	defer n.useLock(name, -1)
	select {
	case lock.turn <- struct{}{}:
		defer func() { <-lock.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := n.Check(ctx); err != nil {
		return err
	}
	board := n.Backend.Board
	if board == nil {
		return job(ctx)
	}
	for {
		mine, err := board.Lock(ctx, name, n.ID, n.JobLease())
		if err != nil {
			return err
		}
		if mine {
			break
		}
		if err := Sleep(ctx, n.lease/4); err != nil {
			return err
		}
	}
	running, finish := context.WithCancel(ctx)
	released := make(chan struct{})
	go func() {
		defer close(released)
		for Sleep(running, n.JobLease()/4) == nil {
			_, _ = board.Lock(running, name, n.ID, n.JobLease())
		}
		releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), n.lease)
		defer cancel()
		_, _ = board.Lock(releasing, name, n.ID, 0)
	}()
	defer func() { finish(); <-released }()
	return job(ctx)
}

// useLock counts the users of a job's lock, which exists while it has any.
func (n *Node) useLock(name string, delta int) *jobLock {
	n.jobsMu.Lock()
	defer n.jobsMu.Unlock()
	lock := n.jobs[name]
	if lock == nil {
		lock = &jobLock{turn: make(chan struct{}, 1)}
		n.jobs[name] = lock
	}
	if lock.users += delta; lock.users == 0 {
		delete(n.jobs, name)
	}
	return lock
}
