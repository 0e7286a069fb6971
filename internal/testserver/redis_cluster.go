package testserver

import (
	"errors"
	"fmt"
)

const (
	redisMasters = 3
	redisSlots   = 16384
)

// RedisCluster is a Redis Cluster of three masters, each with a third of the slots, and no
// replicas. While one is down the others keep serving their slots.
type RedisCluster struct {
	// Nodes are in slot order.
	Nodes []*Redis
}

// StartRedisCluster starts the nodes and waits until the cluster is healthy.
func StartRedisCluster(config RedisConfig) (*RedisCluster, error) {
	cluster := &RedisCluster{}
	for range redisMasters {
		if err := cluster.addNode(config); err != nil {
			return nil, errors.Join(err, cluster.Close())
		}
	}
	if err := cluster.AwaitHealthy(); err != nil {
		return nil, errors.Join(err, cluster.Close())
	}
	return cluster, nil
}

func (c *RedisCluster) addNode(config RedisConfig) error {
	node, err := startRedis(config, clusterSettings)
	if err != nil {
		return err
	}
	index := len(c.Nodes)
	c.Nodes = append(c.Nodes, node)
	commands := []string{
		fmt.Sprintf("CLUSTER SET-CONFIG-EPOCH %d", index+1),
		fmt.Sprintf("CLUSTER ADDSLOTSRANGE %d %d", index*redisSlots/redisMasters, (index+1)*redisSlots/redisMasters-1),
	}
	for _, peer := range c.Nodes[:index] {
		port := peer.process.ports.first
		commands = append(commands, fmt.Sprintf("CLUSTER MEET %s %d %d", loopback, port, port+1))
	}
	return node.run(commands...)
}

func clusterSettings(p *process) string {
	return redisDefaults + fmt.Sprintf(`
cluster-enabled yes
cluster-port %d
cluster-config-file %q
cluster-require-full-coverage no
`, p.ports.first+1, p.path("nodes.conf"))
}

// Addrs returns the address of every node.
func (c *RedisCluster) Addrs() []string {
	addrs := make([]string, len(c.Nodes))
	for i, node := range c.Nodes {
		addrs[i] = node.Addr
	}
	return addrs
}

// AwaitHealthy waits until every node sees every slot served. A restarted node answers CLUSTERDOWN
// for its first two seconds, so call this after Restart unless that is part of the test.
func (c *RedisCluster) AwaitHealthy() error {
	for _, node := range c.Nodes {
		if err := node.awaitReply("CLUSTER INFO", "cluster_state:ok", fmt.Sprintf("cluster_slots_ok:%d", redisSlots)); err != nil {
			return err
		}
	}
	return nil
}

// Close kills the nodes and deletes their files.
func (c *RedisCluster) Close() error { return closeAll(c.Nodes) }

func closeAll(servers []*Redis) error {
	var errs []error
	for _, server := range servers {
		errs = append(errs, server.Close())
	}
	return errors.Join(errs...)
}
