package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/subject"
)

const (
	purpose = "drafts"
	// burst is how many calls are timed as one, since a call is as short as reading
	// the clock a few times.
	burst = 128
)

// cipherCall seals or opens input. Its result is valid until the next call.
type cipherCall func(conversation string, seq uint64, input []byte) ([]byte, error)

type cipher struct {
	name       string
	seal, open cipherCall
}

func letheCipher(ctx context.Context, keys *keyring.Keyring) cipher {
	sealed, opened := make([]byte, 0, usualBody+keyring.MaxOverhead), make([]byte, 0, usualBody+keyring.MaxOverhead)
	binding := func(conversation string, seq uint64) keyring.Binding {
		return keyring.Binding{Owner: subject.Conversation(tenant, conversation), Purpose: purpose, Seq: seq}
	}
	return cipher{
		name: "lethe",
		seal: func(conversation string, seq uint64, input []byte) ([]byte, error) {
			return keys.Seal(ctx, sealed, input, binding(conversation, seq))
		},
		open: func(conversation string, seq uint64, input []byte) ([]byte, error) {
			return keys.Open(ctx, opened, input, binding(conversation, seq))
		},
	}
}

func tinkCipher(keys *tinkKeys) cipher {
	associated := appendText(make([]byte, 0, 128), purpose)
	return cipher{
		name: "tink",
		seal: func(conversation string, seq uint64, input []byte) ([]byte, error) {
			key, err := keys.of(conversation)
			if err != nil {
				return nil, err
			}
			return key.Encrypt(input, appendPlace(associated, conversation, seq))
		},
		open: func(conversation string, seq uint64, input []byte) ([]byte, error) {
			key, err := keys.of(conversation)
			if err != nil {
				return nil, err
			}
			return key.Decrypt(input, appendPlace(associated, conversation, seq))
		},
	}
}

// verify checks that sealed opens to body, and only in its own place.
func (c cipher) verify(conversation string, seq uint64, sealed, body []byte) error {
	if _, err := c.open(conversation, seq+1, sealed); err == nil {
		return errors.New("a ciphertext opened at another seq")
	}
	opened, err := c.open(conversation, seq, sealed)
	if err != nil {
		return err
	}
	return expect("body came back", bytes.Equal(opened, body), true)
}

// cipherWork returns one call to time, and the check of its last result.
type cipherWork func(c cipher, conversations []string) (call, check func() error, err error)

func opening(c cipher, conversations []string) (call, check func() error, err error) {
	body := bodyOf(0, 0, usualBody)
	sealed, err := c.seal(conversations[0], 1, body)
	call = func() error {
		opened, err := c.open(conversations[0], 1, sealed)
		if err == nil && len(opened) != len(body) {
			return errors.New("a body came back with another length")
		}
		return err
	}
	return call, func() error { return c.verify(conversations[0], 1, sealed, body) }, err
}

func sealing(c cipher, conversations []string) (call, check func() error, err error) {
	var (
		conversation string
		seq          uint64
		sealed       []byte
	)
	body, rng := bodyOf(0, 0, usualBody), seeded(0)
	for _, conversation := range conversations {
		if _, err := c.seal(conversation, 0, body); err != nil {
			return nil, nil, err
		}
	}
	call = func() (err error) {
		conversation, seq = conversations[rng.IntN(len(conversations))], seq+1
		sealed, err = c.seal(conversation, seq, body)
		return err
	}
	return call, func() error { return c.verify(conversation, seq, sealed, body) }, nil
}

func cipherDuel(keyCount int, work cipherWork) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		conversations := numbered("conversation-", t.scaled(keyCount))
		store, err := t.openEmbedded(ctx, lethe.Config{})
		if err != nil {
			return err
		}
		keys, err := newTinkKeys(newKeyset, nil)
		if err != nil {
			return err
		}
		var sides [2]side
		for i, c := range []cipher{letheCipher(ctx, store.Keys), tinkCipher(keys)} {
			call, check, err := work(c, conversations)
			if err != nil {
				return err
			}
			sides[i] = side{name: c.name, turn: inBursts(call), check: func(context.Context) error { return check() }}
		}
		a, b, err := t.duel(ctx, sides[0], sides[1])
		if err != nil {
			return err
		}
		return t.report(a.rate/b.rate, fmt.Sprintf("lethe %v %.2f allocs", a, a.allocs), fmt.Sprintf("tink %v %.2f allocs", b, b.allocs))
	}
}

func inBursts(call func() error) func(context.Context, time.Duration) (figures, error) {
	return func(ctx context.Context, length time.Duration) (figures, error) {
		f, err := drive(ctx, 1, after(length), func(int) error {
			for range burst {
				if err := call(); err != nil {
					return err
				}
			}
			return nil
		})
		return figures{rate: f.rate * burst, p50: f.p50 / burst, p99: f.p99 / burst, allocs: f.allocs / burst}, err
	}
}
