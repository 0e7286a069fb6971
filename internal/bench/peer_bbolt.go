package main

import (
	"context"
	"encoding/binary"
	"errors"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/lethe/lethe/archive"
)

var (
	boltMessages = []byte("messages")
	boltHeads    = []byte("heads")
	boltDedup    = []byte("dedup")
)

// boltLog shares flushes between writers through bbolt's Batch.
type boltLog struct {
	db   *bolt.DB
	keys *tinkKeys
}

func openBolt(_ context.Context, t *trial, tr traffic) (chatLog, error) {
	dir, err := t.tempDir()
	if err != nil {
		return nil, err
	}
	// None of these options weakens durability: the free list is rebuilt on opening.
	db, err := bolt.Open(filepath.Join(dir, "chat.db"), 0o600, &bolt.Options{
		NoFreelistSync: true, FreelistType: bolt.FreelistMapType, InitialMmapSize: 1 << 30,
	})
	if err != nil {
		return nil, err
	}
	t.onExit(db.Close)
	db.MaxBatchSize, db.MaxBatchDelay = usualWriters, time.Millisecond
	keys, err := newTinkKeys(newKeyset, tr.conversations)
	if err != nil {
		return nil, err
	}
	return &boltLog{db, keys}, db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{boltMessages, boltHeads, boltDedup} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *boltLog) append(_ context.Context, _ int, draft *archive.Draft) (seq uint64, err error) {
	conversation, repeat := []byte(draft.Conversation), []byte(dedupKey(draft))
	err = l.db.Batch(func(tx *bolt.Tx) error {
		heads, dedup := tx.Bucket(boltHeads), tx.Bucket(boltDedup)
		if seq = 0; dedup.Get(repeat) != nil {
			return nil
		}
		if head := heads.Get(conversation); head != nil {
			seq = binary.BigEndian.Uint64(head)
		}
		seq++
		record, err := l.keys.seal(draft, seq)
		if err != nil {
			return err
		}
		place := appendPlace(make([]byte, 0, 48), draft.Conversation, seq)
		head := place[len(place)-8:]
		return errors.Join(tx.Bucket(boltMessages).Put(place, record), heads.Put(conversation, head), dedup.Put(repeat, head))
	})
	return seq, err
}

func (l *boltLog) body(_ context.Context, conversation string, seq uint64) (body []byte, err error) {
	err = l.db.View(func(tx *bolt.Tx) error {
		body, err = l.keys.body(conversation, seq, tx.Bucket(boltMessages).Get(appendPlace(nil, conversation, seq)))
		return err
	})
	return body, err
}

func (l *boltLog) count(context.Context) (total int, err error) {
	err = l.db.View(func(tx *bolt.Tx) error {
		total = tx.Bucket(boltMessages).Stats().KeyN
		return nil
	})
	return total, err
}
