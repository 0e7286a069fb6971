package scylla

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/gocql/gocql"

	"github.com/lethe/lethe/backend"
)

const serialRead = gocql.Consistency(gocql.Serial)

// Swap is one lightweight transaction. It commits at QUORUM, so plain reads see it.
func (t *table) Swap(ctx context.Context, partition string, changes ...backend.Change) error {
	statements, err := t.swapStatements(partition, changes)
	if err != nil {
		return err
	}
	if err := t.client.ready(ctx); err != nil || len(changes) == 0 {
		return err
	}
	turn := t.turns.of(partition)
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return t.client.ready(ctx)
	}

	var applied bool
	err = t.client.run(ctx, conditionalWrite, func() (err error) {
		applied, err = t.client.compareAndSet(ctx, statements)
		return err
	})
	if errors.Is(err, backend.ErrOutcomeUnknown) {
		t.settle(ctx, partition, changes[0].Name)
	}
	if err == nil && !applied {
		return backend.ErrConflict
	}
	return err
}

func (t *table) swapStatements(partition string, changes []backend.Change) ([]statement, error) {
	statements := make([]statement, len(changes))
	seen := make(map[string]bool, len(changes))
	size := 0
	for i, change := range changes {
		if err := checkRow(backend.Key{Partition: partition, Name: change.Name}, change.Old, change.New); err != nil {
			return nil, err
		}
		if seen[change.Name] {
			return nil, errors.New("lethe: a row appears twice in one swap")
		}
		seen[change.Name] = true
		size += len(change.Old) + len(change.New)
		if ttl, value := t.cell(change.New); change.Old == nil {
			statements[i] = bind(t.swapAbsent, ttl, value, partition, change.Name)
		} else {
			statements[i] = bind(t.swapPresent, ttl, value, partition, change.Name, change.Old)
		}
	}
	if len(changes) > backend.MaxSwapRows || size > backend.MaxSwapBytes {
		return nil, fmt.Errorf("lethe: a swap takes at most %d rows and %d bytes", backend.MaxSwapRows, backend.MaxSwapBytes)
	}
	return statements, nil
}

// compareAndSet reads the answer into a map because its columns differ between
// the two servers.
func (c *client) compareAndSet(ctx context.Context, statements []statement) (applied bool, err error) {
	if len(statements) == 1 {
		return c.query(ctx, statements[0]).MapScanCAS(map[string]any{})
	}
	applied, rows, err := c.session.MapExecuteBatchCAS(c.batch(ctx, statements), map[string]any{})
	if err != nil {
		return false, err
	}
	return applied, rows.Close()
}

// settle tries to finish or void a half-accepted swap with a serial read.
// Otherwise it stays hidden until the partition's next swap, however late that is.
func (t *table) settle(ctx context.Context, partition, name string) {
	_ = t.client.query(ctx, bind(t.get, partition, []string{name})).Consistency(serialRead).Exec()
}

// turns lets one swap at a time run on a partition. The server would order them
// anyway, but by having them pre-empt each other, sleep, and at worst time out.
type turns struct {
	seed  maphash.Seed
	slots [1024]chan struct{}
}

func newTurns() *turns {
	t := &turns{seed: maphash.MakeSeed()}
	for i := range t.slots {
		t.slots[i] = make(chan struct{}, 1)
	}
	return t
}

func (t *turns) of(partition string) chan struct{} {
	return t.slots[maphash.String(t.seed, partition)%uint64(len(t.slots))]
}
