package keyring

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/internal/wire"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/node"
)

const (
	keySize = 32

	// refusalMemory keeps a locked tenant's traffic from all reaching the KMS.
	refusalMemory = 250 * time.Millisecond
)

// newAEAD returns AES-256-GCM that puts a random nonce before each ciphertext.
func newAEAD(key []byte) (cipher.AEAD, error) {
	if len(key) != keySize {
		return nil, fmt.Errorf("%w: a key of %d bytes", backend.ErrCorrupt, len(key))
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// wrappedMaster is one version of a tenant's master key, as the KMS wrapped it.
type wrappedMaster struct {
	Version uint64
	Wrapped []byte
}

type masterID struct {
	tenant  Handle
	wrapped string
}

// master is an unwrapped master key. It lapses unless the KMS keeps confirming
// access, so that a tenant who withdraws that access locks its data.
type master struct {
	wrappedMaster
	tenant string
	handle Handle
	aead   cipher.AEAD

	lapsed    atomic.Bool
	timer     *time.Timer
	asking    *semaphore.Weighted // a lock on what follows, which a context can give up on
	confirmed time.Time
	refused   time.Time
	refusal   error

	// bucketsUsed maps each lifetime that was lately sealed with to when it last
	// was. It lives here because a master outlasts reloads of its tenant.
	bucketsUsed sync.Map
}

func kmsName(tenant Handle) kms.Name { return kms.Name(hex.EncodeToString(tenant[:])) }

func masterAAD(tenant Handle, version uint64) []byte {
	return wire.AppendUints(append([]byte("lethe master key"), tenant[:]...), version)
}

func (k *Keyring) newMaster(ctx context.Context, tenant Handle, version uint64) (wrappedMaster, error) {
	wrapped, err := k.kms.Wrap(ctx, kmsName(tenant), random.Bytes(keySize), masterAAD(tenant, version))
	return wrappedMaster{Version: version, Wrapped: wrapped}, err
}

func (k *Keyring) master(ctx context.Context, tenant string, handle Handle, wrapped wrappedMaster) (*master, error) {
	return k.masters.Get(ctx, masterID{handle, string(wrapped.Wrapped)}, func() (*master, error) {
		m := &master{wrappedMaster: wrapped, tenant: tenant, handle: handle, confirmed: time.Now(), asking: semaphore.NewWeighted(1)}
		key, err := k.unwrapMaster(ctx, m)
		if err != nil {
			return nil, err
		}
		defer clear(key)
		m.aead, err = newAEAD(key)
		m.timer = time.AfterFunc(k.config.KMSRecheck-time.Since(m.confirmed), func() { m.lapsed.Store(true) })
		return m, err
	})
}

func (k *Keyring) unwrapMaster(ctx context.Context, m *master) ([]byte, error) {
	key, err := k.kms.Unwrap(ctx, kmsName(m.handle), m.Wrapped, masterAAD(m.handle, m.Version))
	if err != nil {
		return nil, fmt.Errorf("master key %d of tenant %q: %w", m.Version, m.tenant, err)
	}
	return key, nil
}

// confirm asks the KMS for access again, unless that was granted within maxAge.
func (k *Keyring) confirm(ctx context.Context, m *master, maxAge time.Duration) error {
	if err := m.asking.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("%w: %w", ErrKMSUnavailable, err)
	}
	defer m.asking.Release(1)
	asked := time.Now()
	if !m.lapsed.Load() && asked.Sub(m.confirmed) < maxAge {
		return nil
	}
	if asked.Sub(m.refused) < refusalMemory {
		return m.refusal
	}
	key, err := k.unwrapMaster(ctx, m)
	if err != nil {
		if ctx.Err() == nil {
			m.refused, m.refusal = time.Now(), err
		}
		return err
	}
	clear(key)
	m.confirmed = asked
	m.lapsed.Store(false)
	m.timer.Reset(k.config.KMSRecheck - time.Since(asked))
	return nil
}

// confirmTenant confirms t's newest master key. It fails with errTenantChanged if
// that was retired by a node that crashed before it could say so.
func (k *Keyring) confirmTenant(ctx context.Context, t *tenant, maxAge time.Duration) error {
	err := k.confirm(ctx, t.newest(), maxAge)
	if errors.Is(err, ErrUnknownKey) && k.outdated(ctx, t.name, &t.row) {
		k.forget(node.Notice{Topic: node.TopicPurge, Tenant: t.name})
		return errTenantChanged
	}
	return err
}

// Refresh prepares the tenants that this node has cached for an outage: it
// confirms KMS access before that lapses, and makes time buckets ahead of need.
// Call it about every [Custodian.RefreshInterval].
func (c *Custodian) Refresh(ctx context.Context) error {
	var failures error
	for _, t := range c.tenants.Values() {
		if err := c.refresh(ctx, t); !errors.Is(err, errTenantChanged) && !errors.Is(err, ErrErased) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func (k *Keyring) refresh(ctx context.Context, t *tenant) error {
	// Whoever destroyed a time bucket may have crashed before it could say so.
	if end := t.row.FirstBucketEnd; end != 0 && end <= k.node.Now() && k.outdated(ctx, t.name, &t.row) {
		k.forget(node.Notice{Topic: node.TopicTenant, Tenant: t.name})
		var err error
		if t, err = k.sameTenant(ctx, t); err != nil {
			return err
		}
	}
	return errors.Join(k.confirmTenant(ctx, t, k.config.KMSRecheck/2), k.makeBucketsAhead(ctx, t), k.shelve(ctx, t))
}

// RefreshInterval is how often Refresh should run.
func (c *Custodian) RefreshInterval() time.Duration { return min(c.config.KMSRecheck/5, time.Minute) }
