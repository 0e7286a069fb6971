package testserver

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"syscall"
)

// CassandraCluster is three Cassandra nodes, on 127.0.0.1 to 127.0.0.3 and the same port.
type CassandraCluster struct {
	// Nodes are numbered as in Stop and Start. Node 0 is the seed.
	Nodes []*Cassandra

	ports *portRange
}

// StartCassandraCluster starts the nodes and waits until each reaches the other two.
func StartCassandraCluster() (*CassandraCluster, error) {
	ports, err := reservePorts(2)
	if err != nil {
		return nil, err
	}
	cluster := &CassandraCluster{ports: ports}
	if err := cluster.form(); err != nil {
		return nil, errors.Join(err, cluster.Close())
	}
	return cluster, nil
}

func (c *CassandraCluster) form() error {
	const thirdOfRing = math.MaxUint64 / 3
	for i, token := range []int64{-thirdOfRing, 0, thirdOfRing} {
		position := ringPosition{host: fmt.Sprintf("127.0.0.%d", i+1), token: token, gossipPort: c.ports.first + 1}
		node, err := newCassandra(CassandraConfig{Port: c.ports.first}, position)
		if err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, node)
	}
	if err := inParallel(c.Nodes, (*Cassandra).start); err != nil {
		return err
	}
	return c.awaitGossip()
}

// Addrs returns the CQL address of every node.
func (c *CassandraCluster) Addrs() []string {
	addrs := make([]string, len(c.Nodes))
	for i, node := range c.Nodes {
		addrs[i] = node.Addr
	}
	return addrs
}

// Stop shuts a node down in an orderly way, keeping its data.
func (c *CassandraCluster) Stop(node int) error {
	return c.Nodes[node].process.signal(syscall.SIGTERM)
}

// Start starts a stopped node and waits until all running nodes reach each other.
func (c *CassandraCluster) Start(node int) error {
	if c.Nodes[node].process.running() {
		return fmt.Errorf("node %d is already running", node)
	}
	if err := c.Nodes[node].start(); err != nil {
		return err
	}
	return c.awaitGossip()
}

// Flush writes the keyspace's memtables to SSTables on every running node.
func (c *CassandraCluster) Flush(keyspace string) error {
	return inParallel(c.running(), func(node *Cassandra) error { return node.Flush(keyspace) })
}

// Compact runs a major compaction of the keyspace on every running node.
func (c *CassandraCluster) Compact(keyspace string) error {
	return inParallel(c.running(), func(node *Cassandra) error { return node.Compact(keyspace) })
}

// Close kills the nodes and deletes their data.
func (c *CassandraCluster) Close() error {
	defer c.ports.release()
	return inParallel(c.Nodes, (*Cassandra).Close)
}

func (c *CassandraCluster) awaitGossip() error {
	running := c.running()
	return inParallel(running, func(node *Cassandra) error {
		return node.process.await(func() error { return node.checkReplicas(len(running)) })
	})
}

func (c *CassandraCluster) running() []*Cassandra {
	var running []*Cassandra
	for _, node := range c.Nodes {
		if node.process.running() {
			running = append(running, node)
		}
	}
	return running
}

func inParallel(nodes []*Cassandra, do func(*Cassandra) error) error {
	errs := make([]error, len(nodes))
	var group sync.WaitGroup
	for i, node := range nodes {
		group.Go(func() { errs[i] = do(node) })
	}
	group.Wait()
	return errors.Join(errs...)
}
