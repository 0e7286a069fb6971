// Package examplestore opens a store for Example functions, which have no
// testing.TB to give to lethetest.New.
package examplestore

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/lethetest"
)

// Store is an embedded store in a temporary directory.
type Store struct {
	*lethe.Store
	Clock *lethetest.Clock

	dir string
}

// Open returns a store with erasure on and manual maintenance. It panics on failure.
func Open() *Store {
	dir, err := os.MkdirTemp("", "lethe")
	must(err)
	be, err := embedded.Open(filepath.Join(dir, "data"), filepath.Join(dir, "keys"))
	must(err)
	clock := lethetest.NewClock()
	store, err := lethe.Open(context.Background(), be, lethe.Config{EnableErasure: true, ManualMaintenance: true, Now: clock.Now})
	must(err)
	return &Store{Store: store, Clock: clock, dir: dir}
}

// Remove closes the store and deletes it.
func (s *Store) Remove() { must(errors.Join(s.Close(), os.RemoveAll(s.dir))) }

func must(err error) {
	if err != nil {
		panic(err)
	}
}
