package kms_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tink-crypto/tink-go/v2/aead/subtle"
	"github.com/tink-crypto/tink-go/v2/tink"

	"github.com/lethe/lethe/keyring/kms"
	"github.com/lethe/lethe/keyring/kms/kmstest"
)

const someName = "0123456789abcdef0123456789abcdef"

func TestSharedRootContract(t *testing.T) {
	root, err := subtle.NewAESGCM(make([]byte, 32))
	require.NoError(t, err)
	kmstest.Run(t, kms.SharedRoot(root))
}

// stuckRoot ends its caller's context, then hangs until released.
type stuckRoot struct {
	tink.AEAD
	cancel  func()
	release <-chan struct{}
}

func (s stuckRoot) Encrypt(_, _ []byte) ([]byte, error) {
	s.cancel()
	<-s.release
	return nil, nil
}

func TestSharedRootReturnsWhenTheContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := kms.SharedRoot(stuckRoot{cancel: cancel, release: t.Context().Done()}).Wrap(ctx, someName, secret, place)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, kms.ErrUnavailable)
}

type contextRoot struct {
	tink.AEAD
	tink.AEADWithContext
	got *context.Context
}

func (c contextRoot) EncryptWithContext(ctx context.Context, _, _ []byte) ([]byte, error) {
	*c.got = ctx
	return nil, nil
}

func TestSharedRootPassesTheContextOn(t *testing.T) {
	var got context.Context
	_, err := kms.SharedRoot(contextRoot{got: &got}).Wrap(t.Context(), someName, secret, place)
	require.NoError(t, err)
	require.Same(t, t.Context(), got)
}

func TestNilRootIsAnError(t *testing.T) {
	_, err := kms.SharedRoot(nil).Wrap(t.Context(), someName, secret, place)
	require.ErrorIs(t, err, kms.ErrUnavailable)
}
