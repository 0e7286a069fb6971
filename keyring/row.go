package keyring

import (
	"context"
	"fmt"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/internal/wire"
)

// rowShards is how many partitions a tenant's wrapped rows are spread over.
const rowShards = 64

// The first byte of a row's name says what it is.
const (
	rowIdentity = "i" // by token: a subject's handle, id, attributes and keys
	rowName     = "h" // by handle: a subject's id
	rowEscrow   = "e" // by handle and serial: a held conversation's share of a bucket
	rowGuard    = "v" // the oldest master key that the partition still takes
)

// row is anything that is wrapped under a tenant's master key:
//
//	format | generation | seq | master version | nonce, ciphertext, tag
//
// The numbers are varints. A tombstone has master version 0 and ends there.
type row struct {
	key    backend.Key
	stored []byte // nil if the row is absent
	guard  []byte // the partition's guard, as it was read

	generation uint64
	seq        uint64 // where the conversation's previous generation stopped
	version    uint64
	plain      []byte // nil for a tombstone
}

func (r *row) tombstone() bool { return r.stored != nil && r.version == 0 }

func shardPartition(tenant Handle, shard int) string {
	return "keys/" + string(tenant[:]) + string([]byte{byte(shard)})
}

func rowKey(tenant Handle, kind string, id [16]byte) backend.Key {
	return backend.Key{Partition: shardPartition(tenant, int(id[0])%rowShards), Name: kind + string(id[:])}
}

func (r *row) aad() []byte {
	aad := wire.AppendBytes(wire.AppendBytes([]byte("lethe row"), r.key.Partition), r.key.Name)
	return wire.AppendUints(aad, r.generation, r.seq)
}

func parseRow(stored backend.Row) (r row, sealed []byte, err error) {
	r = row{key: stored.Key, stored: stored.Value}
	if stored.Value == nil {
		return r, nil, nil
	}
	fields := wire.Open(stored.Value)
	r.generation, r.seq, r.version = fields.Uint(), fields.Uint(), fields.Uint()
	if (r.version == 0) != (len(fields.Rest()) == 0) {
		fields.Fail()
	}
	if err := fields.Err(); err != nil {
		return r, nil, fmt.Errorf("a wrapped key: %w", err)
	}
	return r, fields.Rest(), nil
}

// unwrap opens a row. It fails with backend.ErrConflict, having dropped t from
// the cache, if a rotation came between the reading of t and of the row.
func (k *Keyring) unwrap(ctx context.Context, t *tenant, stored backend.Row) (row, error) {
	r, sealed, err := parseRow(stored)
	if err != nil || r.version == 0 {
		return r, err
	}
	for _, m := range t.masters {
		if m.Version == r.version {
			if r.plain, err = m.aead.Open(nil, nil, sealed, r.aad()); err != nil {
				return r, fmt.Errorf("%w: a wrapped key of tenant %q", ErrTampered, t.name)
			}
			return r, nil
		}
	}
	return r, k.rotatedSince(ctx, t, r.version)
}

func (k *Keyring) rotatedSince(ctx context.Context, t *tenant, version uint64) error {
	current, err := k.reload(ctx, t)
	if err != nil {
		return err
	}
	if current.newest().Version != t.newest().Version {
		return backend.ErrConflict
	}
	return fmt.Errorf("%w: master key %d of tenant %q", ErrUnknownKey, version, t.name)
}

// wrap is the change that stores r under t's newest master key.
func (t *tenant) wrap(r *row) backend.Change {
	value := wire.AppendUints([]byte{wire.Format}, r.generation, r.seq)
	if r.plain == nil {
		value = append(value, 0)
	} else {
		value = t.newest().aead.Seal(wire.AppendUints(value, t.newest().Version), nil, r.plain, r.aad())
	}
	return backend.Change{Name: r.key.Name, Old: r.stored, New: value}
}

// readRow reads a row, with the guard that writeRow needs.
func (k *Keyring) readRow(ctx context.Context, t *tenant, key backend.Key) (row, error) {
	values, err := k.rows.Get(ctx, key, backend.Key{Partition: key.Partition, Name: rowGuard})
	if err != nil {
		return row{}, err
	}
	guard := wire.NewReader(values[1])
	if oldest := guard.Uint(); oldest > t.newest().Version {
		return row{}, k.rotatedSince(ctx, t, oldest)
	}
	r, err := k.unwrap(ctx, t, backend.Row{Key: key, Value: values[0]})
	r.guard = values[1]
	return r, err
}

// writeRow replaces a row that readRow returned. A rotation raises the guard
// before it scans a partition, so no writer, however slow, can add a row under
// a master key that is about to be retired.
func (k *Keyring) writeRow(ctx context.Context, t *tenant, r *row) error {
	return k.rows.Swap(ctx, r.key.Partition, t.wrap(r), backend.Change{Name: rowGuard, Old: r.guard, New: r.guard})
}

// withTenant runs try with a tenant's keys, again if it loses a race.
func (k *Keyring) withTenant(ctx context.Context, name string, create bool, try func(*tenant) error) error {
	if err := k.node.Check(ctx); err != nil {
		return err
	}
	return table.Retry(ctx, func() error {
		t, err := k.tenant(ctx, name, create)
		if err != nil {
			return err
		}
		return try(t)
	})
}
