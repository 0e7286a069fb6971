// Package scylla keeps Lethe's cold tier and tables in ScyllaDB or Cassandra.
//
// Apply the schema once, with [ApplySchema] or by giving [Schema] to a DBA. Then
// [Open] a tier on the host's session and pass it to backend.Join.
//
// Every statement runs at QUORUM, and conditional ones at SERIAL, whatever the
// session's defaults; its retry policy is not used. Three things are left to
// the operator:
//
//   - By default both servers acknowledge a write before they flush the commit
//     log. Set commitlog_sync to batch if all replicas can lose power together.
//   - Repair within gc_grace_seconds, or deleted rows can come back.
//   - Do not use time-window compaction: a record's write timestamp is its
//     revision, not a time.
//
// The package is tested on Cassandra 5. It is written for ScyllaDB too, but has
// not been run against it.
package scylla

import (
	"context"

	"github.com/gocql/gocql"

	"github.com/lethe/lethe/backend"
)

// Tier is the durable half of a production backend.
type Tier struct {
	client     *client
	records    recordStatements
	keys, data *table
}

var _ backend.ColdTier = (*Tier)(nil)

// Open checks the schema and returns a tier that uses session. A missing or
// altered table is [backend.ErrUnsafe], and a schema from a later version of
// Lethe is [backend.ErrNewerFormat].
func Open(ctx context.Context, session *gocql.Session, config Config) (*Tier, error) {
	c, config, err := connect(session, config)
	if err != nil {
		return nil, err
	}
	grace, err := c.checkSchema(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Tier{
		client:  c,
		records: newRecordStatements(qualified(config.Keyspace, recordsTable)),
		keys:    newTable(c, qualified(config.KeysKeyspace, keysTable), grace[keysTable]),
		data:    newTable(c, qualified(config.Keyspace, dataTable), grace[dataTable]),
	}, nil
}

// Keys returns the table in Config.KeysKeyspace.
func (t *Tier) Keys() backend.Table { return t.keys }

// Data returns the table in Config.Keyspace.
func (t *Tier) Data() backend.Table { return t.data }

// Close makes later calls fail with [backend.ErrClosed]. The session stays open.
func (t *Tier) Close() error {
	t.client.closed.Store(true)
	return nil
}
