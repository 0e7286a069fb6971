package scylla

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Config says where a store lives. The zero value is ready for [Open].
type Config struct {
	// Keyspace holds messages, indexes and the audit log. The default is "lethe".
	Keyspace string

	// KeysKeyspace holds wrapped keys, identities, holds and erasures, so that
	// they can be backed up and restored apart from the messages. The default is
	// Keyspace followed by "_keys".
	KeysKeyspace string

	// Replication is the number of replicas in each data center. With it,
	// [Schema] and [ApplySchema] create the keyspaces; without it, they must
	// exist. An existing keyspace is never changed.
	Replication map[string]int

	// DisableTablets makes [Schema] create the keyspaces without tablets, which
	// ScyllaDB 6.0 to 2025.3 needs for conditional writes. Cassandra rejects the
	// clause. [ApplySchema] adds it by itself where the server has tablets.
	DisableTablets bool
}

var keyspaceName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,47}$`)

// complete fills in the defaults and validates the result.
func (c Config) complete() (Config, error) {
	c.Keyspace = cmp.Or(c.Keyspace, "lethe")
	c.KeysKeyspace = cmp.Or(c.KeysKeyspace, c.Keyspace+"_keys")
	for _, name := range []string{c.Keyspace, c.KeysKeyspace} {
		if !keyspaceName.MatchString(name) {
			return c, fmt.Errorf("lethe: keyspace %q must be 1 to 48 lower-case letters, digits or underscores, a letter first", name)
		}
		if name == "system" || strings.HasPrefix(name, "system_") {
			return c, fmt.Errorf("lethe: keyspace %q is reserved for the server", name)
		}
	}
	if c.Keyspace == c.KeysKeyspace {
		return c, errors.New("lethe: Keyspace and KeysKeyspace must differ")
	}
	for datacenter, replicas := range c.Replication {
		if datacenter == "" || datacenter == "class" || replicas < 1 {
			return c, fmt.Errorf("lethe: Replication needs a data center and at least 1 replica, not %q: %d", datacenter, replicas)
		}
	}
	return c, nil
}
