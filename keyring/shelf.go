package keyring

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/internal/wire"
)

// shelfSize is about ten days of buckets.
const shelfSize = 512

// shelf is ended buckets that a hold on the whole tenant keeps. They are moved to
// a row of their own, or years of them would outgrow the tenant's. That row is
// sealed under Key, so dropping the shelf from the secrets destroys them all.
type shelf struct {
	Name                    Handle
	Key                     []byte
	FirstSerial, LastSerial uint64
	FirstEnd, LastEnd       backend.Time
}

func shelfPartition(tenant Handle) string { return "shelves/" + string(tenant[:]) }

func (s *shelf) row(tenant Handle, value []byte) backend.Row {
	return backend.Row{Key: backend.Key{Partition: shelfPartition(tenant), Name: string(s.Name[:])}, Value: value}
}

// shelve moves a shelf's worth of ended buckets out of t's row, if it has that many.
func (k *Keyring) shelve(ctx context.Context, t *tenant) error {
	if len(t.secrets.Buckets) < shelfSize {
		return nil
	}
	now := k.node.Now()
	ended := slices.DeleteFunc(slices.Clone(t.secrets.Buckets), func(b bucket) bool { return b.End > now })
	if len(ended) < shelfSize {
		return nil
	}
	ended = ended[:shelfSize]
	s := shelf{Name: random.ID(), Key: random.Bytes(keySize), FirstSerial: ended[0].Serial, FirstEnd: now}
	for _, b := range ended {
		s.LastSerial, s.FirstEnd, s.LastEnd = b.Serial, min(s.FirstEnd, b.End), max(s.LastEnd, b.End)
	}
	aead, err := newAEAD(s.Key)
	if err != nil {
		return err
	}
	plain, err := json.Marshal(ended)
	if err != nil {
		return err
	}
	defer clear(plain)
	if err := k.rows.Put(ctx, s.row(t.row.Handle, aead.Seal([]byte{wire.Format}, nil, plain, nil))); err != nil {
		return err
	}
	// If another node has destroyed or shelved any of them, the new row stays keyless.
	return k.updateSecrets(ctx, t, func(_ *tenantRow, stored *tenantSecrets) bool {
		before := len(stored.Buckets)
		stored.Buckets = slices.DeleteFunc(stored.Buckets, func(b bucket) bool { return bucketIn(ended, b.Serial) != nil })
		stored.Shelves = append(stored.Shelves, s)
		return before-len(stored.Buckets) == shelfSize
	})
}

func bucketIn(buckets []bucket, serial uint64) *bucket {
	if i := slices.IndexFunc(buckets, func(b bucket) bool { return b.Serial == serial }); i >= 0 {
		return &buckets[i]
	}
	return nil
}

// findBucket returns one of t's buckets, or nil if it has been destroyed.
func (k *Keyring) findBucket(ctx context.Context, t *tenant, serial uint64) (*bucket, error) {
	if b := bucketIn(t.secrets.Buckets, serial); b != nil {
		return b, nil
	}
	for _, s := range t.secrets.Shelves {
		if serial < s.FirstSerial || serial > s.LastSerial {
			continue
		}
		buckets, err := k.readShelf(ctx, t, &s)
		if b := bucketIn(buckets, serial); b != nil || err != nil {
			return b, err
		}
	}
	return nil, nil
}

// readShelf returns nothing for a shelf that was destroyed since t was read.
func (k *Keyring) readShelf(ctx context.Context, t *tenant, s *shelf) (buckets []bucket, err error) {
	stored, err := table.Get(ctx, k.rows, s.row(t.row.Handle, nil).Key)
	if err != nil {
		return nil, err
	}
	if stored == nil {
		current, err := k.reload(ctx, t)
		if err == nil && slices.ContainsFunc(current.secrets.Shelves, func(other shelf) bool { return other.Name == s.Name }) {
			err = fmt.Errorf("%w: held time buckets of tenant %q", ErrUnknownKey, t.name)
		}
		return nil, err
	}
	aead, err := newAEAD(s.Key)
	if err != nil {
		return nil, err
	}
	r := wire.Open(stored)
	plain, err := aead.Open(nil, nil, r.Rest(), nil)
	if err != nil {
		return nil, fmt.Errorf("%w: held time buckets of tenant %q", ErrTampered, t.name)
	}
	defer clear(plain)
	err = json.Unmarshal(plain, &buckets)
	return buckets, err
}
