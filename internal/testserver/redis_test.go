package testserver

import (
	"fmt"
	"testing"
)

func forRedisAndValkey(t *testing.T, test func(*testing.T, RedisConfig)) {
	t.Helper()
	for name, config := range map[string]RedisConfig{"redis": {}, "valkey": {Valkey: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, config)
		})
	}
}

func wantReply(t *testing.T, server *Redis, command, want string) {
	t.Helper()
	if got, err := redisCommand(server.Addr, command); err != nil || got != want {
		t.Fatalf("%s = %q, %v; want %q", command, got, err, want)
	}
}

func TestRedisRestartRollbackAndWipe(t *testing.T) {
	forRedisAndValkey(t, func(t *testing.T, config RedisConfig) {
		redis := NewRedis(t, config)
		wantReply(t, redis, "CONFIG GET appendfsync", "appendfsync always")
		wantReply(t, redis, "INCR n", "1")
		snapshot, err := redis.Snapshot()
		must(t, err)
		wantReply(t, redis, "INCR n", "2")

		must(t, redis.Kill())
		wantErrorWith(t, redis.run("PING"), "refused")
		must(t, redis.Restart())
		wantReply(t, redis, "GET n", "2")

		must(t, redis.Wipe())
		wantReply(t, redis, "DBSIZE", "0")

		must(t, redis.Rollback(snapshot))
		wantReply(t, redis, "GET n", "1")
	})
}

func TestRedisArgsOverrideDefaults(t *testing.T) {
	redis := NewRedis(t, RedisConfig{Args: []string{"--appendfsync", "no"}})
	wantReply(t, redis, "CONFIG GET appendfsync", "appendfsync no")
}

func TestFailedStartShowsTheLog(t *testing.T) {
	Require(t)
	_, err := StartRedis(RedisConfig{Args: []string{"--no-such-setting", "1"}})
	wantErrorWith(t, err, "no-such-setting")
}

func TestMissingServerNamesTheInstaller(t *testing.T) {
	t.Setenv(EnvServers, t.TempDir())
	_, err := StartRedis(RedisConfig{})
	wantErrorWith(t, err, "scripts/install-servers")
}

func TestRedisClusterSurvivesRestarts(t *testing.T) {
	t.Parallel()
	forRedisAndValkey(t, func(t *testing.T, config RedisConfig) {
		cluster := NewRedisCluster(t, config)
		// The keys b, c and a hash to the first, second and last third of the slots.
		for i, key := range []string{"b", "c", "a"} {
			wantReply(t, cluster.Nodes[i], "INCR "+key, "1")
		}
		wantErrorWith(t, cluster.Nodes[0].run("GET a"), "MOVED")

		must(t, cluster.Nodes[1].Restart())
		must(t, cluster.Nodes[2].Wipe())
		must(t, cluster.AwaitHealthy())
		wantReply(t, cluster.Nodes[1], "INCR c", "2")
		wantReply(t, cluster.Nodes[2], "INCR a", "1")
	})
}

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	forRedisAndValkey(t, func(t *testing.T, config RedisConfig) {
		sentinel := NewRedisSentinel(t, config)
		first, second, err := sentinel.Roles()
		must(t, err)
		wantReply(t, first, "INCR n", "1")
		must(t, second.awaitReply("GET n", "1"))

		must(t, sentinel.Failover())
		wantReply(t, second, "INCR n", "2")
		wantErrorWith(t, first.run("INCR n"), "READONLY")
		wantReply(t, sentinel.sentinel, "SENTINEL GET-MASTER-ADDR-BY-NAME "+SentinelMasterName,
			fmt.Sprint(loopback, " ", second.process.ports.first))
	})
}
