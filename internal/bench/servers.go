package main

import (
	"context"
	"fmt"

	"github.com/gocql/gocql"
	goredis "github.com/redis/go-redis/v9"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/backend/redis"
	"github.com/lethe/lethe/backend/scylla"
	"github.com/lethe/lethe/internal/testcluster"
	"github.com/lethe/lethe/internal/testserver"
	"github.com/lethe/lethe/keyring/kms"
)

// connectCQL starts the run's Cassandra on first use.
func (t *trial) connectCQL() (session *gocql.Session, err error) {
	if t.cql == "" {
		if t.cassandra, err = testserver.StartCassandra(testserver.CassandraConfig{FullSpeed: true}); err != nil {
			return nil, err
		}
		t.cql = t.cassandra.Addr
	}
	if session, err = testcluster.Connect(t.cql); err != nil {
		return nil, err
	}
	t.onExit(func() error {
		session.Close()
		return nil
	})
	return session, nil
}

// keyspaces is a fresh pair of keyspaces with Lethe's schema.
type keyspaces struct {
	scylla.Config
	session *gocql.Session
}

func (t *trial) createKeyspaces(ctx context.Context) (k keyspaces, err error) {
	if k.session, err = t.connectCQL(); err != nil {
		return k, err
	}
	if k.Config, err = testcluster.CreateKeyspaces(ctx, k.session, 1); err == nil {
		t.onExit(func() error { return testcluster.DropKeyspaces(context.WithoutCancel(ctx), k.session, k.Config) })
	}
	return k, err
}

func (k keyspaces) expectRows(ctx context.Context, table string, want int) error {
	var rows int
	if err := k.session.Query(fmt.Sprintf("SELECT COUNT(*) FROM %s.%s", k.Keyspace, table)).WithContext(ctx).Scan(&rows); err != nil {
		return err
	}
	return expect("archived rows", rows, want)
}

// startRedis starts a server or a cluster that flushes every write. Each side has
// its own, so that neither waits for a rewrite of the other's files.
func (t *trial) startRedis(cluster bool) (addrs []string, err error) {
	if cluster {
		servers, err := testserver.StartRedisCluster(testserver.RedisConfig{})
		if err != nil {
			return nil, err
		}
		t.onExit(servers.Close)
		return servers.Addrs(), nil
	}
	server, err := testserver.StartRedis(testserver.RedisConfig{})
	if err != nil {
		return nil, err
	}
	t.onExit(server.Close)
	return []string{server.Addr}, nil
}

// connectRedis takes a pool size of 0 for the client's default.
func (t *trial) connectRedis(addrs []string, poolSize int) goredis.UniversalClient {
	client := goredis.NewUniversalClient(&goredis.UniversalOptions{Addrs: addrs, PoolSize: poolSize})
	t.onExit(client.Close)
	return client
}

// deployment is a way to run a store on Redis and CQL.
type deployment struct {
	cluster bool
	// manual turns the archiver off.
	manual bool
}

// tieredLog is a store on Redis and CQL.
type tieredLog struct {
	letheLog
	redis []string
	cold  keyspaces
}

func (d deployment) lethe(ctx context.Context, t *trial, tr traffic) (chatLog, error) {
	return d.open(ctx, t, tr, 1)
}

// open starts nodes that share the servers and the KMS, but no connections.
func (d deployment) open(ctx context.Context, t *trial, tr traffic, nodes int) (l *tieredLog, err error) {
	l = &tieredLog{letheLog: letheLog{manual: d.manual}}
	if l.redis, err = t.startRedis(d.cluster); err != nil {
		return nil, err
	}
	if l.cold, err = t.createKeyspaces(ctx); err != nil {
		return nil, err
	}
	dir, err := t.tempDir()
	if err != nil {
		return nil, err
	}
	secrets, err := embedded.Open(dir+"/data", dir+"/keys")
	if err != nil {
		return nil, err
	}
	t.onExit(secrets.Close)
	config := lethe.Config{ManualMaintenance: d.manual}
	config.Keys.KMS = kms.Local(secrets.Secrets)
	for range nodes {
		if err := l.addNode(ctx, t, config); err != nil {
			return nil, err
		}
	}
	return l, l.introduce(ctx, tr)
}

func (l *tieredLog) addNode(ctx context.Context, t *trial, config lethe.Config) error {
	session, err := t.connectCQL()
	if err != nil {
		return err
	}
	cold, err := scylla.Open(ctx, session, l.cold.Config)
	if err != nil {
		return err
	}
	hot, err := redis.Open(ctx, t.connectRedis(l.redis, 0), redis.Config{})
	if err != nil {
		return err
	}
	store, err := lethe.Open(ctx, backend.Join(hot, cold), config)
	if err != nil {
		return err
	}
	t.onExit(store.Close)
	l.nodes = append(l.nodes, store)
	return nil
}
