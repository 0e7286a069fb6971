package keyring

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/subject"
)

// neighbours returns bindings that differ from b in one coordinate or boundary.
func neighbours(b Binding) map[string]Binding {
	tenant, id := b.Owner.Tenant(), b.Owner.ID()
	owners := map[string]subject.Subject{
		"tenant":            subject.Conversation(tenant+"a", id),
		"conversation":      subject.Conversation(tenant, id+"a"),
		"case":              subject.Conversation(tenant, strings.ToUpper(id)),
		"scope":             subject.Tenant(tenant),
		"joined ids":        subject.Tenant(tenant + id),
		"swapped ids":       subject.Conversation(id, tenant),
		"id boundary left":  subject.Conversation(tenant[:len(tenant)-1], tenant[len(tenant)-1:]+id),
		"id boundary right": subject.Conversation(tenant+id[:1], id[1:]),
	}
	changes := map[string]func(*Binding){
		"purpose":       func(b *Binding) { b.Purpose += "\x00" },
		"longer header": func(b *Binding) { b.Header = append(b.Header, 0) },
		"purpose boundary left": func(b *Binding) {
			b.Purpose, b.Header = b.Purpose[:1], append([]byte(b.Purpose[1:]), b.Header...)
		},
		"purpose boundary right": func(b *Binding) { b.Purpose, b.Header = b.Purpose+string(b.Header), nil },
		"id into purpose": func(b *Binding) {
			b.Owner, b.Purpose = subject.Conversation(tenant, id[:1]), id[1:]+b.Purpose
		},
	}
	for name, owner := range owners {
		changes[name] = func(b *Binding) { b.Owner = owner }
	}
	for bit := range 64 {
		changes[fmt.Sprint("seq bit ", bit)] = func(b *Binding) { b.Seq ^= 1 << bit }
	}
	for bit := range 8 * len(b.Header) {
		changes[fmt.Sprint("header bit ", bit)] = func(b *Binding) { b.Header = flipped(b.Header, bit) }
	}
	found := map[string]Binding{}
	for name, change := range changes {
		changed := b
		changed.Header = slices.Clone(b.Header)
		change(&changed)
		if changed.Owner != b.Owner || changed.Purpose != b.Purpose || changed.Seq != b.Seq || !bytes.Equal(changed.Header, b.Header) {
			found[name] = changed
		}
	}
	return found
}

func flipped(data []byte, bit int) []byte {
	data = slices.Clone(data)
	data[bit/8] ^= 1 << (bit % 8)
	return data
}

func TestSealIsBoundToItsCoordinates(t *testing.T) {
	ring, ctx := newRing(t), t.Context()
	ids := rapid.StringMatching(`[ab\x00]{2,3}`)
	rapid.Check(t, func(r *rapid.T) {
		b := Binding{
			Owner:   subject.Conversation(ids.Draw(r, "tenant"), ids.Draw(r, "conversation")),
			Purpose: ids.Draw(r, "purpose"), Seq: rapid.Uint64().Draw(r, "seq"),
			Header: rapid.SliceOfN(rapid.Byte(), 0, 12).Draw(r, "header"),
		}
		plain := rapid.SliceOfN(rapid.Byte(), 0, 40).Draw(r, "plaintext")
		if identityOf(t, ring, b.Owner); rapid.Bool().Draw(r, "rotate") {
			require.NoError(r, ring.Rotate(ctx, b.Owner))
		}
		sealed, err := ring.Seal(ctx, nil, plain, b)
		require.NoError(r, err)
		require.LessOrEqual(r, len(sealed), len(plain)+MaxOverhead)
		opened, err := ring.Open(ctx, nil, sealed, b)
		require.NoError(r, err)
		require.Equal(r, string(plain), string(opened))
		again, err := ring.Seal(ctx, nil, plain, b)
		require.NoError(r, err)
		require.NotEqual(r, sealed, again, "one seq must not give one nonce")

		for name, elsewhere := range neighbours(b) {
			// With a key of the same version there, only the cipher can refuse.
			for identityOf(t, ring, elsewhere.Owner).version() < versionOf(t, sealed) {
				require.NoError(r, ring.Rotate(ctx, elsewhere.Owner))
			}
			opened, err := ring.Open(ctx, nil, sealed, elsewhere)
			require.ErrorIs(r, err, ErrTampered, name)
			require.Nil(r, opened)
		}

		damaged := [][]byte{append(slices.Clone(sealed), 0), slices.Concat(sealed[:2], []byte{0x81, 0}, sealed[3:])}
		for bit := range 8 * len(sealed) {
			damaged = append(damaged, flipped(sealed, bit), sealed[:bit/8])
		}
		for _, ciphertext := range damaged {
			opened, err := ring.Open(ctx, nil, ciphertext, b)
			require.Error(r, err)
			require.NotErrorIs(r, err, ErrErased)
			require.Nil(r, opened)
		}

		id := identityOf(t, ring, b.Owner)
		_, err = id.Open(ctx, slices.Clone(sealed), &b)
		require.ErrorIs(r, err, ErrTampered, "a host's ciphertext passed for a record")
		record, err := id.Seal(ctx, nil, plain, &b, 0)
		require.NoError(r, err)
		_, err = ring.Open(ctx, nil, record, b)
		require.ErrorIs(r, err, ErrTampered, "a record passed for a host's ciphertext")
	})
}

// Owners have different keys, which would hide a handle missing from the AAD.
func TestHandlesAreBoundEvenUnderOneKey(t *testing.T) {
	ring, b := newRing(t), notes(general)
	sealed := sealNote(t, ring, general)
	for _, change := range []func(*Identity){
		func(id *Identity) { id.Handle[15]++ },
		func(id *Identity) { id.Tenant[15]++ },
	} {
		twin, err := ring.Reread(t.Context(), identityOf(t, ring, general))
		require.NoError(t, err)
		change(twin)
		_, err = twin.open(t.Context(), nil, sealed, domainHost, &b)
		require.ErrorIs(t, err, ErrTampered)
	}
}

func TestSealAndOpenDoNotAllocate(t *testing.T) {
	ring, ctx := newRing(t), t.Context()
	b := Binding{Owner: general, Purpose: "notes", Seq: 1 << 63, Header: make([]byte, 395)}
	body, plain, buffer := make([]byte, 256), make([]byte, 0, 256), make([]byte, 0, 256+MaxOverhead)
	old, err := ring.Seal(ctx, nil, body, b)
	require.NoError(t, err)
	require.NoError(t, ring.Rotate(ctx, general))
	// The average is rounded down, which absorbs the pool that the race detector drains.
	for name, call := range map[string]func(){
		"seal":       func() { _, err = ring.Seal(ctx, buffer, body, b) },
		"open older": func() { _, err = ring.Open(ctx, plain, old, b) },
		"both": func() {
			sealed, _ := ring.Seal(ctx, buffer, body, b)
			_, err = ring.Open(ctx, plain, sealed, b)
		},
	} {
		require.Zero(t, testing.AllocsPerRun(5000, call), name)
		require.NoError(t, err)
	}
}

func TestBuffersMayOverlap(t *testing.T) {
	ring, ctx := newRing(t), t.Context()
	const text = "a text that is longer than one block of the cipher"
	for start := range 90 {
		buffer := make([]byte, 400)
		b := Binding{Owner: general, Purpose: "notes", Header: append(buffer[:start], "header"...)[start:]}
		sealed, err := ring.Seal(ctx, buffer[:40], append(buffer[:start+6], text...)[start+6:], b)
		require.NoError(t, err)
		b.Header = []byte("header")
		opened, err := ring.Open(ctx, buffer[:start], sealed[40:], b)
		require.NoError(t, err)
		require.Equal(t, text, string(opened[start:]))
	}
}

func TestBadInputIsRefused(t *testing.T) {
	be, ctx := newBackend(t), t.Context()
	ring := openRing(t, be, Config{})
	for name, b := range map[string]Binding{
		"no owner":     {Purpose: "notes"},
		"no purpose":   {Owner: general},
		"a user":       notes(subject.User("acme", "alice")),
		"the store":    notes(storeSubject),
		"no tenant":    notes(subject.Conversation("", "general")),
		"no id":        notes(subject.Conversation("acme", "")),
		"a long id":    notes(subject.Conversation("acme", strings.Repeat("x", 257))),
		"broken UTF-8": notes(subject.Tenant("\xff")),
	} {
		_, err := ring.Seal(ctx, nil, nil, b)
		require.ErrorIs(t, err, input.ErrInvalid, name)
		_, err = ring.Open(ctx, nil, nil, b)
		require.ErrorIs(t, err, input.ErrInvalid, name)
	}
	_, err := ring.Tenant(ctx, "acme")
	require.ErrorIs(t, err, ErrNotFound, "a refused call made a tenant")
	require.ErrorIs(t, ring.Rotate(ctx, general), ErrNotFound)
	_, err = ring.Seal(ctx, nil, make([]byte, MaxPlaintext+1), notes(general))
	require.ErrorIs(t, err, input.ErrInvalid)
	for _, config := range []Config{{CacheSize: -1}, {KMSRecheck: -1}, {RotateAfter: -1}, {RotateAfter: maxRotateAfter + 1}} {
		_, err := Open(ctx, ring.node, config)
		require.ErrorIs(t, err, input.ErrInvalid)
	}

	sealed := sealNote(t, ring, general)
	require.NoError(t, ring.node.Close())
	require.ErrorIs(t, openError(t, ring, general, sealed), backend.ErrClosed)
	require.Empty(t, ring.identities.Values())
	require.Empty(t, ring.masters.Values())
}

func TestKeysAreNeverPrintable(t *testing.T) {
	const secret = "a passphrase"
	config := Config{KMS: kms.LocalWithPassphrase(newBackend(t).Secrets, secret)}
	ring := newRing(t)
	id := identityOf(t, ring, general)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%x", "%c"} {
		require.Equal(t, "keyring.Keyring", fmt.Sprintf(verb, ring.Keyring))
		require.Equal(t, "keyring.Keyring", fmt.Sprintf(verb, ring))
		require.Equal(t, "kms.Local", fmt.Sprintf(verb, config.KMS))
		require.Equal(t, `a conversation of tenant "acme"`, fmt.Sprintf(verb, id))
		require.Equal(t, `a conversation of tenant "acme"`, fmt.Sprintf(verb, general))
		require.NotContains(t, fmt.Sprintf(verb, config), secret)
		require.NotContains(t, fmt.Sprintf(verb, notes(general)), "general")
	}
	var log bytes.Buffer
	slog.New(slog.NewJSONHandler(&log, nil)).InfoContext(context.Background(), "", "id", id, "ring", ring, "kms", config.KMS)
	var line struct {
		ID        string
		Ring, KMS map[string]string
	}
	require.NoError(t, json.Unmarshal(log.Bytes(), &line))
	require.Equal(t, general.String(), line.ID)
	require.Empty(t, line.Ring)
	require.Empty(t, line.KMS)
}

func TestFootprintCoversTheCipher(t *testing.T) {
	aead, err := newAEAD(make([]byte, keySize))
	require.NoError(t, err)
	if runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64" {
		require.NotNil(t, footprintOf(aead), "the standard library has changed")
	}
	require.Nil(t, footprintOf(nil))
}
