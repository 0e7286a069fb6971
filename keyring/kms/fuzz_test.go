package kms

import (
	"crypto/sha256"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzStoreKey(f *testing.F) {
	f.Add(append([]byte{storeKeyBare}, make([]byte, keyBytes)...))
	f.Add(append([]byte{storeKeySealed}, make([]byte, saltBytes+sealedKeyBytes)...))
	f.Fuzz(func(t *testing.T, body []byte) {
		sum := sha256.Sum256(body)
		for _, stored := range [][]byte{body, slices.Concat(body, sum[:])} {
			if key, err := openStoreKey(stored, ""); err == nil {
				require.Equal(t, stored[1:len(stored)-sha256.Size], key)
				require.Len(t, key, keyBytes)
			}
		}
	})
}

func FuzzWrappedVersion(f *testing.F) {
	f.Add(append([]byte{localFormat, 0, 0, 0, 7}, make([]byte, keyIDBytes)...))
	f.Fuzz(func(t *testing.T, wrapped []byte) {
		version, err := versionOf(wrapped)
		if err != nil {
			require.ErrorIs(t, err, ErrUnknownKey)
			return
		}
		key, err := newLocalKey(version, slices.Concat(wrapped[prefixBytes-keyIDBytes:prefixBytes], make([]byte, keyBytes)))
		require.NoError(t, err)
		require.Equal(t, wrapped[:prefixBytes], key.prefix)
	})
}
