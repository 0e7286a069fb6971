package testserver

import (
	"crypto/rand"
	"errors"
	"net/http"
)

// Vault is a Vault development server, held in memory, with the transit engine at "transit".
type Vault struct {
	// Addr is the server's host:port.
	Addr string
	// URL is Addr with its scheme, as Vault clients want it.
	URL string
	// Token is the root token.
	Token string

	process *process
}

// StartVault starts an unsealed server.
func StartVault() (*Vault, error) {
	p, err := newProcess("vault/bin/vault", 2) // Vault also binds the next port.
	if err != nil {
		return nil, err
	}
	addr := hostPort(loopback, p.ports.first)
	vault := &Vault{Addr: addr, URL: "http://" + addr, Token: rand.Text(), process: p}
	p.env = append(p.env, "CHECKPOINT_DISABLE=1")
	p.args = []string{"server", "-dev", "-dev-no-store-token", "-dev-listen-address=" + addr, "-dev-root-token-id=" + vault.Token}
	err = p.start(func() error {
		_, err := vault.post("sys/mounts/transit", `{"type": "transit"}`)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, vault.Close())
	}
	return vault, nil
}

// Close kills the server.
func (v *Vault) Close() error { return v.process.close() }

func (v *Vault) post(path, body string) (string, error) {
	return callHTTP(http.MethodPost, v.URL+"/v1/"+path, http.Header{"X-Vault-Token": {v.Token}}, body)
}
