package keyring

import (
	"bytes"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/table"
)

func requireOneOf(t *testing.T, err error, classes ...error) {
	t.Helper()
	for _, class := range classes {
		if errors.Is(err, class) {
			return
		}
	}
	t.Fatalf("an error of no expected class: %v", err)
}

func FuzzOpen(f *testing.F) {
	ring := newRing(f)
	sealed := sealNote(f, ring, general)
	f.Add(sealed)
	f.Add(append([]byte{1, 3, 1, 1, 1, 1}, make([]byte, aeadOverhead)...))
	f.Fuzz(func(t *testing.T, ciphertext []byte) {
		if err := openError(t, ring, general, ciphertext); !bytes.Equal(ciphertext, sealed) {
			requireOneOf(t, err, ErrTampered, ErrUnknownKey)
		}
		_, err := identityOf(t, ring, general).Open(t.Context(), bytes.Clone(ciphertext), &Binding{Purpose: "notes"})
		requireOneOf(t, err, ErrTampered, ErrUnknownKey)
	})
}

// seedRow returns a ring, its tenant and the row of one conversation.
func seedRow(f *testing.F) (*Custodian, *tenant, row) {
	ring := newRing(f)
	id := identityOf(f, ring, general)
	r, err := ring.readRow(f.Context(), id.tenant.Load(), rowKey(id.Tenant, rowIdentity, id.Token))
	require.NoError(f, err)
	return ring, id.tenant.Load(), r
}

func FuzzWrappedRow(f *testing.F) {
	ring, tenant, seed := seedRow(f)
	f.Add(seed.stored)
	f.Add([]byte{1, 1, 7, 0})
	f.Fuzz(func(t *testing.T, value []byte) {
		r, err := ring.unwrap(t.Context(), tenant, backend.Row{Key: seed.key, Value: value})
		if err != nil {
			requireOneOf(t, err, ErrTampered, ErrUnknownKey, backend.ErrCorrupt, backend.ErrNewerFormat)
		} else if r.version != 0 {
			require.Equal(t, seed.plain, r.plain)
		}
	})
}

func FuzzIdentity(f *testing.F) {
	ring, tenant, seed := seedRow(f)
	f.Add(seed.plain)
	f.Fuzz(func(t *testing.T, plain []byte) {
		r := seed
		r.plain = append([]byte{}, plain...)
		id, err := ring.decodeIdentity(tenant, &r)
		if err != nil {
			require.ErrorIs(t, err, backend.ErrCorrupt)
			return
		}
		r.plain = id.encode()
		again, err := ring.decodeIdentity(tenant, &r)
		require.NoError(t, err)
		require.Equal(t, r.plain, again.encode())
	})
}

func FuzzTenantRow(f *testing.F) {
	ring, tenant, _ := seedRow(f)
	stored, err := table.Get(f.Context(), ring.rows, tenantKey("acme"))
	require.NoError(f, err)
	f.Add(stored)
	f.Add([]byte("\x01" + `{"Generation":2,"Erased":true}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		row, err := decodeTenantRow(data)
		if err != nil {
			requireOneOf(t, err, backend.ErrCorrupt, backend.ErrNewerFormat)
			return
		}
		require.Equal(t, row.Erased, row.status("acme").Erased)
		if unwrapped, err := ring.unwrapTenant(t.Context(), "acme", row); err != nil {
			requireOneOf(t, err, ErrNotFound, ErrErased, ErrTampered, ErrUnknownKey)
		} else {
			require.Equal(t, tenant.secrets, unwrapped.secrets)
		}
	})
}

func FuzzHandleText(f *testing.F) {
	f.Add([]byte("000102030405060708090a0b0c0d0e0F"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var token Token
		if token.UnmarshalText(text) == nil {
			again, err := token.MarshalText()
			require.NoError(t, err)
			require.Equal(t, bytes.ToLower(text), again)
		}
	})
}
