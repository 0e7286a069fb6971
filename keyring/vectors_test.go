package keyring

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestFormatVectors opens the ciphertexts of docs/format.md under their fixed keys.
func TestFormatVectors(t *testing.T) {
	var vectors []struct {
		Name, Result                                     string
		Seq                                              uint64
		Tenant, Conversation                             Handle
		Keys                                             []string
		BucketSecret, Header, Ciphertext, AAD, Plaintext string
	}
	data, err := os.ReadFile("../archive/testdata/vectors.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &vectors))
	unhex := func(text string) []byte {
		decoded, err := hex.DecodeString(text)
		require.NoError(t, err)
		return decoded
	}
	results := map[string]int{}
	for _, v := range vectors {
		if v.Ciphertext == "" {
			continue
		}
		id := identityOf(t, newRing(t), general)
		id.Tenant, id.Handle, id.keys = v.Tenant, v.Conversation, unhex(strings.Join(v.Keys, ""))
		id.newest, err = newAEAD(id.key(id.version()))
		require.NoError(t, err)
		secrets := &id.tenant.Load().secrets
		secrets.LastBucket, secrets.Buckets = 1, []bucket{{Serial: 1, Secret: unhex(v.BucketSecret)}}

		ciphertext, binding := unhex(v.Ciphertext), Binding{Purpose: "message", Seq: v.Seq, Header: unhex(v.Header)}
		plaintext, err := id.Open(t.Context(), slices.Clone(ciphertext), &binding)
		if results[v.Result]++; v.Result == "tampered" {
			require.ErrorIs(t, err, ErrTampered, v.Name)
			continue
		}
		require.NoError(t, err, v.Name)
		require.Equal(t, unhex(v.Plaintext), plaintext, v.Name)
		keyID := ciphertext[:len(ciphertext)-len(plaintext)-aeadOverhead]
		require.Equal(t, unhex(v.AAD), id.appendAAD(nil, keyID, domainLethe, &binding), v.Name)
	}
	require.Equal(t, map[string]int{"message": 3, "tampered": 10}, results)
}
