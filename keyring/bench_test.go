package keyring

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tink-crypto/tink-go/v2/aead"
	"github.com/tink-crypto/tink-go/v2/keyset"
	"github.com/tink-crypto/tink-go/v2/tink"

	"github.com/lethe/lethe/subject"
)

// tinkKeys does a keyring's job with Tink: it finds a key and builds the AAD.
type tinkKeys struct {
	keys map[subject.Subject]tink.AEAD
	aad  []byte
}

func (k *tinkKeys) find(owner subject.Subject) (tink.AEAD, []byte) {
	k.aad = binary.AppendUvarint(append(append(append(k.aad[:0], owner.Tenant()...), owner.ID()...), "notes"...), 0)
	return k.keys[owner], k.aad
}

func benchKeys(b *testing.B, count int) (*Custodian, *tinkKeys, []subject.Subject) {
	ring, peer, owners := newRing(b), &tinkKeys{keys: map[subject.Subject]tink.AEAD{}}, make([]subject.Subject, count)
	for i := range owners {
		owners[i] = subject.Conversation("acme", "conversation-"+strconv.Itoa(i))
		identityOf(b, ring, owners[i])
		handle, err := keyset.NewHandle(aead.AES256GCMKeyTemplate())
		require.NoError(b, err)
		peer.keys[owners[i]], err = aead.New(handle)
		require.NoError(b, err)
	}
	return ring, peer, owners
}

func run(b *testing.B, name string, step func() ([]byte, error)) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := step(); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkOpen(b *testing.B) {
	ring, peer, owners := benchKeys(b, 1)
	ctx, body, dst, binding := b.Context(), make([]byte, 256), make([]byte, 0, 256), notes(owners[0])
	sealed, err := ring.Seal(ctx, nil, body, binding)
	require.NoError(b, err)
	key, aad := peer.find(owners[0])
	peerSealed, err := key.Encrypt(body, aad)
	require.NoError(b, err)

	run(b, "lethe", func() ([]byte, error) { return ring.Open(ctx, dst, sealed, binding) })
	run(b, "tink", func() ([]byte, error) {
		key, aad := peer.find(owners[0])
		return key.Decrypt(peerSealed, aad)
	})
}

func BenchmarkSeal(b *testing.B) {
	ring, peer, owners := benchKeys(b, 10_000)
	ctx, body, dst := b.Context(), make([]byte, 256), make([]byte, 0, 256+MaxOverhead)
	run(b, "lethe", func() ([]byte, error) { return ring.Seal(ctx, dst, body, notes(owners[rand.IntN(len(owners))])) })
	run(b, "tink", func() ([]byte, error) {
		key, aad := peer.find(owners[rand.IntN(len(owners))])
		return key.Encrypt(body, aad)
	})
}
