package audit

import (
	"crypto/x509"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func FuzzRows(f *testing.F) {
	var tree frontier
	for range 3 {
		f.Add(must(newBlock(&tree, []record{{leaf: []byte("{}"), sealed: []byte("s")}, {}, {}}).encode())(f))
		f.Add(must(tree.encode())(f))
	}
	f.Add(must(cursor(7).encode())(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, ok := parseBlock(data); ok {
			require.Equal(t, data, must(b.encode())(t))
			b.leafHash(b.end() - 1)
		}
		if tree, ok := parseFrontier(data); ok {
			require.Equal(t, data, must(tree.encode())(t))
			tree.push(tree.root(), nil)
		}
		if c, ok := parseCursor(data); ok {
			require.Equal(t, data, must(c.encode())(t))
		}
	})
}

func FuzzBundle(f *testing.F) {
	f.Add(string(line{}.appendTo([]byte("{}\n"))))
	f.Add(folder("f/").bundle(3, 6))
	f.Fuzz(func(t *testing.T, text string) {
		if lines, ok := parseBundle([]byte(text)); ok {
			var again []byte
			for _, l := range lines {
				again = l.appendTo(again)
			}
			require.Equal(t, text, string(again))
		}
		if from, to, ok := folder("f/").parseBundleName(text); ok {
			require.Equal(t, from/pageSize, (to-1)/pageSize)
		}
	})
}

// FuzzLeafField shows that no input makes the quick reader see another field.
func FuzzLeafField(f *testing.F) {
	f.Add(`","subject":"00`, "subject")
	f.Add(`\`, `x"actor`)
	f.Fuzz(func(t *testing.T, text, countName string) {
		data := must(json.Marshal(leaf{
			Version: leafVersion, Action: HoldPlaced, Tenant: text, Ref: text, Counts: map[string]int64{countName: 1},
		}))(t)
		require.NotContains(t, string(data), "\n")
		require.EqualValues(t, HoldPlaced, leafField(data, "action"))
		require.Empty(t, leafField(data, "subject"))
		require.Empty(t, leafField(data, "actor"))
		if utf8.ValidString(text) {
			require.Equal(t, text, must(parseLeaf(data))(t).Ref)
		}
	})
}

// FuzzProof shows that a proof which verifies is about the entry that was recorded.
func FuzzProof(f *testing.F) {
	// Fixed keys, since every fuzzing process must build the same proof.
	newKey := func(seed string) (signer, PublicKey) {
		private, public, err := note.GenerateKey(strings.NewReader(strings.Repeat(seed, 32)), "o")
		require.NoError(f, err)
		return signer{PrivateKey: private}, PublicKey(public)
	}
	first, firstKey := newKey("1")
	second, secondKey := newKey("2")
	genuine := InclusionProof{Leaf: `{"v":1}`, Path: []tlog.Hash{{1}}}
	tree := Tree{Size: 2, Root: tlog.NodeHash(tlog.RecordHash([]byte(genuine.Leaf)), genuine.Path[0])}
	genuine.Checkpoint = Checkpoint{
		Note:         must(second.sign(formatCheckpoint("o", tree)))(f),
		Endorsements: []string{must(first.sign(formatEndorsement(secondKey, 1)))(f)},
	}
	must(genuine.Verify(firstKey))(f)
	f.Add(must(json.Marshal(genuine))(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		var proof InclusionProof
		_ = json.Unmarshal(data, &proof)
		if _, err := proof.Verify(firstKey); err == nil {
			require.Equal(t, genuine.Leaf, proof.Leaf)
		} else {
			require.ErrorIs(t, err, ErrTampered)
		}
	})
}

func FuzzOutsideInput(f *testing.F) {
	f.Add([]byte(`{"a":[1,2.5e3,"\u00e9"]}`))
	f.Add([]byte("\x30\x09\x30\x03\x02\x01\x00\x30\x02\x1f\x80"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if digest, err := digestDocument(data); err == nil {
			require.Equal(t, digest, must(digestDocument(append([]byte(" "), data...)))(t))
		}
		_, err := checkTimestamp(data, nil, x509.NewCertPool())
		require.Error(t, err)
	})
}
