package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"strings"
	"time"

	"github.com/gocql/gocql"
	"github.com/hashicorp/vault/api"
	goredis "github.com/redis/go-redis/v9"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/redis"
	"github.com/lethe/lethe/backend/scylla"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/keyring/vault"
)

// servers says where the store lives.
type servers struct {
	redis, sentinelMaster string
	cql, keyspace         string
	createIn              string
	replicas              int
	vault                 string
}

func (s *servers) register(flags *flag.FlagSet) {
	flags.StringVar(&s.redis, "redis", "", "host:port of Redis; several, with commas, for a Cluster or for sentinels")
	flags.StringVar(&s.sentinelMaster, "sentinel-master", "", "the master's name, if -redis lists sentinels")
	flags.StringVar(&s.cql, "cql", "", "host:port of CQL nodes, with commas")
	flags.StringVar(&s.keyspace, "keyspace", "lethe", "the keyspace, and the prefix of the Redis keys")
	flags.StringVar(&s.createIn, "create-in", "", "create the keyspaces and tables, with replicas in this data center")
	flags.IntVar(&s.replicas, "replicas", 1, "the number of replicas for -create-in")
	flags.StringVar(&s.vault, "vault", "", "URL of the Vault whose transit engine is the KMS")
}

// withStore runs use on a new node of the store.
func (s *servers) withStore(ctx context.Context, use func(*lethe.Store) error) error {
	if s.redis == "" || s.cql == "" || s.vault == "" {
		return errors.New("-redis, -cql and -vault are required")
	}
	vaultClient, err := api.NewClient(&api.Config{Address: s.vault}) // reads VAULT_TOKEN
	if err != nil {
		return err
	}
	kms, err := vault.New(vaultClient, vault.Config{})
	if err != nil {
		return err
	}

	client := goredis.NewUniversalClient(&goredis.UniversalOptions{
		Addrs: strings.Split(s.redis, ","), MasterName: s.sentinelMaster,
		Username: os.Getenv("REDIS_USERNAME"), Password: os.Getenv("REDIS_PASSWORD"),
	})
	defer func() { _ = client.Close() }()
	hot, err := redis.Open(ctx, client, redis.Config{Prefix: s.keyspace})
	if err != nil {
		return err
	}

	session, err := s.connectCQL()
	if err != nil {
		return err
	}
	defer session.Close()
	keyspaces := scylla.Config{Keyspace: s.keyspace}
	if s.createIn != "" {
		keyspaces.Replication = map[string]int{s.createIn: s.replicas}
		if err := scylla.ApplySchema(ctx, session, keyspaces); err != nil {
			return err
		}
	}
	cold, err := scylla.Open(ctx, session, keyspaces)
	if err != nil {
		return err
	}

	store, err := lethe.Open(ctx, backend.Join(hot, cold), lethe.Config{Keys: keyring.Config{KMS: kms}})
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}

func (s *servers) connectCQL() (*gocql.Session, error) {
	cluster := gocql.NewCluster(strings.Split(s.cql, ",")...)
	cluster.Timeout = 30 * time.Second
	// The default is a minute, which would make an outage that much longer.
	cluster.ReconnectInterval = time.Second
	if user := os.Getenv("CQL_USERNAME"); user != "" {
		cluster.Authenticator = gocql.PasswordAuthenticator{Username: user, Password: os.Getenv("CQL_PASSWORD")}
	}
	return cluster.CreateSession()
}
