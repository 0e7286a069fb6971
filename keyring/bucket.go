package keyring

import (
	"context"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/random"
	"github.com/lethe/lethe/node"
)

const (
	// BucketSpan is the stretch of expiry times that share a time bucket.
	BucketSpan = 30 * time.Minute

	// bucketsAhead is how many buckets are made before they are needed, so that
	// an outage of the key store does not stop short-lived messages at once.
	bucketsAhead = 2
)

// bucket is a tenant's random secret for what expires in the BucketSpan up to
// End. A serial is never used twice, so a destroyed bucket cannot come back even
// if the clock does.
type bucket struct {
	Serial uint64
	End    backend.Time
	Secret []byte
}

type bucketKeyID struct {
	tenant          string
	token           Token
	handle          Handle
	version, serial uint64
}

func bucketEnd(expiry backend.Time) backend.Time {
	span := backend.Time(0).Add(BucketSpan)
	return (expiry + span - 1) / span * span
}

func (s *tenantSecrets) serialFor(end backend.Time) uint64 {
	for _, b := range slices.Backward(s.Buckets) {
		if b.End == end {
			return b.Serial
		}
	}
	return 0
}

// Bucket returns the time bucket for something made at now that expires at expiry.
func (id *Identity) Bucket(ctx context.Context, now, expiry backend.Time) (uint64, error) {
	t, err := id.currentTenant(ctx)
	if err != nil {
		return 0, err
	}
	// Rounding bounds the map, and keeps this from writing to it each time.
	lifetime, minute := expiry.Sub(now).Truncate(BucketSpan), now-now%backend.Time(0).Add(time.Minute)
	if last, _ := t.newest().bucketsUsed.Load(lifetime); last != minute {
		t.newest().bucketsUsed.Store(lifetime, minute)
	}
	for {
		if serial := t.secrets.serialFor(bucketEnd(expiry)); serial != 0 {
			return serial, nil
		}
		if err := id.ring.makeBuckets(ctx, t, expiry); err != nil {
			return 0, err
		}
		if t, err = id.ring.sameTenant(ctx, t); err != nil {
			return 0, err
		}
		id.tenant.Store(t)
	}
}

// updateSecrets changes t's secrets as they are stored now, if change says so.
func (k *Keyring) updateSecrets(ctx context.Context, t *tenant, change func(*tenantRow, *tenantSecrets) bool) error {
	_, err := k.updateTenantRow(ctx, t.name, func(row *tenantRow) error {
		if row.Handle != t.row.Handle {
			return fmt.Errorf("%w: tenant %q", ErrErased, t.name)
		}
		stored, err := k.unwrapTenant(ctx, t.name, *row)
		if err != nil || !change(row, &stored.secrets) {
			return err
		}
		return k.storeSecrets(ctx, t.name, row, stored.secrets)
	})
	return err
}

// makeBuckets makes the bucket for expiry and those just after it.
func (k *Keyring) makeBuckets(ctx context.Context, t *tenant, expiry backend.Time) error {
	return k.updateSecrets(ctx, t, func(_ *tenantRow, s *tenantSecrets) (changed bool) {
		for i := range 1 + bucketsAhead {
			if end := bucketEnd(expiry.Add(time.Duration(i) * BucketSpan)); s.serialFor(end) == 0 {
				s.LastBucket++
				s.Buckets = append(s.Buckets, bucket{s.LastBucket, end, random.Bytes(keySize)})
				changed = true
			}
		}
		return changed
	})
}

func (k *Keyring) makeBucketsAhead(ctx context.Context, t *tenant) (err error) {
	now := k.node.Now()
	used := &t.newest().bucketsUsed
	for lifetime, minute := range used.Range {
		expiry := now.Add(lifetime.(time.Duration))
		switch {
		case now.Sub(minute.(backend.Time)) > 2*BucketSpan:
			used.Delete(lifetime)
		case t.secrets.serialFor(bucketEnd(expiry.Add(bucketsAhead*BucketSpan))) == 0:
			if err = k.makeBuckets(ctx, t, expiry); err == nil {
				t, err = k.sameTenant(ctx, t)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// share is one conversation's part of a bucket. Keeping it keeps nobody else's.
func (b *bucket) share(conversation Handle) ([]byte, error) {
	return hkdf.Expand(sha256.New, b.Secret, "lethe bucket share"+string(conversation[:]), keySize)
}

// bucketKey derives a time-bucket key, which needs both the conversation's key
// and its share of the bucket.
func (id *Identity) bucketKey(ctx context.Context, version, serial uint64) (cipher.AEAD, error) {
	key := bucketKeyID{id.Subject.Tenant(), id.Token, id.Handle, version, serial}
	if aead, ok := id.ring.bucketKeys.Peek(key); ok {
		return aead, nil
	}
	return id.ring.bucketKeys.Get(ctx, key, func() (cipher.AEAD, error) {
		share, err := id.bucketShare(ctx, serial)
		if err != nil {
			return nil, err
		}
		derived, err := hkdf.Key(sha256.New, id.key(version), share, "lethe bucket key", keySize)
		if err != nil {
			return nil, err
		}
		return newAEAD(derived)
	})
}

func (id *Identity) bucketShare(ctx context.Context, serial uint64) (share []byte, err error) {
	k := id.ring
	t, err := id.currentTenant(ctx)
	if err == nil && serial > t.secrets.LastBucket {
		t, err = k.reload(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	b, err := k.findBucket(ctx, t, serial)
	if err != nil {
		return nil, err
	}
	if b != nil {
		return b.share(id.Handle)
	}
	if serial > t.secrets.LastBucket {
		return nil, fmt.Errorf("%w: time bucket %d of tenant %q", ErrUnknownKey, serial, t.name)
	}
	err = k.withTenant(ctx, t.name, false, func(t *tenant) error {
		r, err := k.readRow(ctx, t, id.escrowKey(serial))
		share = r.plain
		return err
	})
	if err == nil && share == nil {
		err = fmt.Errorf("%w: time bucket %d of tenant %q", ErrErased, serial, t.name)
	}
	return share, err
}

// BucketOf returns the time bucket that a ciphertext needs, or 0.
func BucketOf(ciphertext []byte) uint64 {
	var key keyID
	_, _ = key.parse(ciphertext) // one that cannot be parsed needs no key
	return key.bucket
}

// DestroyBuckets destroys a tenant's time buckets that ended at or before
// through, and returns how many there were.
func (c *Custodian) DestroyBuckets(ctx context.Context, tenantName string, through backend.Time) (count int, err error) {
	var keyless []backend.Row
	err = c.withTenant(ctx, tenantName, false, func(t *tenant) error {
		return c.updateSecrets(ctx, t, func(row *tenantRow, s *tenantSecrets) bool {
			before := len(s.Buckets)
			s.Buckets = slices.DeleteFunc(s.Buckets, func(b bucket) bool { return b.End <= through })
			keyless = nil
			s.Shelves = slices.DeleteFunc(s.Shelves, func(s shelf) bool {
				if s.LastEnd <= through {
					keyless = append(keyless, s.row(row.Handle, nil))
				}
				return s.LastEnd <= through
			})
			if count = before - len(s.Buckets) + shelfSize*len(keyless); count > 0 {
				row.noteDestruction(c.node.Now())
			}
			return count > 0
		})
	})
	if err == nil && len(keyless) > 0 {
		err = c.rows.Put(ctx, keyless...)
	}
	return count, errors.Join(err, c.node.Notify(ctx, node.Notice{Topic: node.TopicTenant, Tenant: tenantName}))
}
