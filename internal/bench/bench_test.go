package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if isChild() {
		main()
		return
	}
	m.Run()
}

func TestEmbeddedKeysRunAtATinyScale(t *testing.T) {
	keys := []string{
		"open_vs_tink", "seal_vs_tink", "append64_vs_nats", "append64_vs_bbolt", "append1_vs_nats", "page_vs_sqlite",
		memoryKey, rewrapKey, "hold_1m", "erase_1m", "audit_1m",
		"body64_vs_bbolt", "body64k_vs_bbolt", "skewed_vs_bbolt", fileKey, "cold_vs_sqlite", "bytes_vs_sqlite",
	}
	file := filepath.Join(t.TempDir(), "chat.jsonl")
	require.NoError(t, os.WriteFile(file, []byte(`{"conversation":"general","sender":"alice","client_id":"1","body":"hello"}
{"conversation":"random","sender":"bob","client_id":"1","body":"hi"}
`), 0o600))

	var out bytes.Buffer
	flags := []string{"-scale", "0.002", "-round", "10ms", "-rounds", "1", "-file", file}
	require.NoError(t, run(t.Context(), append(flags, keys...), &out))

	var reported []string
	for line := range strings.Lines(out.String()) {
		fields := strings.Fields(line)
		ratio, err := strconv.ParseFloat(fields[1], 64)
		require.NoError(t, err, line)
		require.True(t, ratio >= 0 && ratio < 1e9, line)
		reported = append(reported, fields[0])
	}
	require.Equal(t, keys, reported)
}
