package main

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend/scylla"
	"github.com/lethe/lethe/internal/testcluster"
	"github.com/lethe/lethe/internal/testserver"
)

// asProgram makes the test binary, and the writers that it starts, run main.
const asProgram = "LETHE_RUN_EXAMPLE"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

func TestTwoProcessesShareAConversation(t *testing.T) {
	password, keyspace := rand.Text(), "test_"+strings.ToLower(rand.Text())
	redis := testserver.NewRedis(t, testserver.RedisConfig{Args: []string{"--requirepass", password}})
	cql, vault := testserver.SharedCQL(t), testserver.NewVault(t)
	session := testcluster.Session(t, cql.Addr)
	var datacenter string
	require.NoError(t, session.Query("SELECT data_center FROM system.local").Scan(&datacenter))
	t.Cleanup(func() {
		keyspaces := scylla.Config{Keyspace: keyspace, KeysKeyspace: keyspace + "_keys"}
		require.NoError(t, testcluster.DropKeyspaces(context.WithoutCancel(t.Context()), session, keyspaces))
	})

	self, err := os.Executable()
	require.NoError(t, err)
	program := exec.CommandContext(t.Context(), self,
		"-redis", redis.Addr, "-cql", cql.Addr, "-vault", vault.URL, "-keyspace", keyspace, "-create-in", datacenter)
	program.Env = []string{asProgram + "=1", "REDIS_PASSWORD=" + password, "VAULT_TOKEN=" + vault.Token}
	program.Stderr = t.Output()
	out, err := program.Output()
	require.NoError(t, err)
	require.Equal(t, `alice: 100 messages
bob: 100 messages
Last seq: 200
Conversations waiting for the archiver: 0
`, string(out))
}

func TestAddressesAreRequired(t *testing.T) {
	require.ErrorContains(t, run(t.Context(), nil), "required")
}
