package audit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/note"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

// maxRotations bounds the signer's row and the size of a proof.
const maxRotations = 1000

// PublicKey returns the log's first key, which is all that a verifier needs,
// also after rotations. Hand it over by a channel that the verifier trusts.
func (l *Log) PublicKey() PublicKey { return l.publicKey }

// PublicKeys returns all of the log's keys, oldest first. The last one signs new
// checkpoints.
func (l *Log) PublicKeys(ctx context.Context) ([]PublicKey, error) {
	s, _, err := l.readSigner(ctx)
	if err != nil {
		return nil, err
	}
	chain, err := newKeyChain(l.publicKey, s.Endorsements...)
	var keys []PublicKey
	for _, link := range chain {
		keys = append(keys, link.key)
	}
	return keys, err
}

// Checkpoint returns a checkpoint that covers every entry recorded before the
// call. It returns [ErrTampered], and signs nothing, if the log does not extend
// the last checkpoint.
func (l *Log) Checkpoint(ctx context.Context) (Checkpoint, error) {
	checkpoint, _, err := l.checkpoint(ctx)
	return checkpoint, err
}

func (l *Log) checkpoint(ctx context.Context) (Checkpoint, Tree, error) {
	wanted := int64(-1)
	for attempt := 0; ; attempt++ {
		// The signer comes before the head, which therefore cannot be behind it.
		s, row, err := l.readSigner(ctx)
		if err != nil {
			return Checkpoint{}, Tree{}, err
		}
		signed, err := l.lastSigned(s)
		if err != nil {
			return Checkpoint{}, Tree{}, err
		}
		if wanted >= 0 && signed.Size >= wanted && s.Note != "" && !s.Unlogged {
			return s.checkpoint(), signed, nil // another call has done the work
		}
		next, tree, err := l.signHead(ctx, s, signed)
		if err == nil && next.Note != s.Note {
			err = l.swapSigner(ctx, row, next)
		}
		if err == nil {
			return next.checkpoint(), tree, nil
		}
		if !errors.Is(err, backend.ErrConflict) {
			return Checkpoint{}, Tree{}, err
		}
		if wanted < 0 {
			wanted = tree.Size
		}
		if err := backOff(ctx, attempt); err != nil {
			return Checkpoint{}, Tree{}, err
		}
	}
}

func (l *Log) lastSigned(s signer) (Tree, error) {
	if s.Note == "" {
		return Tree{}, nil
	}
	return parseCheckpoint(l.publicKey.origin(), s.Note)
}

// signHead returns s with a note for the current head.
func (l *Log) signHead(ctx context.Context, s signer, signed Tree) (signer, Tree, error) {
	if s.Unlogged {
		// A key signs only trees that hold its endorsement.
		event := Event{Action: SigningKeyRotated, Result: Done}
		if _, err := l.append(ctx, event, attachment{Endorsement: s.Endorsements[len(s.Endorsements)-1]}); err != nil {
			return s, Tree{}, err
		}
		s.Unlogged = false
	}
	h, err := l.storage.head(ctx)
	if err != nil {
		return s, Tree{}, err
	}
	tree := h.tree()
	if tree == signed {
		return s, tree, nil
	}
	if _, err := l.storage.proveGrowth(ctx, signed, tree); err != nil {
		return s, Tree{}, err
	}
	s.Note, err = s.sign(formatCheckpoint(l.publicKey.origin(), tree))
	return s, tree, err
}

func (s signer) checkpoint() Checkpoint {
	return Checkpoint{Note: s.Note, Endorsements: s.Endorsements}
}

func (s signer) sign(text string) (string, error) {
	key, err := note.NewSigner(s.PrivateKey)
	if err != nil {
		return "", fmt.Errorf("audit signing key: %w", backend.ErrCorrupt)
	}
	signed, err := note.Sign(&note.Note{Text: text}, key)
	return string(signed), err
}

// RotateKey replaces the signing key and returns the new one. The old key
// endorses it in the log, and is valid for no later checkpoint. After an error
// the key may have changed; the next checkpoint completes the rotation.
func (l *Log) RotateKey(ctx context.Context, by By) (PublicKey, error) {
	if err := by.Validate(); err != nil {
		return "", err
	}
	private, public, err := note.GenerateKey(rand.Reader, l.publicKey.origin())
	if err != nil {
		return "", err
	}
	if _, err := l.append(ctx, Event{Action: SigningKeyRotated, By: by, Result: Intended}, attachment{}); err != nil {
		return "", err
	}
	for attempt := 0; ; attempt++ {
		err := l.handOver(ctx, private, PublicKey(public))
		if errors.Is(err, backend.ErrConflict) {
			if err = backOff(ctx, attempt); err == nil {
				continue
			}
		}
		if err == nil {
			_, err = l.Checkpoint(ctx)
		}
		if err != nil {
			return "", err
		}
		return PublicKey(public), nil
	}
}

func (l *Log) handOver(ctx context.Context, private string, public PublicKey) error {
	if _, err := l.Checkpoint(ctx); err != nil {
		return err
	}
	s, row, err := l.readSigner(ctx)
	if err != nil {
		return err
	}
	if s.Unlogged {
		return backend.ErrConflict // another rotation is under way
	}
	if err := input.AtMost("signing key rotations", len(s.Endorsements)+1, maxRotations); err != nil {
		return err
	}
	signed, err := l.lastSigned(s)
	if err != nil {
		return err
	}
	endorsement, err := s.sign(formatEndorsement(public, signed.Size+1))
	if err != nil {
		return err
	}
	return l.swapSigner(ctx, row, signer{
		PrivateKey: private, Endorsements: slices.Concat(s.Endorsements, []string{endorsement}), Unlogged: true, Note: s.Note,
	})
}
