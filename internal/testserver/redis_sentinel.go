package testserver

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// SentinelMasterName is the name under which the sentinel knows the primary.
const SentinelMasterName = "lethe"

// RedisSentinel is a primary, a replica and one sentinel. If the primary is killed, the sentinel
// promotes the replica after about three seconds.
type RedisSentinel struct {
	// Addr is the sentinel's host:port.
	Addr string

	nodes    []*Redis
	sentinel *Redis
}

// StartRedisSentinel starts the servers and waits until a failover is possible.
func StartRedisSentinel(config RedisConfig) (*RedisSentinel, error) {
	s := &RedisSentinel{}
	if err := s.form(config); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *RedisSentinel) form(config RedisConfig) (err error) {
	for range 2 {
		node, err := StartRedis(config)
		if err != nil {
			return err
		}
		s.nodes = append(s.nodes, node)
	}
	primary, replica := s.nodes[0], s.nodes[1]
	// The sentinel looks for new replicas only every ten seconds, so it starts last.
	if err := replica.follow(primary); err != nil {
		return err
	}
	settings := fmt.Sprintf(`
sentinel monitor %[1]s %[2]s %[3]d 1
sentinel down-after-milliseconds %[1]s 3000
sentinel failover-timeout %[1]s 5000
`, SentinelMasterName, loopback, primary.process.ports.first)
	s.sentinel, err = startRedis(
		RedisConfig{Valkey: config.Valkey, Args: []string{"--sentinel"}},
		func(*process) string { return settings },
	)
	if err != nil {
		return err
	}
	s.Addr = s.sentinel.Addr
	return s.sentinel.awaitReply("SENTINEL REPLICAS "+SentinelMasterName, "master-link-status ok")
}

// Roles returns the servers that the sentinel now takes for the primary and the replica.
func (s *RedisSentinel) Roles() (primary, replica *Redis, err error) {
	reply, err := redisCommand(s.Addr, "SENTINEL GET-MASTER-ADDR-BY-NAME "+SentinelMasterName)
	if err != nil {
		return nil, nil, err
	}
	if strings.Replace(reply, " ", ":", 1) == s.nodes[0].Addr {
		return s.nodes[0], s.nodes[1], nil
	}
	return s.nodes[1], s.nodes[0], nil
}

// Failover has the sentinel promote the replica, and waits until the old primary, if it is running,
// replicates the new one. As in production, writes that had not reached the replica are lost.
func (s *RedisSentinel) Failover() error {
	oldPrimary, newPrimary, err := s.Roles()
	if err != nil {
		return err
	}
	promoted := fmt.Sprintf(" port %d ", newPrimary.process.ports.first)
	// The sentinel refuses until it trusts the replica, and may begin a failover by itself meanwhile.
	err = s.sentinel.process.await(func() error {
		state, err := redisCommand(s.Addr, "SENTINEL MASTER "+SentinelMasterName)
		if err != nil || strings.Contains(state, promoted) {
			return err
		}
		if !strings.Contains(state, "failover_in_progress") {
			err = s.sentinel.run("SENTINEL FAILOVER " + SentinelMasterName)
		}
		return errors.Join(errors.New("the replica is not promoted"), err)
	})
	if err != nil || !oldPrimary.process.running() {
		return err
	}
	// Left to itself, the sentinel would take about ten seconds to do this.
	return oldPrimary.follow(newPrimary)
}

// Close kills the servers and deletes their files.
func (s *RedisSentinel) Close() error {
	if s.sentinel == nil {
		return closeAll(s.nodes)
	}
	return closeAll(slices.Concat([]*Redis{s.sentinel}, s.nodes))
}

func (r *Redis) follow(primary *Redis) error {
	if err := r.run(fmt.Sprintf("REPLICAOF %s %d", loopback, primary.process.ports.first), "CONFIG REWRITE"); err != nil {
		return err
	}
	return r.awaitReply("INFO replication", "master_link_status:up")
}
