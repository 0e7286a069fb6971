package audit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lethe/lethe/internal/input"
)

// endorsementHeader has spaces, which no origin has, so an endorsement and a
// checkpoint are never taken for each other.
const endorsementHeader = "lethe audit key endorsement v1"

// PublicKey is an Ed25519 verifier key in the C2SP signed-note format. Its name
// is the log's origin.
type PublicKey string

func (k PublicKey) origin() string {
	origin, _, _ := strings.Cut(string(k), "+")
	return origin
}

// Checkpoint is a signed statement of the log's size and root.
type Checkpoint struct {
	// Note is in the C2SP tlog-checkpoint format.
	Note string `json:"note"`
	// Endorsements lead from the log's first key to later ones. Each is a note
	// in which one key signs the next.
	Endorsements []string `json:"endorsements,omitempty"`
}

// Verify checks the signature, given the log's first key, and returns what was
// signed.
func (c Checkpoint) Verify(first PublicKey) (Tree, error) {
	chain, err := newKeyChain(first, c.Endorsements...)
	if err != nil {
		return Tree{}, err
	}
	return chain.openCheckpoint(c.Note)
}

func formatCheckpoint(origin string, tree Tree) string {
	return fmt.Sprintf("%s\n%d\n%s\n", origin, tree.Size, tree.Root)
}

// parseCheckpoint reads a note without checking its signature.
func parseCheckpoint(origin, signed string) (Tree, error) {
	if lines := strings.SplitN(signed, "\n", 4); len(lines) == 4 {
		size, ok := parseSize(lines[1])
		root, err := tlog.ParseHash(lines[2])
		tree := Tree{Size: size, Root: root}
		if ok && err == nil && strings.HasPrefix(signed, formatCheckpoint(origin, tree)) {
			return tree, nil
		}
	}
	return Tree{}, forged("a checkpoint is malformed or belongs to another log")
}

func parseSize(text string) (int64, bool) {
	size, err := strconv.ParseUint(text, 10, 64)
	return int64(size), err == nil && size <= maxTreeSize
}

func formatEndorsement(next PublicKey, firstSize int64) string {
	return fmt.Sprintf("%s\n%s\n%d\n", endorsementHeader, next, firstSize)
}

// keyChain is a log's keys, oldest first. One key is valid for each size of the
// tree, so a retired key cannot sign for later entries.
type keyChain []chainLink

type chainLink struct {
	key         PublicKey
	verifier    note.Verifier
	firstSize   int64
	endorsement string
}

func newKeyChain(first PublicKey, endorsements ...string) (keyChain, error) {
	verifier, err := note.NewVerifier(string(first))
	if err != nil {
		return nil, input.Invalid("public key", "is not a signed-note verifier key")
	}
	chain := keyChain{{key: first, verifier: verifier}}
	for _, endorsement := range endorsements {
		if err := chain.extend(endorsement); err != nil {
			return nil, err
		}
	}
	return chain, nil
}

// extend adds the key that the newest key endorses. A repeat changes nothing.
func (c *keyChain) extend(endorsement string) error {
	if slices.ContainsFunc((*c)[1:], func(link chainLink) bool { return link.endorsement == endorsement }) {
		return nil
	}
	last := (*c)[len(*c)-1]
	signed, err := note.Open([]byte(endorsement), note.VerifierList(last.verifier))
	if err != nil {
		return forged("an endorsement is not signed by the key before it")
	}
	if lines := strings.Split(signed.Text, "\n"); len(lines) == 4 && lines[0] == endorsementHeader {
		verifier, err := note.NewVerifier(lines[1])
		firstSize, ok := parseSize(lines[2])
		if err == nil && ok && firstSize >= last.firstSize && verifier.Name() == last.key.origin() {
			*c = append(*c, chainLink{PublicKey(lines[1]), verifier, firstSize, endorsement})
			return nil
		}
	}
	return forged("an endorsement is malformed")
}

func (c keyChain) openCheckpoint(signed string) (Tree, error) {
	tree, err := parseCheckpoint(c[0].key.origin(), signed)
	if err != nil {
		return Tree{}, err
	}
	valid := c[0]
	for _, link := range c {
		if link.firstSize <= tree.Size {
			valid = link
		}
	}
	if _, err := note.Open([]byte(signed), note.VerifierList(valid.verifier)); err != nil {
		return Tree{}, forged("the checkpoint of size %d is not signed by the key for that size", tree.Size)
	}
	return tree, nil
}
