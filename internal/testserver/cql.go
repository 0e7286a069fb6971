package testserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// The variables that describe the CQL node which test packages share.
const (
	// EnvCQL holds the node's host:port. It may be Cassandra or ScyllaDB.
	EnvCQL = "LETHE_TEST_CQL"
	// EnvJMX holds a Cassandra node's JMX host:port, for Flush and Compact.
	EnvJMX = "LETHE_TEST_JMX"
	// EnvNodeTool holds a nodetool command, split at spaces, to use instead of JMX.
	EnvNodeTool = "LETHE_TEST_NODETOOL"
)

// CQL is a running node that speaks CQL, whoever started it.
type CQL struct {
	// Addr is the node's host:port.
	Addr string

	jmxAddr  string
	nodeTool []string
}

func cqlFromEnv() *CQL {
	return &CQL{Addr: os.Getenv(EnvCQL), jmxAddr: os.Getenv(EnvJMX), nodeTool: strings.Fields(os.Getenv(EnvNodeTool))}
}

// Env returns the NAME=value pairs that make this node the shared one of another process.
func (c *CQL) Env() []string {
	return []string{EnvCQL + "=" + c.Addr, EnvJMX + "=" + c.jmxAddr, EnvNodeTool + "=" + strings.Join(c.nodeTool, " ")}
}

// Flush writes the keyspace's memtables to SSTables.
func (c *CQL) Flush(keyspace string) error {
	_, err := c.runNodeTool("flush", keyspace)
	return err
}

// Compact runs a major compaction of the keyspace. It sees only what has been flushed.
func (c *CQL) Compact(keyspace string) error {
	_, err := c.runNodeTool("compact", keyspace)
	return err
}

var spaceUsed = regexp.MustCompile(`Space used \(live\): (\d+)`)

// DiskBytes returns the size of the keyspace's SSTables.
func (c *CQL) DiskBytes(keyspace string) (total int64, err error) {
	stats, err := c.runNodeTool("tablestats", keyspace)
	for _, table := range spaceUsed.FindAllSubmatch(stats, -1) {
		size, failed := strconv.ParseInt(string(table[1]), 10, 64)
		total, err = total+size, errors.Join(err, failed)
	}
	return total, err
}

func (c *CQL) runNodeTool(verb, keyspace string) ([]byte, error) {
	command, err := c.nodeToolCommand()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Args = append(cmd.Args, verb, keyspace)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("nodetool %s %s: %w\n%s", verb, keyspace, err, output)
	}
	return output, nil
}

func (c *CQL) nodeToolCommand() ([]string, error) {
	if len(c.nodeTool) > 0 {
		return c.nodeTool, nil
	}
	host, port, err := net.SplitHostPort(c.jmxAddr)
	if err != nil {
		return nil, fmt.Errorf("set %s or %s to flush and compact %s: %w", EnvJMX, EnvNodeTool, c.Addr, err)
	}
	java, err := installed("java")
	if err != nil {
		return nil, err
	}
	lib, err := installed("cassandra/lib")
	if err != nil {
		return nil, err
	}
	return []string{
		java, "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
		"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
		"-Duser.home=" + filepath.Dir(lib), // NodeTool keeps a history file in its home.
		"-cp", filepath.Join(lib, "*"),
		"org.apache.cassandra.tools.NodeTool", "--host", host, "--port", port,
	}, nil
}
