package keyring

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/table"
	"github.com/lethe/lethe/internal/wire"
)

const tenantShards = 16

// tenantRow is stored as JSON after a format byte. Once Erased, it is the
// tenant's tombstone and has no keys.
type tenantRow struct {
	Generation uint64
	Handle     Handle
	Erased     bool `json:",omitzero"`

	// Masters has more than one version, oldest first, during a rotation.
	Masters []wrappedMaster `json:",omitzero"`
	// Secrets is tenantSecrets, under the newest master key.
	Secrets []byte `json:",omitzero"`

	// The rest is readable without the KMS, so that finding due work is cheap.
	FirstBucketEnd backend.Time `json:",omitzero"`
	Rotated        backend.Time `json:",omitzero"`
	Rewrapped      backend.Time `json:",omitzero"` // when nothing used the old versions any more
	Destroyed      backend.Time `json:",omitzero"` // the first destruction since Rotated
	Retiring       backend.Time `json:",omitzero"` // the first destruction that the rotation makes final
}

type tenantSecrets struct {
	HashKey []byte
	Buckets []bucket
	Shelves []shelf `json:",omitempty"`
	// LastBucket is the highest serial so far. One at or below it that is in neither
	// of those has been destroyed.
	LastBucket uint64
}

// tenant is an unwrapped tenantRow. It never changes; it goes stale.
type tenant struct {
	name    string
	row     tenantRow
	secrets tenantSecrets
	masters []*master
	hashers sync.Pool

	stale atomic.Bool
}

func (t *tenant) newest() *master { return t.masters[len(t.masters)-1] }

func (t *tenant) usable() bool { return !t.stale.Load() && !t.newest().lapsed.Load() }

type hasher struct {
	mac    hash.Hash
	buffer []byte
}

// hash is HMAC-SHA-256 over a domain byte and two fields, cut to 128 bits.
func (t *tenant) hash(domain byte, fixed []byte, text string) [16]byte {
	h, ok := t.hashers.Get().(*hasher)
	if !ok {
		h = &hasher{mac: hmac.New(sha256.New, t.secrets.HashKey)}
	}
	defer t.hashers.Put(h)
	h.buffer = append(wire.AppendBytes(append(h.buffer[:0], domain), fixed), text...)
	h.mac.Reset()
	h.mac.Write(h.buffer)
	h.buffer = h.mac.Sum(h.buffer[:0])
	return [16]byte(h.buffer)
}

func tenantPartition(shard byte) string { return "tenants/" + string([]byte{shard}) }

func tenantKey(name string) backend.Key {
	if name == storeSubject.Tenant() {
		return backend.Key{Partition: "store", Name: "keys"}
	}
	return backend.Key{Partition: tenantPartition(table.Shard(name, tenantShards)), Name: name}
}

func tenantNameKey(handle Handle) backend.Key {
	return backend.Key{Partition: "tenant-names/" + string(handle[:1]), Name: string(handle[:])}
}

func decodeTenantRow(data []byte) (row tenantRow, err error) {
	if data == nil {
		return row, nil
	}
	r := wire.Open(data)
	if r.Err() == nil && (json.Unmarshal(r.Rest(), &row) != nil || row.Generation == 0 || row.Erased != (len(row.Masters) == 0)) {
		r.Fail()
	}
	if r.Err() != nil {
		return row, fmt.Errorf("a tenant's keys: %w", r.Err())
	}
	return row, nil
}

func (k *Keyring) readTenantRow(ctx context.Context, name string) (tenantRow, error) {
	data, err := table.Get(ctx, k.rows, tenantKey(name))
	if err != nil {
		return tenantRow{}, err
	}
	return decodeTenantRow(data)
}

// updateTenantRow changes a row by compare-and-swap. An absent row has generation 0.
func (k *Keyring) updateTenantRow(ctx context.Context, name string, change func(*tenantRow) error) (row tenantRow, err error) {
	defer func() {
		if mayHaveWritten(err) {
			k.tenants.Forget(name)
		}
	}()
	err = table.Update(ctx, k.rows, tenantKey(name), func(old []byte) ([]byte, error) {
		if row, err = decodeTenantRow(old); err != nil {
			return nil, err
		}
		if err := change(&row); err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(row)
		return append([]byte{wire.Format}, encoded...), err
	})
	return row, err
}

// mayHaveWritten is false in an outage, which cached keys must outlast.
func mayHaveWritten(err error) bool {
	return !errors.Is(err, backend.ErrUnavailable) || errors.Is(err, backend.ErrOutcomeUnknown)
}

func (row *tenantRow) alive(name string) error {
	switch {
	case row.Generation == 0:
		return fmt.Errorf("%w: tenant %q", ErrNotFound, name)
	case row.Erased:
		return fmt.Errorf("%w: tenant %q", ErrErased, name)
	}
	return nil
}

func secretsAAD(name string, row *tenantRow) []byte {
	return append(wire.AppendUints(append([]byte("lethe tenant"), row.Handle[:]...), row.Generation), name...)
}

func (k *Keyring) unwrapTenant(ctx context.Context, name string, row tenantRow) (*tenant, error) {
	if err := row.alive(name); err != nil {
		return nil, err
	}
	t := &tenant{name: name, row: row}
	for _, wrapped := range row.Masters {
		m, err := k.master(ctx, name, row.Handle, wrapped)
		if errors.Is(err, ErrUnknownKey) && wrapped.Version < row.Masters[len(row.Masters)-1].Version {
			continue // retired in the KMS and not yet here; a row that does need it says so
		}
		if err != nil {
			return nil, err
		}
		t.masters = append(t.masters, m)
	}
	plain, err := t.newest().aead.Open(nil, nil, row.Secrets, secretsAAD(name, &row))
	if err != nil {
		return nil, fmt.Errorf("%w: the keys of tenant %q", ErrTampered, name)
	}
	defer clear(plain)
	return t, json.Unmarshal(plain, &t.secrets)
}

// storeSecrets puts secrets into row, under its newest master key.
func (k *Keyring) storeSecrets(ctx context.Context, name string, row *tenantRow, secrets tenantSecrets) error {
	m, err := k.master(ctx, name, row.Handle, row.Masters[len(row.Masters)-1])
	if err != nil {
		return err
	}
	plain, err := json.Marshal(secrets)
	defer clear(plain)
	row.Secrets = m.aead.Seal(nil, nil, plain, secretsAAD(name, row))
	row.FirstBucketEnd = 0
	for _, b := range secrets.Buckets {
		row.FirstBucketEnd = min(cmp.Or(row.FirstBucketEnd, b.End), b.End)
	}
	for _, s := range secrets.Shelves {
		row.FirstBucketEnd = min(cmp.Or(row.FirstBucketEnd, s.FirstEnd), s.FirstEnd)
	}
	return err
}

// tenant returns a tenant's keys, making them if it is new and create is set.
func (k *Keyring) tenant(ctx context.Context, name string, create bool) (*tenant, error) {
	t, err := k.tenants.Get(ctx, name, func() (*tenant, error) {
		row, err := k.readTenantRow(ctx, name)
		if err == nil && row.Generation == 0 && create {
			row, err = k.createTenant(ctx, name, 1)
			if err == nil && row.Generation == 1 {
				// Reading again lets the cache keep the result.
				return nil, errTenantChanged
			}
		}
		if err != nil {
			return nil, err
		}
		t, err := k.unwrapTenant(ctx, name, row)
		// The key may have been retired or erased since the row was read.
		if errors.Is(err, ErrUnknownKey) && k.outdated(ctx, name, &row) {
			return nil, errTenantChanged
		}
		return t, err
	})
	if err == nil && t.newest().lapsed.Load() {
		err = k.confirmTenant(ctx, t, k.config.KMSRecheck)
	}
	if errors.Is(err, errTenantChanged) {
		return k.tenant(ctx, name, create)
	}
	return t, err
}

// outdated reports whether a tenant's stored secrets are known to differ from row's.
func (k *Keyring) outdated(ctx context.Context, name string, row *tenantRow) bool {
	stored, err := k.readTenantRow(ctx, name)
	return err == nil && !bytes.Equal(stored.Secrets, row.Secrets)
}

var errTenantChanged = errors.New("the tenant's row has changed")

// reload returns a tenant's keys as they are stored now.
func (k *Keyring) reload(ctx context.Context, t *tenant) (*tenant, error) {
	k.tenants.Forget(t.name)
	return k.sameTenant(ctx, t)
}

// sameTenant returns the usable successor of t, but not a later generation.
func (k *Keyring) sameTenant(ctx context.Context, t *tenant) (*tenant, error) {
	current, err := k.tenant(ctx, t.name, false)
	if err == nil && current.row.Handle != t.row.Handle {
		return nil, fmt.Errorf("%w: tenant %q", ErrErased, t.name)
	}
	return current, err
}

// createTenant makes the given generation of a tenant, unless another node has,
// and returns the row that is stored.
func (k *Keyring) createTenant(ctx context.Context, name string, generation uint64) (stored tenantRow, err error) {
	lock := k.creating[table.Shard(name, len(k.creating))]
	if err := lock.Acquire(ctx, 1); err != nil {
		return stored, err
	}
	defer lock.Release(1)
	if stored, err = k.readTenantRow(ctx, name); err != nil || stored.Generation >= generation {
		return stored, err
	}
	fresh := tenantRow{Generation: generation, Handle: random.ID(), Rotated: k.node.Now()}
	if err := k.kms.Create(ctx, kmsName(fresh.Handle)); err != nil {
		return stored, err
	}
	unused := true
	defer func() {
		if unused { // best effort: the key has wrapped nothing that is stored
			cleaning, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = k.kms.Destroy(cleaning, kmsName(fresh.Handle))
		}
	}()
	m, err := k.newMaster(ctx, fresh.Handle, 1)
	if err != nil {
		return stored, err
	}
	fresh.Masters = []wrappedMaster{m}
	if err := k.storeSecrets(ctx, name, &fresh, tenantSecrets{HashKey: random.Bytes(keySize)}); err != nil {
		return stored, err
	}
	if err := k.rows.Put(ctx, backend.Row{Key: tenantNameKey(fresh.Handle), Value: append([]byte{wire.Format}, name...)}); err != nil {
		return stored, err
	}
	stored, err = k.updateTenantRow(ctx, name, func(row *tenantRow) error {
		if row.Generation < generation {
			*row = fresh
		}
		return nil
	})
	unused = err == nil && stored.Handle != fresh.Handle
	return stored, err
}

// TenantName returns the name of the tenant that has, or had, a handle.
func (c *Custodian) TenantName(ctx context.Context, handle Handle) (string, error) {
	return c.tenantNames.Get(ctx, handle, func() (string, error) {
		data, err := table.Get(ctx, c.rows, tenantNameKey(handle))
		if err != nil {
			return "", err
		}
		if data == nil {
			return "", fmt.Errorf("%w: the data names a tenant that the keys do not have", ErrUnknownKey)
		}
		r := wire.Open(data)
		return string(r.Rest()), r.Err()
	})
}
