package audit

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	merkleproof "github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

func rawPath(path []tlog.Hash) [][]byte {
	var raw [][]byte
	for _, hash := range path {
		raw = append(raw, hash[:])
	}
	return raw
}

func throughJSON[T any](t *testing.T, value T) (decoded T) {
	require.NoError(t, json.Unmarshal(must(json.Marshal(value))(t), &decoded))
	return decoded
}

func TestProofsPassASecondImplementation(t *testing.T) {
	ctx, hasher := t.Context(), rfc6962.DefaultHasher
	k := open(t, newBackend(t), Config{})
	reference := testonly.New(hasher)
	checkpoints := []Checkpoint{must(k.Checkpoint(ctx))(t)}
	for _, count := range []int{1, 1, 1, 1, 3, 1, 1, 7, 15, 2, 32} {
		fill(t, k, count, 3)
		checkpoints = append(checkpoints, must(k.Checkpoint(ctx))(t))
		tree := must(checkpoints[len(checkpoints)-1].Verify(k.PublicKey()))(t)
		for index := range tree.Size {
			proof := throughJSON(t, must(k.ProveInclusion(ctx, index))(t))
			require.Equal(t, index, must(proof.Verify(k.PublicKey()))(t).Index)
			require.NoError(t, merkleproof.VerifyInclusion(hasher,
				uint64(index), uint64(tree.Size), hasher.HashLeaf([]byte(proof.Leaf)), rawPath(proof.Path), tree.Root[:]))
			if uint64(index) == reference.Size() {
				reference.AppendData([]byte(proof.Leaf))
			}
		}
		require.Equal(t, reference.Hash(), tree.Root[:])
		for _, checkpoint := range checkpoints {
			proof := throughJSON(t, must(k.ProveConsistency(ctx, checkpoint))(t))
			older, newer, err := proof.Verify(k.PublicKey())
			require.NoError(t, err)
			require.Equal(t, tree, newer)
			require.NoError(t, merkleproof.VerifyConsistency(hasher,
				uint64(older.Size), uint64(newer.Size), rawPath(proof.Path), older.Root[:], newer.Root[:]))
		}
	}
}

func TestCheckpointIsASignedNote(t *testing.T) {
	k := open(t, newBackend(t), Config{Origin: "chat.example.com/audit"})
	add(t, k, HoldPlaced, alice)
	proof := must(k.ProveInclusion(t.Context(), 0))(t)
	verifier := must(note.NewVerifier(string(k.PublicKey())))(t)
	opened := must(note.Open([]byte(proof.Checkpoint.Note), note.VerifierList(verifier)))(t)
	root := sha256.Sum256([]byte("\x00" + proof.Leaf))
	require.Equal(t, "chat.example.com/audit\n1\n"+base64.StdEncoding.EncodeToString(root[:])+"\n", opened.Text)
}

func TestChangedProofsFail(t *testing.T) {
	ctx := t.Context()
	k, stranger := open(t, newBackend(t), Config{Origin: "o"}), open(t, newBackend(t), Config{Origin: "o"})
	fill(t, k, 3, 1)
	older := must(k.Checkpoint(ctx))(t)
	fill(t, k, 4, 1)
	for name, change := range map[string]func(*InclusionProof){
		"leaf":     func(p *InclusionProof) { p.Leaf = strings.Replace(p.Leaf, "done", "failed", 1) },
		"index":    func(p *InclusionProof) { p.Index++ },
		"negative": func(p *InclusionProof) { p.Index = -1 },
		"path":     func(p *InclusionProof) { p.Path = p.Path[1:] },
		"size":     func(p *InclusionProof) { p.Checkpoint.Note = strings.Replace(p.Checkpoint.Note, "\n7\n", "\n8\n", 1) },
	} {
		proof := must(k.ProveInclusion(ctx, 2))(t)
		change(&proof)
		_, err := proof.Verify(k.PublicKey())
		require.ErrorIs(t, err, ErrTampered, name)
	}
	_, err := older.Verify(stranger.PublicKey())
	require.ErrorIs(t, err, ErrTampered)
	_, err = k.ProveInclusion(ctx, 7)
	require.ErrorIs(t, err, input.ErrInvalid)

	growth := must(k.ProveConsistency(ctx, older))(t)
	_, _, err = ConsistencyProof{Older: growth.Newer, Newer: growth.Older, Path: growth.Path}.Verify(k.PublicKey())
	require.ErrorIs(t, err, ErrTampered)
	growth.Path[0][0] ^= 1
	_, _, err = growth.Verify(k.PublicKey())
	require.ErrorIs(t, err, ErrTampered)
}

func TestRotationNeedsOnlyTheFirstKey(t *testing.T) {
	ctx, be := t.Context(), newBackend(t)
	bucket, _ := newDirectory(t)
	k := open(t, be, Config{Bucket: bucket})
	add(t, k, HoldPlaced, alice)
	require.NoError(t, k.Publish(ctx))
	early := must(k.ProveInclusion(ctx, 0))(t)
	retired, _, err := k.readSigner(ctx)
	require.NoError(t, err)

	keys := []PublicKey{k.PublicKey(), must(k.RotateKey(ctx, officer))(t), must(k.RotateKey(ctx, officer))(t)}
	require.Equal(t, keys, must(k.PublicKeys(ctx))(t))
	require.NoError(t, k.Publish(ctx))
	must(early.Verify(keys[0]))(t)
	must(must(k.ProveInclusion(ctx, 0))(t).Verify(keys[0]))(t)
	_, tree, err := must(k.ProveConsistency(ctx, early.Checkpoint))(t).Verify(keys[0])
	require.NoError(t, err)
	report := must(VerifyBucket(ctx, bucket, keys[0], VerifyOptions{}))(t)
	require.Equal(t, tree, must(report.Checkpoint.Verify(keys[0]))(t))

	_, err = Checkpoint{Note: report.Checkpoint.Note}.Verify(keys[0])
	require.ErrorIs(t, err, ErrTampered, "the newest key signed it")
	stale := must(retired.sign(formatCheckpoint(keys[0].origin(), tree)))(t)
	_, err = Checkpoint{Note: stale, Endorsements: report.Checkpoint.Endorsements}.Verify(keys[0])
	require.ErrorIs(t, err, ErrTampered, "a retired key signed it")
}

func TestInterruptedRotationIsCompleted(t *testing.T) {
	for _, applied := range []bool{false, true} {
		for failAt, failed := 0, true; failed; failAt++ {
			be := newBackend(t)
			bucket, _ := newDirectory(t)
			keys, data := &tappedTable{Table: be.Keys}, &tappedTable{Table: be.Data}
			k := open(t, &backend.Backend{Keys: keys, Data: data}, Config{})
			writes := 0
			keys.tap = func(_ context.Context, _ string, swap func() error) error {
				if writes++; writes <= failAt {
					return swap()
				}
				if writes == failAt+1 && applied {
					_ = swap()
				}
				return backend.ErrClosed
			}
			data.tap = keys.tap
			_, err := k.RotateKey(t.Context(), officer)
			failed = err != nil

			k = open(t, be, Config{Bucket: bucket})
			add(t, k, HoldPlaced, alice)
			require.NoError(t, k.Publish(t.Context()))
			report := must(VerifyBucket(t.Context(), bucket, k.PublicKey(), VerifyOptions{}))(t)
			require.Len(t, must(k.PublicKeys(t.Context()))(t), 1+len(report.Checkpoint.Endorsements))
			require.Zero(t, report.Unsigned)
		}
	}
}

func TestEvidence(t *testing.T) {
	k := open(t, newBackend(t), Config{})
	evidence := Evidence{Document: []byte(`{"b": 1.50, "a": ["\u00e9", 1E3]}`), Subject: alice, By: officer, Ref: "order-9"}
	proof := throughJSON(t, must(k.Anchor(t.Context(), evidence))(t))

	const canonical = `{"a":["é",1000],"b":1.5}`
	entry := must(proof.VerifyEvidence(k.PublicKey(), []byte(canonical)))(t)
	require.Equal(t, Hash(sha256.Sum256([]byte(canonical))), entry.Digest)
	require.Equal(t, "order-9", entry.Ref)
	_, err := proof.VerifyEvidence(k.PublicKey(), []byte(`{"a":["é",1000],"b":1.6}`))
	require.ErrorIs(t, err, ErrTampered)

	for _, document := range []string{
		"", "secret", `{"secret":1,"secret":2}`, `"\ud800"`, "\"\xff\"", `[1,]`, fmt.Sprint(int64(1) << 53), `{"id":[-12345678901234567890123]}`,
	} {
		evidence.Document = []byte(document)
		_, err := k.Anchor(t.Context(), evidence)
		require.ErrorIs(t, err, input.ErrInvalid, document)
		require.NotContains(t, err.Error(), "secret")
	}
}
