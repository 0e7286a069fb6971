package vault

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/hashicorp/vault/api"

	"github.com/lethe/lethe/keyring/kms"
)

var errOddAnswer = unavailable(errors.New("the answer is not one that Vault's transit engine gives"))

// fields is the body of a request or an answer.
type fields = map[string]any

// transitKey makes the requests for one key.
type transitKey struct {
	*transit
	name kms.Name
}

func (t *transit) key(name kms.Name) (transitKey, error) { return transitKey{t, name}, name.Validate() }

func (k transitKey) path(endpoint string) string {
	return k.mount + "/" + endpoint + "/" + k.prefix + string(k.name)
}

func (k transitKey) post(ctx context.Context, endpoint, action string, body fields) (fields, error) {
	answer, err := k.client.Logical().WriteWithContext(ctx, k.path(endpoint)+action, body)
	if err != nil || answer == nil {
		return nil, err
	}
	return answer.Data, nil
}

type versionRange struct {
	Latest        int `json:"latest_version"`
	MinAvailable  int `json:"min_available_version"`
	MinDecryption int `json:"min_decryption_version"`
	MinEncryption int `json:"min_encryption_version"`
}

// versions returns kms.ErrUnknownKey only if the engine says that there is no
// such key. It reads the raw response, since the client's Read gives the same
// result for a missing mount, and a key there may be far from destroyed.
func (k transitKey) versions(ctx context.Context) (versionRange, error) {
	if timeout := k.client.ClientTimeout(); timeout > 0 { // Raw reads do not apply it.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	response, err := k.client.Logical().ReadRawWithContext(ctx, k.path("keys"))
	if response != nil {
		defer func() { _ = response.Body.Close() }()
	}
	if missing := refusal(err, http.StatusNotFound); missing != nil && len(missing.Errors) == 0 {
		return versionRange{}, kms.ErrUnknownKey
	}
	if err != nil {
		return versionRange{}, unavailable(err)
	}
	var answer struct {
		Data versionRange `json:"data"`
	}
	if err := response.DecodeJSON(&answer); err != nil {
		return versionRange{}, unavailable(err)
	}
	if answer.Data.Latest < 1 {
		return versionRange{}, errOddAnswer
	}
	return answer.Data, nil
}

func (k transitKey) trim(ctx context.Context, current versionRange, oldestKept int) error {
	decryption := max(current.MinDecryption, oldestKept)
	_, err := k.post(ctx, "keys", "/config", fields{
		"min_decryption_version": decryption,
		"min_encryption_version": max(current.MinEncryption, decryption),
	})
	if err == nil {
		_, err = k.post(ctx, "keys", "/trim", fields{"min_available_version": oldestKept})
	}
	return err
}

// explain classifies a failure by looking the key up: depending on the endpoint
// and the policy, Vault reports a missing key as a bad or a forbidden request.
func (k transitKey) explain(ctx context.Context, cause error) error {
	if _, err := k.versions(ctx); errors.Is(err, kms.ErrUnknownKey) {
		return err
	}
	return unavailable(cause)
}

// refusal returns err if it is Vault's own answer with the given status.
func refusal(err error, status int) *api.ResponseError {
	answer, ok := errors.AsType[*api.ResponseError](err)
	if !ok || answer.StatusCode != status || answer.RawError {
		return nil
	}
	return answer
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", kms.ErrUnavailable, cause) }
