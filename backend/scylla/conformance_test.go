package scylla_test

import (
	"testing"

	"github.com/lethe/lethe/backend/backendtest"
)

func TestConformance(t *testing.T) {
	s := newStore(t)
	t.Run("ColdLog", func(t *testing.T) { backendtest.ColdLog(t, s) })
	t.Run("Keys", func(t *testing.T) { backendtest.Table(t, s.Keys()) })
	t.Run("Data", func(t *testing.T) { backendtest.Table(t, s.Data()) })
}
