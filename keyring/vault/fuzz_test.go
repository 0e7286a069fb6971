package vault

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/keyring/kms"
)

func FuzzWrapped(f *testing.F) {
	const name = "000102030405060708090a0b0c0d0e0f"
	f.Add([]byte(name + ":vault:v12:AAAA"))
	f.Fuzz(func(t *testing.T, wrapped []byte) {
		if ciphertext, _, err := parseWrapped(name, wrapped); err != nil {
			require.ErrorIs(t, err, kms.ErrUnknownKey)
		} else {
			require.Equal(t, name+":"+ciphertext, string(wrapped))
		}
	})
}
