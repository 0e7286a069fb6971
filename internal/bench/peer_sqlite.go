package main

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"path/filepath"
	"time"

	"github.com/mattn/go-sqlite3"
	"github.com/tink-crypto/tink-go/v2/aead"
	"github.com/tink-crypto/tink-go/v2/keyset"
	"github.com/tink-crypto/tink-go/v2/tink"

	"github.com/lethe/lethe/archive"
)

// Messages are clustered by conversation and seq. A record is one column, since
// each column read costs calls into C.
const sqliteSchema = `
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA cache_size = -73728;
PRAGMA mmap_size = 1073741824;
CREATE TABLE IF NOT EXISTS keysets (conversation TEXT PRIMARY KEY, wrapped BLOB) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS dedup (name TEXT PRIMARY KEY, seq INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS messages (conversation TEXT, seq INTEGER, record BLOB, PRIMARY KEY (conversation, seq)) WITHOUT ROWID;`

// sqliteStore uses the driver without database/sql, which would only add to its
// time. It serves one goroutine.
type sqliteStore struct {
	dir        string
	master     tink.AEAD
	conn       *sqlite3.SQLiteConn
	statements map[string]*sqlite3.SQLiteStmt
	keys       *tinkKeys
}

func (t *trial) openSQLite() (*sqliteStore, error) {
	dir, err := t.tempDir()
	if err != nil {
		return nil, err
	}
	handle, err := newKeyset("")
	if err != nil {
		return nil, err
	}
	s := &sqliteStore{dir: dir}
	if s.master, err = aead.New(handle); err != nil {
		return nil, err
	}
	t.onExit(s.close)
	return s, s.reopen()
}

// reopen starts with empty caches.
func (s *sqliteStore) reopen() error {
	if err := s.close(); err != nil {
		return err
	}
	conn, err := new(sqlite3.SQLiteDriver).Open(filepath.Join(s.dir, "chat.db") + "?_mutex=no")
	if err != nil {
		return err
	}
	s.conn, s.statements = conn.(*sqlite3.SQLiteConn), map[string]*sqlite3.SQLiteStmt{}
	if _, err := s.conn.Exec(sqliteSchema, nil); err != nil {
		return err
	}
	s.keys, err = newTinkKeys(s.keyset, nil)
	return err
}

func (s *sqliteStore) close() (err error) {
	if s.conn == nil {
		return nil
	}
	for _, statement := range s.statements {
		err = errors.Join(err, statement.Close())
	}
	err = errors.Join(err, s.conn.Close())
	s.conn = nil
	return err
}

// query runs a statement, prepared once, and calls visit with each row. It takes no
// context, because one that can be cancelled slows the driver down.
func (s *sqliteStore) query(text string, visit func([]driver.Value) error, args ...driver.Value) (err error) {
	statement := s.statements[text]
	if statement == nil {
		prepared, err := s.conn.Prepare(text)
		if err != nil {
			return err
		}
		statement = prepared.(*sqlite3.SQLiteStmt)
		s.statements[text] = statement
	}
	rows, err := statement.Query(args)
	if err != nil {
		return err
	}
	row := make([]driver.Value, len(rows.Columns()))
	for err == nil {
		if err = rows.Next(row); err == nil {
			err = visit(row)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return errors.Join(err, rows.Close())
}

// keyset unwraps a conversation's keyset, or makes and stores one.
func (s *sqliteStore) keyset(conversation string) (handle *keyset.Handle, err error) {
	err = s.query("SELECT wrapped FROM keysets WHERE conversation = ?", func(row []driver.Value) (err error) {
		handle, err = keyset.ReadWithAssociatedData(keyset.NewBinaryReader(bytes.NewReader(row[0].([]byte))), s.master, []byte(conversation))
		return err
	}, conversation)
	if err != nil || handle != nil {
		return handle, err
	}
	if handle, err = newKeyset(conversation); err != nil {
		return nil, err
	}
	var wrapped bytes.Buffer
	if err := handle.WriteWithAssociatedData(keyset.NewBinaryWriter(&wrapped), s.master, []byte(conversation)); err != nil {
		return nil, err
	}
	return handle, s.query("INSERT INTO keysets VALUES (?, ?)", nil, conversation, wrapped.Bytes())
}

// fill stores a history in the order of the primary key, which suits SQLite best.
func (s *sqliteStore) fill(ctx context.Context, h history) error {
	if err := s.query("BEGIN", nil); err != nil {
		return err
	}
	for i, name := range h.names {
		for index := range h.each {
			draft, seq := draftOf(name, i, index, usualBody), int64(index+1)
			record, err := s.keys.seal(&draft, uint64(seq))
			if err != nil {
				return err
			}
			err = errors.Join(ctx.Err(),
				s.query("INSERT INTO messages VALUES (?, ?, ?)", nil, name, seq, record),
				s.query("INSERT INTO dedup VALUES (?, ?)", nil, dedupKey(&draft), seq))
			if err != nil {
				return err
			}
		}
	}
	_, err := s.conn.Exec("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)", nil)
	return err
}

func (s *sqliteStore) page(_ context.Context, conversation string, from uint64) ([]archive.Message, error) {
	reader, err := s.keys.reader(conversation)
	if err != nil {
		return nil, err
	}
	messages, now := make([]archive.Message, 0, pageSize), time.Now()
	err = s.query("SELECT seq, record FROM messages WHERE conversation = ? AND seq > ? ORDER BY seq LIMIT ?", func(row []driver.Value) error {
		message, err := reader.open(uint64(row[0].(int64)), row[1].([]byte))
		if message.ExpiresAt.After(now) {
			messages = append(messages, message)
		}
		return err
	}, conversation, int64(from), int64(pageSize))
	return messages, err
}
