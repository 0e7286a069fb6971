package testserver

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

//go:embed cassandra
var cassandraFiles embed.FS

// CassandraConfig configures a single Cassandra node. The zero value suits tests.
type CassandraConfig struct {
	// Port is the CQL port. Zero picks a free one.
	Port int
	// FullSpeed turns on the optimising compiler and a larger heap, which benchmarks need. Without
	// it the node starts sooner and uses less CPU.
	FullSpeed bool
}

// Cassandra is one Cassandra node, in the data center "datacenter1".
type Cassandra struct {
	CQL
	process *process
}

// ringPosition is what sets one node of a cluster apart from the others.
type ringPosition struct {
	host       string
	token      int64
	gossipPort int
}

// StartCassandra starts a cluster of one node.
func StartCassandra(config CassandraConfig) (*Cassandra, error) {
	ports, err := reservePorts(2)
	if err != nil {
		return nil, err
	}
	// A single node never restarts, so once it listens it needs no claim on its ports.
	defer ports.release()
	config.Port = cmp.Or(config.Port, ports.first)
	node, err := newCassandra(config, ringPosition{host: loopback, gossipPort: ports.first + 1})
	if err != nil {
		return nil, err
	}
	if err := node.start(); err != nil {
		return nil, errors.Join(err, node.Close())
	}
	return node, nil
}

// Close kills the node and deletes its data.
func (c *Cassandra) Close() error { return c.process.close() }

func newCassandra(config CassandraConfig, position ringPosition) (*Cassandra, error) {
	p, err := newProcess("java", 1)
	if err != nil {
		return nil, err
	}
	node := &Cassandra{
		CQL:     CQL{Addr: hostPort(position.host, config.Port), jmxAddr: hostPort(loopback, p.ports.first)},
		process: p,
	}
	if err := errors.Join(node.writeConfig(config, position), node.setArgs(config)); err != nil {
		return nil, errors.Join(err, node.Close())
	}
	return node, nil
}

func (c *Cassandra) start() error {
	return c.process.start(func() error { return c.checkReplicas(1) })
}

// checkReplicas fails unless the node can reach count nodes, itself included. It reads a keyspace
// that Cassandra replicates three times.
func (c *Cassandra) checkReplicas(count int) error {
	const read = "SELECT status FROM system_distributed.view_build_status WHERE keyspace_name = 'k' AND view_name = 'v'"
	return execCQL(c.Addr, count, read)
}

func (c *Cassandra) writeConfig(config CassandraConfig, position ringPosition) error {
	if err := os.CopyFS(c.process.dir, cassandraFiles); err != nil {
		return err
	}
	common, err := fs.ReadFile(cassandraFiles, "cassandra/cassandra.yaml")
	if err != nil {
		return err
	}
	return c.process.writeFile("node.yaml", fmt.Sprintf(`%s
listen_address: %[2]s
rpc_address: %[2]s
native_transport_port: %[3]d
storage_port: %[4]d
initial_token: "%[5]d"
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters:
      - seeds: "%[6]s:%[4]d"
`, common, position.host, config.Port, position.gossipPort, position.token, loopback))
}

func (c *Cassandra) setArgs(config CassandraConfig) error {
	lib, err := installed("cassandra/lib")
	if err != nil {
		return err
	}
	agents, err := fs.Glob(os.DirFS(lib), "jamm-*.jar")
	if err != nil {
		return err
	}
	if len(agents) != 1 {
		return fmt.Errorf("want one jamm jar in %s, found %d", lib, len(agents))
	}
	p := c.process
	p.args = []string{"-Xms512m", "-Xmx1536m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	if config.FullSpeed {
		p.args = []string{"-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"}
	}
	p.args = append(p.args,
		"@cassandra/jvm.options",
		"-javaagent:"+filepath.Join(lib, agents[0]),
		"-Djava.io.tmpdir="+p.dir,
		"-Dlogback.configurationFile=cassandra/logback.xml",
		"-Dcassandra.config=file://"+p.path("node.yaml"),
		"-Dcassandra.storagedir="+p.path("data"),
		"-Dcassandra.jmx.local.port="+strconv.Itoa(p.ports.first),
		"-cp", filepath.Join(lib, "*"),
		"org.apache.cassandra.service.CassandraDaemon",
	)
	return nil
}
