package testserver

import (
	"io"
	"os"
	"testing"
)

// Require skips the test unless real servers are enabled. The New functions call it themselves.
func Require(tb testing.TB) {
	tb.Helper()
	skipUnlessSet(tb, EnvServers)
}

// SharedCQL returns the node that [EnvCQL] names, or skips the test. Other tests use the node at the
// same time, so keep to a keyspace of your own.
func SharedCQL(tb testing.TB) *CQL {
	tb.Helper()
	skipUnlessSet(tb, EnvCQL)
	return cqlFromEnv()
}

// NewRedis is [StartRedis] for a test.
func NewRedis(tb testing.TB, config RedisConfig) *Redis {
	tb.Helper()
	Require(tb)
	redis, err := StartRedis(config)
	return closeWithTest(tb, redis, err)
}

// NewRedisCluster is [StartRedisCluster] for a test.
func NewRedisCluster(tb testing.TB, config RedisConfig) *RedisCluster {
	tb.Helper()
	Require(tb)
	cluster, err := StartRedisCluster(config)
	return closeWithTest(tb, cluster, err)
}

// NewRedisSentinel is [StartRedisSentinel] for a test.
func NewRedisSentinel(tb testing.TB, config RedisConfig) *RedisSentinel {
	tb.Helper()
	Require(tb)
	sentinel, err := StartRedisSentinel(config)
	return closeWithTest(tb, sentinel, err)
}

// NewCassandraCluster is [StartCassandraCluster] for a test.
func NewCassandraCluster(tb testing.TB) *CassandraCluster {
	tb.Helper()
	Require(tb)
	cluster, err := StartCassandraCluster()
	return closeWithTest(tb, cluster, err)
}

// NewVault is [StartVault] for a test.
func NewVault(tb testing.TB) *Vault {
	tb.Helper()
	Require(tb)
	vault, err := StartVault()
	return closeWithTest(tb, vault, err)
}

// NewMinIO is [StartMinIO] for a test.
func NewMinIO(tb testing.TB) *MinIO {
	tb.Helper()
	Require(tb)
	minio, err := StartMinIO()
	return closeWithTest(tb, minio, err)
}

// NewProxy is [StartProxy] for a test. It needs nothing installed, so it never skips.
func NewProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	proxy, err := StartProxy(target)
	return closeWithTest(tb, proxy, err)
}

func closeWithTest[Server io.Closer](tb testing.TB, server Server, startErr error) Server {
	tb.Helper()
	if startErr != nil {
		tb.Fatalf("start %T: %v", server, startErr)
	}
	tb.Cleanup(func() {
		if err := server.Close(); err != nil {
			tb.Errorf("close %T: %v", server, err)
		}
	})
	return server
}

func skipUnlessSet(tb testing.TB, variable string) {
	tb.Helper()
	if os.Getenv(variable) == "" {
		announceSkip(tb.Name())
		tb.Skipf("needs a real server and %s is not set: run scripts/test-all", variable)
	}
}
