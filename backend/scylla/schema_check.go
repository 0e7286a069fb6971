package scylla

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/gocql/gocql"

	"github.com/lethe/lethe/backend"
)

// checkSchema returns each table's gc_grace_seconds by its name.
func (c *client) checkSchema(ctx context.Context, config Config) (map[string]time.Duration, error) {
	behind, err := c.unversioned(ctx, config)
	if err != nil {
		return nil, err
	}
	if behind != "" {
		return nil, fmt.Errorf("%w: table %s.%s does not show schema version %d; run scylla.ApplySchema",
			backend.ErrUnsafe, behind, versionTable, schemaVersion)
	}
	grace := map[string]time.Duration{}
	for _, space := range config.keyspaces() {
		if err := c.checkDurable(ctx, space.name); err != nil {
			return nil, err
		}
		for _, table := range space.tables {
			if grace[table.name], err = c.checkTable(ctx, space.name, table); err != nil {
				return nil, err
			}
		}
	}
	return grace, nil
}

// unversioned names a keyspace that lacks the current schema, if there is one.
// It fails if any has a later schema.
func (c *client) unversioned(ctx context.Context, config Config) (behind string, err error) {
	for _, space := range config.keyspaces() {
		var version int
		query := statement{cql: "SELECT version FROM " + qualified(space.name, versionTable) + " WHERE id = 0"}
		err := c.readAll(ctx, query, func(rows *gocql.Iter) bool { return rows.Scan(&version) })
		switch {
		case err != nil && !hasCode(err, gocql.ErrCodeInvalid): // Invalid means no such table.
			return "", err
		case version > schemaVersion:
			return "", fmt.Errorf("%w: keyspace %s has schema version %d, and this release knows %d",
				backend.ErrNewerFormat, space.name, version, schemaVersion)
		case version < schemaVersion:
			behind = space.name
		}
	}
	return behind, nil
}

func (c *client) checkDurable(ctx context.Context, keyspace string) error {
	var durable bool
	query := bind("SELECT durable_writes FROM system_schema.keyspaces WHERE keyspace_name = ?", keyspace)
	if err := c.readAll(ctx, query, func(rows *gocql.Iter) bool { return rows.Scan(&durable) }); err != nil {
		return err
	}
	if !durable {
		return fmt.Errorf("%w: keyspace %s must have durable_writes = true", backend.ErrUnsafe, keyspace)
	}
	return nil
}

// columnRole is a column as system_schema.columns describes it.
type columnRole struct {
	cqlType, kind, order string
	position             int
}

func (l layout) roles() map[string]columnRole {
	roles := map[string]columnRole{l.value.name: {l.value.cqlType, "regular", "none", -1}}
	for i, c := range l.partition {
		roles[c.name] = columnRole{c.cqlType, "partition_key", "none", i}
	}
	for i, c := range l.clustering {
		roles[c.name] = columnRole{c.cqlType, "clustering", "asc", i}
	}
	return roles
}

func (c *client) checkTable(ctx context.Context, keyspace string, table layout) (grace time.Duration, err error) {
	const where = " WHERE keyspace_name = ? AND table_name = ?"
	found := map[string]columnRole{}
	query := bind("SELECT column_name, type, kind, clustering_order, position FROM system_schema.columns"+where, keyspace, table.name)
	err = c.readAll(ctx, query, func(rows *gocql.Iter) bool {
		var name string
		var role columnRole
		if !rows.Scan(&name, &role.cqlType, &role.kind, &role.order, &role.position) {
			return false
		}
		role.order = strings.ToLower(role.order) // ScyllaDB writes it in capitals.
		found[name] = role
		return true
	})
	if err != nil {
		return 0, err
	}
	var defaultTTL, graceSeconds int
	query = bind("SELECT default_time_to_live, gc_grace_seconds FROM system_schema.tables"+where, keyspace, table.name)
	if err := c.readAll(ctx, query, func(rows *gocql.Iter) bool { return rows.Scan(&defaultTTL, &graceSeconds) }); err != nil {
		return 0, err
	}

	var fault string
	switch {
	case len(found) == 0:
		fault = "is missing"
	case !maps.Equal(found, table.roles()):
		fault = "has other columns than scylla.Schema gives it"
	case defaultTTL != 0:
		fault = fmt.Sprintf("must have default_time_to_live = 0, not %d", defaultTTL)
	default:
		return time.Duration(graceSeconds) * time.Second, nil
	}
	return 0, fmt.Errorf("%w: table %s.%s %s", backend.ErrUnsafe, keyspace, table.name, fault)
}
