package scylla

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gocql/gocql"
)

const schemaVersion = 1

const (
	recordsTable = "records"
	dataTable    = "data"
	keysTable    = "keys"
	versionTable = "lethe_schema"
)

type column struct{ name, cqlType string }

// layout describes a table, for creating it and for checking it.
type layout struct {
	name                  string
	partition, clustering []column
	value                 column
	options               string
}

type keyspace struct {
	name   string
	tables []layout
}

func (c Config) keyspaces() []keyspace {
	records := layout{
		name:       recordsTable,
		partition:  []column{{"tenant", "blob"}, {"conversation", "blob"}, {"bucket", "bigint"}},
		clustering: []column{{"seq", "bigint"}, {"id", "blob"}},
		value:      column{"record", "blob"},
	}
	version := layout{name: versionTable, partition: []column{{"id", "int"}}, value: column{"version", "int"}}
	return []keyspace{
		{c.Keyspace, []layout{records, mapLayout(dataTable), version}},
		{c.KeysKeyspace, []layout{mapLayout(keysTable), version}},
	}
}

func mapLayout(name string) layout {
	return layout{
		name:       name,
		partition:  []column{{"part", "blob"}},
		clustering: []column{{"name", "blob"}},
		value:      column{"value", "blob"},
		// Rows are overwritten, and levelling merges old values away soonest.
		options: " AND compaction = {'class': 'LeveledCompactionStrategy'}",
	}
}

// Schema returns the statements that create the schema, in order and without
// semicolons. Running them again changes nothing.
func Schema(config Config) ([]string, error) {
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	var statements, stamps []string
	for _, space := range config.keyspaces() {
		if len(config.Replication) > 0 {
			statements = append(statements, createKeyspace(space.name, config))
		}
		for _, table := range space.tables {
			statements = append(statements, table.create(space.name))
		}
		// With the version as its timestamp, an older release cannot lower it.
		stamps = append(stamps, fmt.Sprintf("UPDATE %s USING TIMESTAMP %d SET version = %[2]d WHERE id = 0",
			qualified(space.name, versionTable), schemaVersion))
	}
	return append(statements, stamps...), nil
}

// ApplySchema runs the statements of [Schema], then checks the result as [Open]
// does. It can be repeated, also after a failure. Run it from one process at a
// time: Cassandra does not order concurrent schema changes.
func ApplySchema(ctx context.Context, session *gocql.Session, config Config) error {
	c, config, err := connect(session, config)
	if err != nil {
		return err
	}
	if _, err := c.unversioned(ctx, config); err != nil {
		return err
	}
	if config.DisableTablets, err = c.hasTablets(ctx); err != nil {
		return err
	}
	statements, err := Schema(config)
	if err != nil {
		return err
	}
	for _, cql := range statements {
		if err := c.write(ctx, []statement{{cql: cql}}); err != nil {
			return fmt.Errorf("%s: %w", cql, err)
		}
	}
	_, err = c.checkSchema(ctx, config)
	return err
}

func (c *client) hasTablets(ctx context.Context) (bool, error) {
	probe := statement{cql: "SELECT initial_tablets FROM system_schema.scylla_keyspaces LIMIT 1"}
	err := c.readAll(ctx, probe, func(*gocql.Iter) bool { return false })
	if hasCode(err, gocql.ErrCodeInvalid) {
		return false, nil
	}
	return err == nil, err
}

func createKeyspace(name string, config Config) string {
	var cql strings.Builder
	fmt.Fprintf(&cql, `CREATE KEYSPACE IF NOT EXISTS "%s" WITH replication = {'class': 'NetworkTopologyStrategy'`, name)
	for _, datacenter := range slices.Sorted(maps.Keys(config.Replication)) {
		fmt.Fprintf(&cql, ", '%s': %d", strings.ReplaceAll(datacenter, "'", "''"), config.Replication[datacenter])
	}
	cql.WriteString("} AND durable_writes = true")
	if config.DisableTablets {
		cql.WriteString(" AND tablets = {'enabled': false}")
	}
	return cql.String()
}

func (l layout) create(keyspace string) string {
	var definitions, names []string
	for _, c := range slices.Concat(l.partition, l.clustering, []column{l.value}) {
		definitions = append(definitions, c.name+" "+c.cqlType)
		names = append(names, c.name)
	}
	partitionKey := "(" + strings.Join(names[:len(l.partition)], ", ") + ")"
	key := append([]string{partitionKey}, names[len(l.partition):len(names)-1]...)
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s, PRIMARY KEY (%s)) WITH default_time_to_live = 0%s",
		qualified(keyspace, l.name), strings.Join(definitions, ", "), strings.Join(key, ", "), l.options)
}

// qualified quotes the keyspace, which may be a reserved word.
func qualified(keyspace, table string) string { return `"` + keyspace + `".` + table }
