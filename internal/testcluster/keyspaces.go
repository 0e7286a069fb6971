package testcluster

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/gocql/gocql"

	"github.com/lethe/lethe/backend/scylla"
)

// CreateKeyspaces makes a uniquely named pair of keyspaces with Lethe's schema.
func CreateKeyspaces(ctx context.Context, session *gocql.Session, replicas int) (scylla.Config, error) {
	center, err := datacenter(ctx, session)
	if err != nil {
		return scylla.Config{}, err
	}
	name := "test_" + strings.ToLower(rand.Text())
	config := scylla.Config{Keyspace: name, KeysKeyspace: name + "_keys", Replication: map[string]int{center: replicas}}
	if err := scylla.ApplySchema(ctx, session, config); err != nil {
		return scylla.Config{}, errors.Join(err, DropKeyspaces(context.WithoutCancel(ctx), session, config))
	}
	return config, nil
}

// DropKeyspaces removes what [CreateKeyspaces] made.
func DropKeyspaces(ctx context.Context, session *gocql.Session, config scylla.Config) error {
	var err error
	for _, name := range []string{config.Keyspace, config.KeysKeyspace} {
		err = errors.Join(err, session.Query("DROP KEYSPACE IF EXISTS "+name).WithContext(ctx).Exec())
	}
	return err
}

// Keyspaces is [CreateKeyspaces] for a test. The session must still work when
// the test ends, so pass one that does not go through a proxy.
func Keyspaces(tb testing.TB, session *gocql.Session, replicas int) scylla.Config {
	tb.Helper()
	config, err := CreateKeyspaces(tb.Context(), session, replicas)
	if err != nil {
		tb.Fatalf("create keyspaces: %v", err)
	}
	tb.Cleanup(func() {
		if err := DropKeyspaces(context.WithoutCancel(tb.Context()), session, config); err != nil {
			tb.Errorf("drop keyspaces: %v", err)
		}
	})
	return config
}

// Tier is scylla.Open for a test.
func Tier(tb testing.TB, session *gocql.Session, config scylla.Config) *scylla.Tier {
	tb.Helper()
	tier, err := scylla.Open(tb.Context(), session, config)
	if err != nil {
		tb.Fatalf("open the cold tier: %v", err)
	}
	tb.Cleanup(func() { _ = tier.Close() })
	return tier
}

func datacenter(ctx context.Context, session *gocql.Session) (name string, err error) {
	err = session.Query("SELECT data_center FROM system.local WHERE key = 'local'").
		WithContext(ctx).Consistency(gocql.One).Scan(&name)
	return name, err
}
