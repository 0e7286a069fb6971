package lethe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lethe/lethe/node"
)

// job is one kind of background work. Each has a goroutine of its own on every
// node, so that a long or failing one delays no other.
type job struct {
	name  string
	every time.Duration
	// run does what is due. With wait, it also outlasts other nodes' claims.
	run func(ctx context.Context, wait bool) error
	// followsRules runs the job early when a hold is placed or released.
	followsRules bool
	// late keeps the job from running at start-up, and periodic from Maintain too.
	late, periodic bool
}

// jobs lists the work in an order in which one pass finishes it all.
func (p parts) jobs(config Config) []job {
	always := func(run func(context.Context) error) func(context.Context, bool) error {
		return func(ctx context.Context, _ bool) error { return run(ctx) }
	}
	shared := func(j job, run func(context.Context) error) job {
		j.run = always(func(ctx context.Context) error { return p.node.Exclusive(ctx, j.name, run) })
		return j
	}
	jobs := []job{
		{name: "refreshing keys", every: p.keys.RefreshInterval(), run: always(p.keys.Refresh), late: true},
		{name: "refreshing rules", every: time.Minute, run: always(p.rules.Refresh), late: true},
		{name: "archiving", every: p.node.Lease() / 4, run: p.messages.Archive},
		shared(job{name: "tending holds", every: 15 * time.Second, followsRules: true}, func(ctx context.Context) error {
			return p.rules.Tend(ctx, p.messages)
		}),
		{name: "resuming erasures", every: 15 * time.Second, run: always(p.erasure.Resume), followsRules: true},
		{name: "sweeping", every: 5 * time.Second, run: p.messages.Sweep},
		shared(job{name: "destroying time buckets", every: time.Minute}, p.messages.DestroyBuckets),
		shared(job{name: "rotating master keys", every: 5 * time.Minute}, p.erasure.RotateDue),
		shared(job{name: "publishing the audit log", every: time.Minute, late: true}, p.audit.Publish),
		shared(job{name: "patrolling", every: 24 * time.Hour, late: true, periodic: true}, p.patrol),
	}
	if config.EnableErasure {
		jobs = append(jobs, shared(job{name: "pruning records", every: 6 * time.Hour, late: true}, p.prune))
	}
	return jobs
}

func (p parts) patrol(ctx context.Context) error {
	report, err := p.messages.Compliance.Patrol(ctx)
	if !report.Clean() {
		p.node.Logger.ErrorContext(ctx, "lethe: the patrol found something", "overdue", report.Overdue,
			"damaged", report.Damaged, "key_destroy_lag", report.KeyDestroyLag, "late_rescues", report.LateRescues)
	}
	return err
}

func (p parts) prune(ctx context.Context) error {
	now, err := p.node.TrustedNow()
	if err != nil {
		return err
	}
	if keep := p.audit.CaseRetention(); keep != 0 {
		cutoff := now.UTC().Add(-keep)
		err = errors.Join(p.rules.Prune(ctx, cutoff), p.erasure.Prune(ctx, cutoff), p.messages.PruneRuns(ctx, cutoff))
	}
	_, failed := p.audit.Prune(ctx, p.rules.HoldsAny)
	return errors.Join(err, failed)
}

// Maintain runs all background work that is due, to its end. A job that fails
// does not stop the others, and the error names each.
func (s *Store) Maintain(ctx context.Context) error {
	var failures error
	for _, j := range s.jobs {
		if s.node.Closed() {
			return ErrClosed
		}
		if j.periodic {
			continue
		}
		if err := j.run(ctx, true); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", j.name, err))
		}
	}
	return failures
}

// complaintPause keeps an outage from filling the log.
const complaintPause = time.Minute

func (s *Store) startWorkers() {
	for _, j := range s.jobs {
		wake := make(chan struct{}, 1)
		if j.followsRules {
			s.node.Listen(func(notice node.Notice) {
				if notice.Topic == node.TopicRules {
					select {
					case wake <- struct{}{}:
					default:
					}
				}
			})
		}
		s.node.Go(func(ctx context.Context) { s.work(ctx, j, wake) })
	}
}

func (s *Store) work(ctx context.Context, j job, wake <-chan struct{}) {
	var complained time.Time
	for run := !j.late; ; run = true {
		if run {
			if err := j.run(ctx, false); err != nil && ctx.Err() == nil && !s.node.Closed() {
				if time.Since(complained) > complaintPause {
					complained = time.Now()
					s.node.Logger.ErrorContext(ctx, "lethe: background work failed, and will be tried again", "job", j.name, "error", err)
				}
				// A failing job may itself post the notices that wake it.
				_ = node.Sleep(ctx, min(j.every, time.Second))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(j.every):
		}
	}
}
