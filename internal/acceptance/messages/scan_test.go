package messages

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend/scylla"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/internal/testcluster"
	"github.com/lethe/lethe/internal/testserver"
)

// marker is in every body and id that must not be found.
const marker = "Zq7-private-Xw9"

// disguises returns the marker as it is, in hex, and in base64 at each alignment.
func disguises() []string {
	forms := []string{marker, hex.EncodeToString([]byte(marker))}
	for shift := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(marker[shift:shift+12])))
	}
	return forms
}

// sightings are the places that hold the marker.
type sightings []string

func (s *sightings) look(place string, data []byte) {
	for _, form := range disguises() {
		if bytes.Contains(data, []byte(form)) {
			*s = append(*s, place)
			return
		}
	}
}

// scan looks through all of a site's storage. Of servers it sees only the rows.
func scan(t *testing.T, site *storetest.Site) (inFiles, inRows sightings) {
	if site.Redis != nil {
		return nil, append(scanRedis(t, site.Redis.Addr), scanCQL(t, site.Keyspaces)...)
	}
	return scanDirectories(t, site.DataDir, site.KeyDir)
}

func scanRedis(t *testing.T, addr string) (found sightings) {
	ctx, client := t.Context(), goredis.NewClient(&goredis.Options{Addr: addr})
	defer func() { require.NoError(t, client.Close()) }()
	require.NoError(t, client.ConfigSet(ctx, "rdbcompression", "no").Err())
	keys, err := client.Keys(ctx, "*").Result()
	require.NoError(t, err)
	require.NotEmpty(t, keys)
	for _, key := range keys {
		dump, err := client.Dump(ctx, key).Result()
		if !errors.Is(err, goredis.Nil) {
			require.NoError(t, err)
		}
		found.look(strconv.Quote(key), []byte(key+dump))
	}
	return found
}

func scanCQL(t *testing.T, config scylla.Config) (found sightings) {
	session := testcluster.Session(t, testserver.SharedCQL(t).Addr)
	for _, keyspace := range []string{config.Keyspace, cmp.Or(config.KeysKeyspace, config.Keyspace+"_keys")} {
		tables, err := session.Query("SELECT table_name FROM system_schema.tables WHERE keyspace_name = ?", keyspace).Iter().SliceMap()
		require.NoError(t, err)
		require.NotEmpty(t, tables)
		for _, table := range tables {
			name := fmt.Sprint(keyspace, ".", table["table_name"])
			rows, err := session.Query("SELECT * FROM " + name).Iter().SliceMap()
			require.NoError(t, err)
			for _, row := range rows {
				found.look(name, fmt.Appendf(nil, "%s", row))
			}
		}
	}
	return found
}

// pebbleLog keeps Pebble's progress out of the test's output.
type pebbleLog struct{ *testing.T }

func (pebbleLog) Infof(string, ...any) {}

// scanDirectories looks at the name and bytes of every file, and at every row as
// Pebble decodes it, which undoes any compression and the sharing of key prefixes.
func scanDirectories(t *testing.T, dirs ...string) (inFiles, inRows sightings) {
	for _, dir := range dirs {
		root := filepath.Join(t.TempDir(), "copy")
		require.NoError(t, os.CopyFS(root, os.DirFS(dir)))
		var database string
		require.NoError(t, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			if inFiles.look(name, []byte(name)); err != nil || entry.IsDir() {
				return err
			}
			if strings.HasPrefix(entry.Name(), "MANIFEST") {
				database = filepath.Dir(name)
			}
			data, err := os.ReadFile(name)
			inFiles.look(name, data)
			return err
		}))
		db, err := pebble.Open(database, &pebble.Options{ReadOnly: true, Logger: pebbleLog{t}})
		require.NoError(t, err)
		rows, err := db.NewIter(nil)
		require.NoError(t, err)
		require.True(t, rows.First(), "no rows in %s", dir)
		for ; rows.Valid(); rows.Next() {
			inRows.look(fmt.Sprintf("key %q", rows.Key()), rows.Key())
			inRows.look(fmt.Sprintf("value of %q", rows.Key()), rows.Value())
		}
		require.NoError(t, rows.Close())
		require.NoError(t, db.Close())
	}
	return inFiles, inRows
}
