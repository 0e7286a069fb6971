package kms

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/tink-crypto/tink-go/v2/tink"
)

// SharedRoot wraps every tenant's master key under one Tink AEAD, such as a key
// in AWS KMS or Google Cloud KMS. It destroys nothing: see [CustodySharedRoot].
//
// Tink does not say why a call failed, so every failure is [ErrUnavailable].
// Calls return when their context ends, even if root is not a
// [tink.AEADWithContext].
func SharedRoot(root tink.AEAD) KMS {
	if aware, ok := root.(tink.AEADWithContext); ok {
		return SharedRootWithContext(aware)
	}
	if root == nil {
		return sharedRoot{}
	}
	return sharedRoot{abandonable{root}}
}

// SharedRootWithContext is [SharedRoot] for an AEAD that has only the methods
// that take a context.
func SharedRootWithContext(root tink.AEADWithContext) KMS { return sharedRoot{root} }

type sharedRoot struct{ root tink.AEADWithContext }

func (sharedRoot) Create(_ context.Context, name Name) error           { return name.Validate() }
func (sharedRoot) Retire(_ context.Context, name Name, _ []byte) error { return name.Validate() }
func (sharedRoot) Destroy(_ context.Context, name Name) error          { return name.Validate() }
func (sharedRoot) Custody() Custody                                    { return CustodySharedRoot }

// Format keeps the root key, or its credentials, out of a printed configuration.
func (sharedRoot) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "kms.SharedRoot") }

func (s sharedRoot) Wrap(ctx context.Context, name Name, secret, associatedData []byte) ([]byte, error) {
	return s.call(ctx, tink.AEADWithContext.EncryptWithContext, name, secret, associatedData)
}

func (s sharedRoot) Unwrap(ctx context.Context, name Name, wrapped, associatedData []byte) ([]byte, error) {
	return s.call(ctx, tink.AEADWithContext.DecryptWithContext, name, wrapped, associatedData)
}

type rootMethod func(root tink.AEADWithContext, ctx context.Context, input, associatedData []byte) ([]byte, error)

func (s sharedRoot) call(ctx context.Context, method rootMethod, name Name, input, associatedData []byte) ([]byte, error) {
	if err := name.Validate(); err != nil {
		return nil, err
	}
	if s.root == nil {
		return nil, fmt.Errorf("%w: the root key is nil", ErrUnavailable)
	}
	// Names have one length, so the concatenation is unambiguous.
	output, err := method(s.root, ctx, input, slices.Concat([]byte(name), associatedData))
	if err != nil {
		return nil, unavailable(err)
	}
	return output, nil
}

// abandonable lets a caller stop waiting for an AEAD that takes no context.
type abandonable struct{ root tink.AEAD }

func (a abandonable) EncryptWithContext(ctx context.Context, plaintext, associatedData []byte) ([]byte, error) {
	return await(ctx, a.root.Encrypt, plaintext, associatedData)
}

func (a abandonable) DecryptWithContext(ctx context.Context, ciphertext, associatedData []byte) ([]byte, error) {
	return await(ctx, a.root.Decrypt, ciphertext, associatedData)
}

func await(ctx context.Context, call func(input, associatedData []byte) ([]byte, error), input, associatedData []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	type result struct {
		output []byte
		err    error
	}
	done := make(chan result, 1)
	input = bytes.Clone(input) // The caller may reuse it while an abandoned call runs.
	go func() {
		output, err := call(input, associatedData)
		done <- result{output, err}
	}()
	select {
	case r := <-done:
		return r.output, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
