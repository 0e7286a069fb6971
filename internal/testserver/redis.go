package testserver

import (
	"errors"
	"fmt"
	"os"
	"slices"
)

// RedisConfig configures a Redis server. The zero value is Redis with appendonly yes,
// appendfsync always and maxmemory-policy noeviction.
type RedisConfig struct {
	// Valkey runs Valkey instead of Redis.
	Valkey bool
	// Args are command-line settings that override the defaults, such as "--maxmemory", "4mb".
	Args []string
}

// Redis is one Redis or Valkey server.
type Redis struct {
	// Addr is the server's host:port. It stays the same across restarts.
	Addr string

	process *process
}

// redisDataDir holds the keys, and nothing else: a server that loses it keeps its settings and its
// place in a cluster.
const redisDataDir = "data"

const redisDefaults = `
dir ` + redisDataDir + `
appendonly yes
appendfsync always
maxmemory-policy noeviction
save ""
repl-diskless-sync-delay 0
`

// StartRedis starts a single server.
func StartRedis(config RedisConfig) (*Redis, error) {
	return startRedis(config, func(*process) string { return redisDefaults })
}

// startRedis reserves a second port for settings to use as the cluster bus.
func startRedis(config RedisConfig, settings func(*process) string) (*Redis, error) {
	program := "redis-server/bin/redis-server"
	if config.Valkey {
		program = "valkey-server/bin/valkey-server"
	}
	p, err := newProcess(program, 2)
	if err != nil {
		return nil, err
	}
	// Settings go in a file because Sentinel records roles by rewriting it.
	p.args = slices.Concat([]string{p.path("redis.conf")}, config.Args)
	file := fmt.Sprintf("bind %s\nport %d\n%s", loopback, p.ports.first, settings(p))
	redis := &Redis{Addr: hostPort(loopback, p.ports.first), process: p}
	if err := p.writeFile("redis.conf", file); err != nil {
		return nil, errors.Join(err, redis.Close())
	}
	if err := redis.Wipe(); err != nil {
		return nil, errors.Join(err, redis.Close())
	}
	return redis, nil
}

// Kill ends the server with SIGKILL and keeps its files.
func (r *Redis) Kill() error { return r.process.kill() }

// Restart kills the server if it is running, starts it from its files and waits until they are loaded.
func (r *Redis) Restart() error {
	if err := r.Kill(); err != nil {
		return err
	}
	return r.process.start(r.checkLoaded)
}

// Wipe restarts the server with no keys.
func (r *Redis) Wipe() error {
	return r.restartFrom(func(dataDir string) error { return os.Mkdir(dataDir, 0o700) })
}

// Close kills the server and deletes its files and snapshots.
func (r *Redis) Close() error { return r.process.close() }

// restartFrom replaces the data directory with whatever create puts there.
func (r *Redis) restartFrom(create func(dataDir string) error) error {
	if err := r.Kill(); err != nil {
		return err
	}
	dataDir := r.process.path(redisDataDir)
	if err := os.RemoveAll(dataDir); err != nil {
		return err
	}
	if err := create(dataDir); err != nil {
		return err
	}
	return r.Restart()
}

// checkLoaded accepts any refusal but LOADING, since Args may demand a password or hide PING.
func (r *Redis) checkLoaded() error {
	err := r.run("PING")
	if refusal, ok := errors.AsType[redisError](err); ok && refusal.code() != "LOADING" {
		return nil
	}
	return err
}
