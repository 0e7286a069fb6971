package scylla

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe/backend"
)

const (
	attempts   = 3
	retryPause = 20 * time.Millisecond

	// pageRows keeps a page of the largest records within a response frame.
	pageRows = 128

	// A batch is one partition, which exempts it from the servers' batch limits.
	// It ends after batchBytes, or holds a single larger row.
	batchBytes     = 512 << 10
	statementBytes = 128 // what a statement takes besides its payload

	parallelRequests = 16 // for each call
)

// client runs statements on the host's session with Lethe's own settings.
type client struct {
	session *gocql.Session
	closed  atomic.Bool
}

func connect(session *gocql.Session, config Config) (*client, Config, error) {
	if session == nil {
		return nil, config, errors.New("lethe: the CQL session is nil")
	}
	config, err := config.complete()
	return &client{session: session}, config, err
}

type statement struct {
	cql  string
	args []any
}

func bind(cql string, args ...any) statement { return statement{cql, args} }

// query turns off gocql's retries, which would repeat a conditional write, and
// client timestamps. Speculation needs a policy on the query, and it has none.
func (c *client) query(ctx context.Context, s statement) *gocql.Query {
	return c.session.Query(s.cql, s.args...).WithContext(ctx).
		Consistency(gocql.Quorum).SerialConsistency(gocql.Serial).
		RetryPolicy(nil).Idempotent(false).DefaultTimestamp(false)
}

func (c *client) batch(ctx context.Context, statements []statement) *gocql.Batch {
	batch := c.session.NewBatch(gocql.UnloggedBatch).WithContext(ctx).
		SerialConsistency(gocql.Serial).RetryPolicy(nil).DefaultTimestamp(false)
	batch.SetConsistency(gocql.Quorum)
	batch.Entries = make([]gocql.BatchEntry, len(statements))
	for i, s := range statements {
		batch.Entries[i] = gocql.BatchEntry{Stmt: s.cql, Args: s.args}
	}
	return batch
}

// ready fails if no request should be sent.
func (c *client) ready(ctx context.Context) error {
	if c.closed.Load() {
		return backend.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	}
	return nil
}

// run sends a request until it succeeds or should not be sent again. Once an
// attempt may have written, only a later success removes the doubt.
func (c *client) run(ctx context.Context, kind requestKind, send func() error) error {
	var doubt error
	for attempt := 1; ; attempt++ {
		if err := c.ready(ctx); err != nil {
			return cmp.Or(doubt, err)
		}
		cause := send()
		if cause == nil {
			return nil
		}
		again, class := classify(kind, cause)
		err := fmt.Errorf("%w: %w", class, cause)
		if errors.Is(class, backend.ErrOutcomeUnknown) {
			doubt = err
		}
		if !again || attempt == attempts {
			return cmp.Or(doubt, err)
		}
		select {
		case <-time.After(retryPause*time.Duration(attempt) + rand.N(retryPause)):
		case <-ctx.Done():
		}
	}
}

// readPage calls next until it returns false, and returns the state from which
// the following page starts, or nothing after the last one.
func (c *client) readPage(ctx context.Context, s statement, size int, state []byte, next func(*gocql.Iter) bool) (following []byte, err error) {
	var decodeErr error
	err = c.run(ctx, readRequest, func() error {
		rows := c.query(ctx, s).PageSize(size).PageState(state).Iter()
		following = rows.PageState()
		if rows.NumRows() == 0 {
			return rows.Close()
		}
		for more := true; more; {
			more = next(rows)
		}
		decodeErr = rows.Close()
		return nil
	})
	if decodeErr != nil {
		return nil, fmt.Errorf("%w: %w", backend.ErrCorrupt, decodeErr)
	}
	return following, err
}

func (c *client) readAll(ctx context.Context, s statement, next func(*gocql.Iter) bool) (err error) {
	var state []byte
	for {
		if state, err = c.readPage(ctx, s, pageRows, state, next); err != nil || len(state) == 0 {
			return err
		}
	}
}

// write sends statements that are for one partition and safe to repeat.
func (c *client) write(ctx context.Context, statements []statement) error {
	return c.run(ctx, plainWrite, func() error {
		if len(statements) == 1 {
			return c.query(ctx, statements[0]).Exec()
		}
		return c.session.ExecuteBatch(c.batch(ctx, statements))
	})
}

// writeAll sends batches, and stops starting them after a failure.
func (c *client) writeAll(ctx context.Context, batches [][]statement) error {
	if err := c.ready(ctx); err != nil {
		return err
	}
	var written atomic.Bool
	err := forEach(batches, func(batch []statement) error {
		err := c.write(ctx, batch)
		if err == nil || errors.Is(err, backend.ErrOutcomeUnknown) {
			written.Store(true)
		}
		return err
	})
	if err != nil && written.Load() {
		return partlyWritten(ctx, err)
	}
	return err
}

// forEach does a bounded number of jobs at once, and none after one has failed.
func forEach[Job any](jobs []Job, do func(Job) error) error {
	if len(jobs) == 1 {
		return do(jobs[0])
	}
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(parallelRequests)
	for _, job := range jobs {
		if failed.Err() != nil {
			break
		}
		group.Go(func() error { return do(job) })
	}
	return group.Wait()
}

// batcher groups statements into bounded batches of one partition each.
type batcher[Partition comparable] struct {
	batches [][]statement
	open    map[Partition]*openBatch
}

type openBatch struct{ index, bytes int }

func (b *batcher[Partition]) add(partition Partition, payloadBytes int, s statement) {
	size := payloadBytes + statementBytes
	batch := b.open[partition]
	if batch == nil || batch.bytes+size > batchBytes {
		if b.open == nil {
			b.open = map[Partition]*openBatch{}
		}
		batch = &openBatch{index: len(b.batches)}
		b.open[partition] = batch
		b.batches = append(b.batches, nil)
	}
	batch.bytes += size
	b.batches[batch.index] = append(b.batches[batch.index], s)
}
