// Package vault keeps each tenant's master key in a transit key of its own in
// HashiCorp Vault, and really deletes it with the tenant.
//
// With the default [Config], the client's token needs this policy and no more:
//
//	path "transit/keys/lethe-*"    { capabilities = ["read", "update", "delete"] }
//	path "transit/encrypt/lethe-*" { capabilities = ["update"] }
//	path "transit/decrypt/lethe-*" { capabilities = ["update"] }
//
// The host renews the token. A snapshot of Vault's storage still holds the key
// versions that were destroyed after it was taken.
package vault

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/vault/api"

	"github.com/lethe/lethe/keyring/kms"
)

// Config says where in Vault the keys are. The zero value is ready to use.
type Config struct {
	// Mount is the path of the transit engine. The default is "transit".
	Mount string
	// Prefix starts the name of every key. The default is "lethe-".
	Prefix string
}

var (
	validMount  = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)*$`)
	validPrefix = regexp.MustCompile(`^\w[\w.-]*$`)
	// A wrapped key is the kms.Name and then Vault's ciphertext. The name keeps
	// Retire from acting on another key's version number.
	wrappedForm = regexp.MustCompile(`^([0-9a-f]{32}):(vault:v([0-9]{1,9}):[A-Za-z0-9+/=]+)$`)
)

// New returns a KMS that uses client. It sends no request.
func New(client *api.Client, config Config) (kms.KMS, error) {
	t := &transit{
		client: client,
		mount:  cmp.Or(strings.Trim(config.Mount, "/"), "transit"),
		prefix: cmp.Or(config.Prefix, "lethe-"),
	}
	switch {
	case client == nil:
		return nil, errors.New("lethe: the Vault client is nil")
	case !validMount.MatchString(t.mount):
		return nil, fmt.Errorf("lethe: Mount %q is not a plain Vault path", config.Mount)
	case !validPrefix.MatchString(t.prefix):
		return nil, fmt.Errorf("lethe: Prefix %q cannot start a transit key's name", config.Prefix)
	}
	return t, nil
}

type transit struct {
	client        *api.Client
	mount, prefix string
}

func (*transit) Custody() kms.Custody { return kms.CustodyPerTenant }

// Format keeps the token out of a printed configuration.
func (*transit) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "vault.KMS") }

func (t *transit) Create(ctx context.Context, name kms.Name) error {
	key, err := t.key(name)
	if err != nil {
		return err
	}
	if _, err := key.post(ctx, "keys", "", fields{"type": "aes256-gcm96"}); err != nil {
		return unavailable(err)
	}
	_, err = key.versions(ctx)
	return err
}

func (t *transit) Wrap(ctx context.Context, name kms.Name, secret, associatedData []byte) ([]byte, error) {
	key, err := t.key(name)
	if err != nil {
		return nil, err
	}
	if _, err := key.post(ctx, "keys", "/rotate", nil); err != nil {
		return nil, key.explain(ctx, err)
	}
	answer, err := key.post(ctx, "encrypt", "", fields{
		"plaintext":       base64.StdEncoding.EncodeToString(secret),
		"associated_data": base64.StdEncoding.EncodeToString(associatedData),
		// If the token allows it, encrypting with a missing key creates one of this
		// type. An invalid type stops that, and is ignored for a key that exists.
		"type": "never-create",
	})
	if err != nil {
		return nil, key.explain(ctx, err)
	}
	ciphertext, _ := answer["ciphertext"].(string)
	wrapped := []byte(string(name) + ":" + ciphertext)
	if !wrappedForm.Match(wrapped) {
		return nil, errOddAnswer
	}
	return wrapped, nil
}

func (t *transit) Unwrap(ctx context.Context, name kms.Name, wrapped, associatedData []byte) ([]byte, error) {
	key, err := t.key(name)
	if err != nil {
		return nil, err
	}
	ciphertext, _, err := parseWrapped(name, wrapped)
	if err != nil {
		return nil, err
	}
	answer, err := key.post(ctx, "decrypt", "", fields{
		"ciphertext":      ciphertext,
		"associated_data": base64.StdEncoding.EncodeToString(associatedData),
	})
	if refusal(err, http.StatusBadRequest) != nil {
		// The fault lies with the ciphertext only if other requests get through.
		if _, err := key.versions(ctx); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("%w: %w", kms.ErrUnknownKey, err)
	}
	if err != nil {
		return nil, unavailable(err)
	}
	encoded, present := answer["plaintext"].(string)
	secret, err := base64.StdEncoding.DecodeString(encoded)
	if !present || err != nil {
		return nil, errOddAnswer
	}
	return secret, nil
}

// Retire trims the key, because raising the minimum versions alone can be undone.
func (t *transit) Retire(ctx context.Context, name kms.Name, keep []byte) error {
	key, err := t.key(name)
	if err != nil {
		return err
	}
	_, kept, err := parseWrapped(name, keep)
	if err != nil {
		return err
	}
	const tries = 3 // A concurrent Retire can move the minimums between two steps.
	var trimErr error
	for try := 0; ; try++ {
		versions, err := key.versions(ctx)
		switch {
		case errors.Is(err, kms.ErrUnknownKey):
			return nil
		case err != nil:
			return err
		case kept > versions.Latest:
			return fmt.Errorf("%w: the transit key lacks the version to keep", kms.ErrUnknownKey)
		case versions.MinAvailable >= kept:
			return nil
		case try == tries:
			return unavailable(cmp.Or(trimErr, errors.New("the old versions are still there")))
		}
		trimErr = key.trim(ctx, versions, kept)
	}
}

func (t *transit) Destroy(ctx context.Context, name kms.Name) error {
	key, err := t.key(name)
	if err != nil {
		return err
	}
	if _, err = key.post(ctx, "keys", "/config", fields{"deletion_allowed": true}); err == nil {
		_, err = t.client.Logical().DeleteWithContext(ctx, key.path("keys"))
	}
	// Only seeing that the key is gone counts, whatever the steps answered.
	err = key.explain(ctx, cmp.Or(err, errors.New("the key is still there")))
	if errors.Is(err, kms.ErrUnknownKey) {
		return nil
	}
	return err
}

func parseWrapped(name kms.Name, wrapped []byte) (ciphertext string, version int, err error) {
	parts := wrappedForm.FindStringSubmatch(string(wrapped))
	if parts == nil || kms.Name(parts[1]) != name {
		return "", 0, fmt.Errorf("%w: it was not wrapped by this transit key", kms.ErrUnknownKey)
	}
	version, err = strconv.Atoi(parts[3])
	return parts[2], version, err
}
