package archive

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/node"
)

func TestAbandonedAppendsLeaveTheQueueWhileStorageHangs(t *testing.T) {
	k := &Keeper{node: &node.Node{Backend: &backend.Backend{}}}
	cm := &committer{k: k, lanes: map[keyring.Handle]*lane{}}
	cm.flights = cm.flightLimit() // and none of them lands
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	conversation := &keyring.Identity{}
	for range 100 {
		c := &call{items: make([]item, 3)}
		for i := range c.items {
			c.items[i].conversation = conversation
		}
		cm.submit(ctx, c)
		for i := range c.items {
			require.ErrorIs(t, c.items[i].err, context.Canceled)
			require.NotErrorIs(t, c.items[i].err, backend.ErrOutcomeUnknown)
		}
	}
	require.Empty(t, cm.lanes[conversation.Handle].queue)
	require.Len(t, cm.ready, 1)
}
