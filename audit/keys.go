package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/lethe/lethe/backend"
)

// The key table has two rows, each sealed JSON.
const (
	keysPartition = "audit/keys"
	identityRow   = "identity"
	signerRow     = "signer"
	secretBytes   = 32
)

// identity never changes.
type identity struct {
	PublicKey PublicKey `json:"public_key"`
	HashKey   []byte    `json:"hash_key"`
	MACKey    []byte    `json:"mac_key"`
}

// signer shares a row with what it last signed, so that compare-and-swap puts all
// checkpoints and rotations in one order, and restoring the data forgets neither.
type signer struct {
	PrivateKey   string   `json:"private_key"`
	Endorsements []string `json:"endorsements,omitempty"`
	Unlogged     bool     `json:"unlogged,omitempty"` // the last endorsement may not be in the log yet
	Note         string   `json:"note,omitempty"`
}

func (l *Log) loadIdentity(ctx context.Context, mayCreate bool) (identity, error) {
	id, row, err := readKeyRow[identity](ctx, l, identityRow)
	if err != nil || row != nil {
		return id, err
	}
	if !mayCreate {
		return id, backend.ErrWrongKeys
	}
	err = l.createKeys(ctx)
	if err != nil && !errors.Is(err, backend.ErrConflict) && !errors.Is(err, backend.ErrOutcomeUnknown) {
		return id, err
	}
	id, row, readErr := readKeyRow[identity](ctx, l, identityRow)
	if row == nil {
		return id, cmp.Or(readErr, err, backend.ErrWrongKeys)
	}
	return id, readErr
}

func (l *Log) createKeys(ctx context.Context) error {
	private, public, err := note.GenerateKey(rand.Reader, cmp.Or(l.config.Origin, "lethe/"+strings.ToLower(rand.Text())))
	if err != nil {
		return err
	}
	secrets := make([]byte, 2*secretBytes)
	_, _ = rand.Read(secrets) // never fails
	sealedIdentity, err := sealKeyRow(ctx, l, identityRow, identity{
		PublicKey: PublicKey(public), HashKey: secrets[:secretBytes], MACKey: secrets[secretBytes:],
	})
	if err != nil {
		return err
	}
	sealedSigner, err := sealKeyRow(ctx, l, signerRow, signer{PrivateKey: private})
	if err != nil {
		return err
	}
	return l.keys.Swap(ctx, keysPartition,
		backend.Change{Name: identityRow, New: sealedIdentity}, backend.Change{Name: signerRow, New: sealedSigner})
}

type keyRow interface{ identity | signer }

func sealKeyRow[T keyRow](ctx context.Context, l *Log, name string, content T) ([]byte, error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	return l.sealer.SealInternal(ctx, "audit/"+name, data)
}

// readKeyRow also returns the row as stored, which is nil if there is none.
func readKeyRow[T keyRow](ctx context.Context, l *Log, name string) (content T, row []byte, err error) {
	rows, err := l.keys.Get(ctx, backend.Key{Partition: keysPartition, Name: name})
	if err != nil || rows[0] == nil {
		return content, nil, err
	}
	data, err := l.sealer.OpenInternal(ctx, "audit/"+name, rows[0])
	if err != nil {
		return content, nil, fmt.Errorf("open the audit keys: %w", err)
	}
	if json.Unmarshal(data, &content) != nil {
		return content, nil, fmt.Errorf("audit keys: %w", backend.ErrCorrupt)
	}
	return content, rows[0], nil
}

func (l *Log) readSigner(ctx context.Context) (signer, []byte, error) {
	s, row, err := readKeyRow[signer](ctx, l, signerRow)
	if err == nil && row == nil {
		err = fmt.Errorf("audit signing key: %w", backend.ErrWrongKeys)
	}
	return s, row, err
}

func (l *Log) swapSigner(ctx context.Context, old []byte, s signer) error {
	sealed, err := sealKeyRow(ctx, l, signerRow, s)
	if err != nil {
		return err
	}
	return l.keys.Swap(ctx, keysPartition, backend.Change{Name: signerRow, Old: old, New: sealed})
}
