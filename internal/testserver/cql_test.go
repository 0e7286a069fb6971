package testserver

import (
	"crypto/rand"
	"strings"
	"testing"
)

func TestSharedCQLFlushesAndCompacts(t *testing.T) {
	t.Parallel()
	node := SharedCQL(t)
	keyspace := "harness_" + strings.ToLower(rand.Text())
	exec := func(statement string) {
		t.Helper()
		must(t, execCQL(node.Addr, 1, strings.ReplaceAll(statement, "$ks", keyspace)))
	}
	exec("CREATE KEYSPACE $ks WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1}")
	defer exec("DROP KEYSPACE $ks")
	exec("CREATE TABLE $ks.t (k int PRIMARY KEY)")
	exec("INSERT INTO $ks.t (k) VALUES (1) USING TTL 60")

	must(t, node.Flush(keyspace))
	must(t, node.Compact(keyspace))
	wantErrorWith(t, execCQL(node.Addr, 1, "SELECT k FROM "+keyspace+".absent"), "absent")
}

func TestFlushWithoutNodeToolNamesTheVariables(t *testing.T) {
	wantErrorWith(t, new(CQL).Flush("any"), EnvNodeTool)
}
