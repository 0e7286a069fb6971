package embedded_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/lethe/lethe/backend/backendtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	store := openOnDisk(t)
	t.Run("Keys", func(t *testing.T) { backendtest.Table(t, store.Keys) })
	t.Run("Data", func(t *testing.T) { backendtest.Table(t, store.Data) })
	t.Run("Hot", func(t *testing.T) { backendtest.HotLog(t, store.Hot) })
	t.Run("Secrets", func(t *testing.T) { backendtest.SecretStore(t, store.Secrets) })
}
