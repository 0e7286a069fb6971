package testserver

import (
	"strings"
	"testing"
)

func TestVaultEncrypts(t *testing.T) {
	t.Parallel()
	reply, err := NewVault(t).post("transit/encrypt/key", `{"plaintext": "aGk="}`)
	must(t, err)
	if !strings.Contains(reply, "vault:v1:") {
		t.Fatalf("no ciphertext in %s", reply)
	}
}
