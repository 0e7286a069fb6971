// Package keyring encrypts data under keys that can be destroyed, and replaces
// the ids of users and conversations by random handles.
//
//	KMS -> tenant master key -> tenant or conversation key -> time-bucket key
//
// Most programs use the [Keyring] in lethe.Store to seal data of their own, so
// that it is erased together with its tenant or conversation. [Open] makes a
// keyring without the rest of Lethe.
package keyring

import (
	"cmp"
	"context"
	"crypto/cipher"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/cache"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/node"
	"github.com/lethe/lethe/subject"
)

var (
	// ErrErased means that the key, or the subject, was destroyed on purpose.
	ErrErased = errors.New("lethe: erased")

	// ErrTampered means that a ciphertext was altered, or belongs somewhere else.
	ErrTampered = errors.New("lethe: the ciphertext was altered or belongs elsewhere")

	// ErrUnknownKey means that a key is missing with no record of its destruction.
	ErrUnknownKey = kms.ErrUnknownKey

	// ErrKMSUnavailable means that the KMS is unreachable or refuses access.
	ErrKMSUnavailable = kms.ErrUnavailable

	// ErrNotFound means that a subject, or a record about one, does not exist.
	ErrNotFound = errors.New("lethe: not found")
)

const (
	defaultCacheSize  = 25_000
	defaultKMSRecheck = 5 * time.Minute
	maxRotateAfter    = 1 << 28
)

// Config configures a keyring. The zero value is right for an embedded store.
type Config struct {
	// KMS protects the master keys. By default they are files in the backend's
	// key directory; a backend without one needs a KMS.
	KMS kms.KMS

	// KMSRecheck is the longest that a node uses a tenant's keys after the KMS
	// last granted access to them. The default is 5 minutes.
	KMSRecheck time.Duration

	// CacheSize is how many conversations and users a node keeps unwrapped, at
	// about 1.3 KiB for a conversation. The default is 25,000.
	CacheSize int

	// RotateAfter is about how many seals a key makes, on all nodes together,
	// before it is rotated. The default and maximum is 2^28, which also applies to
	// a key that has 4,096 versions already.
	RotateAfter int
}

// Keyring seals and opens data. It is safe for concurrent use.
type Keyring struct {
	node   *node.Node
	rows   backend.Table
	kms    kms.KMS
	config Config
	wear   wearRule

	// creating keeps concurrent first writes from each making a key in the KMS.
	creating [tenantShards]*semaphore.Weighted

	tenants     *cache.Cache[string, *tenant]
	tenantNames *cache.Cache[Handle, string]
	masters     *cache.Cache[masterID, *master]
	identities  *cache.Cache[subject.Subject, *Identity]
	names       *cache.Cache[Handle, name]
	bucketKeys  *cache.Cache[bucketKeyID, cipher.AEAD]
}

// Custodian is a [Keyring] with the powers that Lethe's other packages need:
// handles, time-bucket keys and destruction. It knows nothing of legal holds or
// of the audit log, which is why lethe.Store does not hand it out.
type Custodian struct{ *Keyring }

// Open returns the keyring of a node's store. It fails with
// backend.ErrWrongKeys if the master keys are not the ones that the store was
// made with. The keyring is closed with the node.
func Open(ctx context.Context, n *node.Node, config Config) (*Custodian, error) {
	config.CacheSize = cmp.Or(config.CacheSize, defaultCacheSize)
	config.KMSRecheck = cmp.Or(config.KMSRecheck, defaultKMSRecheck)
	config.RotateAfter = cmp.Or(config.RotateAfter, maxRotateAfter)
	if config.CacheSize < 0 || config.KMSRecheck < 0 || config.RotateAfter < 0 {
		return nil, input.Invalid("keyring configuration", "has a negative value")
	}
	if err := input.AtMost("RotateAfter", config.RotateAfter, maxRotateAfter); err != nil {
		return nil, err
	}
	if config.KMS == nil {
		if n.Backend.Secrets == nil {
			return nil, input.Invalid("KMS", "is required, because this backend keeps no master keys")
		}
		config.KMS = kms.Local(n.Backend.Secrets)
	}
	if local, ok := config.KMS.(interface{ Check(context.Context) error }); ok {
		if err := local.Check(ctx); err != nil {
			return nil, err
		}
	}
	tenants := max(config.CacheSize/4, 64)
	k := &Keyring{
		node: n, rows: n.Backend.Keys, kms: config.KMS, config: config, wear: newWearRule(uint64(config.RotateAfter)),
		tenants:     cache.New[string, *tenant](tenants),
		tenantNames: cache.New[Handle, string](tenants),
		masters:     cache.New[masterID, *master](tenants),
		identities:  cache.New[subject.Subject, *Identity](config.CacheSize),
		names:       cache.New[Handle, name](config.CacheSize),
		bucketKeys:  cache.New[bucketKeyID, cipher.AEAD](config.CacheSize / 2),
	}
	for i := range k.creating {
		k.creating[i] = semaphore.NewWeighted(1)
	}
	k.tenants.Dropped = func(t *tenant) { t.stale.Store(true) }
	k.identities.Hash = hashSubject
	k.identities.Home = func(id *Identity) *cache.Entry[subject.Subject, *Identity] { return &id.entry }
	k.identities.Prefetch(func(id *Identity) *cache.Span { return footprintOf(id.newest) })
	n.Listen(k.forget)

	_, err := k.identity(ctx, storeSubject, true)
	if errors.Is(err, ErrUnknownKey) || errors.Is(err, ErrTampered) {
		return nil, fmt.Errorf("%w: %w", backend.ErrWrongKeys, err)
	}
	if err != nil {
		return nil, err
	}
	return &Custodian{k}, nil
}

func hashSubject(seed maphash.Seed, s subject.Subject) uint64 {
	const odd = 0x9e3779b97f4a7c15 // keeps a tenant and an id that are equal from cancelling
	return (maphash.String(seed, s.Tenant())+uint64(s.Kind()))*odd + maphash.String(seed, s.ID())
}

// storeSubject owns the key for Lethe's own records. No real tenant has its name.
var storeSubject = subject.Tenant("")

func (k *Keyring) forget(notice node.Notice) {
	all := notice.Topic == node.TopicAll
	gone := func(tenant string, token Token) bool {
		return all || tenant == notice.Tenant && (notice.Topic == node.TopicPurge || token == notice.Token)
	}
	switch notice.Topic {
	case node.TopicRules:
		return
	case node.TopicAll:
		k.tenants.ForgetIf(func(string, *tenant) bool { return true })
	case node.TopicTenant, node.TopicPurge:
		k.tenants.Forget(notice.Tenant)
	}
	if notice.Topic != node.TopicTenant {
		k.masters.ForgetIf(func(_ masterID, m *master) bool { return gone(m.tenant, Token{}) })
		k.identities.ForgetIf(func(s subject.Subject, id *Identity) bool { return gone(s.Tenant(), id.Token) })
		k.names.ForgetIf(func(_ Handle, n name) bool { return gone(n.subject.Tenant(), n.token) })
	}
	k.bucketKeys.ForgetIf(func(id bucketKeyID, _ cipher.AEAD) bool {
		return gone(id.tenant, id.token) || notice.Topic == node.TopicTenant && id.tenant == notice.Tenant
	})
}

// Format prints no key and no KMS credential, whatever the verb.
func (*Keyring) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "keyring.Keyring") }

// Custody says where the master keys live.
func (k *Keyring) Custody() kms.Custody { return k.kms.Custody() }

// Node returns the node that the keyring belongs to.
func (c *Custodian) Node() *node.Node { return c.node }
