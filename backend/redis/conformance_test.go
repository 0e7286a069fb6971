package redis

import (
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lethe/lethe/backend/backendtest"
	"github.com/lethe/lethe/internal/testserver"
)

func conform(t *testing.T, client goredis.UniversalClient) {
	tier := open(t, client)
	t.Run("HotLog", func(t *testing.T) { backendtest.HotLog(t, tier) })
	t.Run("Board", func(t *testing.T) { backendtest.Board(t, tier) })
}

func TestConformance(t *testing.T) {
	onRedisAndValkey(t, func(t *testing.T, config testserver.RedisConfig) {
		t.Run("Single", func(t *testing.T) { conform(t, connect(t, testserver.NewRedis(t, config).Addr)) })
		t.Run("Sentinel", func(t *testing.T) { conform(t, connectSentinel(t, testserver.NewRedisSentinel(t, config))) })
		t.Run("Cluster", func(t *testing.T) { conform(t, connectCluster(t, testserver.NewRedisCluster(t, config))) })
	})
}
