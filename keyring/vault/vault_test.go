package vault_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/vault/api"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/internal/testserver"
	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/keyring/kms/kmstest"
	"github.com/lethe/lethe/keyring/vault"
)

var secret, place = []byte("a master key"), []byte("tenant 1")

type server struct {
	*testserver.Vault
	root *api.Client
	// token has the policy from the package's documentation, and no other.
	token string
}

func newServer(t *testing.T) server {
	t.Helper()
	s := server{Vault: testserver.NewVault(t)}
	s.root = newClient(t, s.URL, s.Token, http.DefaultTransport)
	source, err := os.ReadFile("vault.go")
	require.NoError(t, err)
	rules := regexp.MustCompile(`path "transit/.*`).FindAllString(string(source), -1)
	require.NotEmpty(t, rules)
	require.NoError(t, s.root.Sys().PutPolicy("lethe", strings.Join(rules, "\n")))
	created, err := s.root.Auth().Token().Create(&api.TokenCreateRequest{Policies: []string{"lethe"}, NoDefaultPolicy: true})
	require.NoError(t, err)
	s.token = created.Auth.ClientToken
	return s
}

func newClient(t *testing.T, url, token string, transport http.RoundTripper) *api.Client {
	t.Helper()
	client, err := api.NewClient(&api.Config{Address: url, HttpClient: &http.Client{Transport: transport}})
	require.NoError(t, err)
	client.SetToken(token)
	return client
}

func newKMS(t *testing.T, client *api.Client, config vault.Config) kms.KMS {
	t.Helper()
	keys, err := vault.New(client, config)
	require.NoError(t, err)
	return keys
}

func (s server) limited(t *testing.T) kms.KMS {
	t.Helper()
	return newKMS(t, newClient(t, s.URL, s.token, http.DefaultTransport), vault.Config{})
}

func (s server) requireNoKey(t *testing.T, name kms.Name) {
	t.Helper()
	key, err := s.root.Logical().Read("transit/keys/lethe-" + string(name))
	require.NoError(t, err)
	require.Nil(t, key)
}

// before runs a step ahead of each request whose path contains a fragment.
type before struct {
	fragment string
	step     func() error
}

func (b before) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.Contains(request.URL.Path, b.fragment) {
		if err := b.step(); err != nil {
			return nil, err
		}
	}
	return http.DefaultTransport.RoundTrip(request)
}

func TestContract(t *testing.T) {
	s := newServer(t)
	t.Run("documented policy", func(t *testing.T) { kmstest.Run(t, s.limited(t)) })
	t.Run("root token on another mount", func(t *testing.T) {
		require.NoError(t, s.root.Sys().Mount("chat/keys", &api.MountInput{Type: "transit"}))
		kmstest.Run(t, newKMS(t, s.root, vault.Config{Mount: "/chat/keys/", Prefix: "eu."}))
	})
}

func TestDestroyBetweenRotateAndEncrypt(t *testing.T) {
	s := newServer(t)
	for _, token := range []string{s.token, s.Token} {
		name, _ := kmstest.NewKey(t, s.limited(t), secret, place)
		destroy := before{"/encrypt/", func() error { return s.limited(t).Destroy(t.Context(), name) }}
		_, err := newKMS(t, newClient(t, s.URL, token, destroy), vault.Config{}).Wrap(t.Context(), name, secret, place)
		require.ErrorIs(t, err, kms.ErrUnknownKey)
		s.requireNoKey(t, name)
	}
}

func TestRetireCannotBeUndone(t *testing.T) {
	s := newServer(t)
	keys := s.limited(t)
	name, old := kmstest.NewKey(t, keys, secret, place)
	kept, err := keys.Wrap(t.Context(), name, secret, place)
	require.NoError(t, err)

	cut := before{"/trim", func() error { return os.ErrDeadlineExceeded }}
	interrupted := newKMS(t, newClient(t, s.URL, s.token, cut), vault.Config{})
	require.ErrorIs(t, interrupted.Retire(t.Context(), name, kept), kms.ErrUnavailable)
	require.NoError(t, keys.Retire(t.Context(), name, kept))

	_, err = s.root.Logical().Write("transit/keys/lethe-"+string(name)+"/config", map[string]any{"min_decryption_version": 2})
	require.ErrorContains(t, err, "min available version")
	_, err = keys.Unwrap(t.Context(), name, old, place)
	require.ErrorIs(t, err, kms.ErrUnknownKey)
}

func TestNoAccessIsUnavailable(t *testing.T) {
	s := newServer(t)
	name, wrapped := kmstest.NewKey(t, s.limited(t), secret, place)
	requireUnavailable := func(t *testing.T, keys kms.KMS) {
		t.Helper()
		_, wrapErr := keys.Wrap(t.Context(), name, secret, place)
		_, unwrapErr := keys.Unwrap(t.Context(), name, wrapped, place)
		for _, err := range []error{
			wrapErr, unwrapErr, keys.Create(t.Context(), name),
			keys.Retire(t.Context(), name, wrapped), keys.Destroy(t.Context(), name),
		} {
			require.ErrorIs(t, err, kms.ErrUnavailable)
			require.NotErrorIs(t, err, kms.ErrUnknownKey)
		}
	}
	t.Run("wrong mount", func(t *testing.T) {
		requireUnavailable(t, newKMS(t, s.root, vault.Config{Mount: "elsewhere"}))
	})
	t.Run("unreachable", func(t *testing.T) {
		proxy := testserver.NewProxy(t, s.Addr)
		proxy.Down()
		requireUnavailable(t, newKMS(t, newClient(t, "http://"+proxy.Addr, s.token, http.DefaultTransport), vault.Config{}))
	})
	t.Run("denied, then allowed again", func(t *testing.T) {
		policy, err := s.root.Sys().GetPolicy("lethe")
		require.NoError(t, err)
		require.NoError(t, s.root.Sys().DeletePolicy("lethe"))
		requireUnavailable(t, s.limited(t))
		require.NoError(t, s.root.Sys().PutPolicy("lethe", policy))
		opened, err := s.limited(t).Unwrap(t.Context(), name, wrapped, place)
		require.NoError(t, err)
		require.Equal(t, secret, opened)
	})
	t.Run("sealed", func(t *testing.T) {
		require.NoError(t, s.root.Sys().Seal())
		requireUnavailable(t, s.limited(t))
	})
}

func TestNewRefusesBadConfig(t *testing.T) {
	_, err := vault.New(nil, vault.Config{})
	require.ErrorContains(t, err, "nil")
	_, err = vault.New(new(api.Client), vault.Config{Mount: "transit/../sys"})
	require.ErrorContains(t, err, "Mount")
	_, err = vault.New(new(api.Client), vault.Config{Prefix: "lethe:"})
	require.ErrorContains(t, err, "Prefix")
}
