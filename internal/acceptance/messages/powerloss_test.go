package messages

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend/embedded"
	"github.com/lethe/lethe/erasure"
	"github.com/lethe/lethe/lethetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// step is one call of the story: it appends, rotates a key or erases.
type step struct {
	to            subject.Subject
	bodies        []string
	class         retention.Class
	rotate, erase subject.Subject
}

var (
	kept   = subject.Conversation(tenant, "kept")
	doomed = subject.Conversation(tenant, "doomed")
	abroad = subject.Conversation("globex", "lobby")

	story = []step{
		{to: kept, bodies: []string{"makes the tenant"}},
		{to: kept, bodies: []string{"makes a time bucket"}, class: retention.Ephemeral24h},
		{to: doomed, bodies: []string{"one", "two", "three"}},
		{rotate: kept},
		{to: kept, bodies: []string{"under the second key"}},
		{to: abroad, bodies: []string{"makes another tenant"}},
		{erase: doomed},
		{to: kept, bodies: []string{"between the erasures"}},
		{erase: subject.Tenant(abroad.Tenant())},
		{to: kept, bodies: []string{"the end"}},
	}
)

func (s step) run(ctx context.Context, store *lethe.Store) (err error) {
	var drafts []archive.Draft
	for _, body := range s.bodies {
		d := draft(s.to.ID(), body)
		d.Tenant, d.Class = s.to.Tenant(), s.class
		drafts = append(drafts, d)
	}
	switch {
	case len(drafts) == 1:
		_, err = store.Messages.Append(ctx, drafts[0])
	case len(drafts) > 1:
		_, err = store.Messages.AppendBatch(ctx, drafts)
	case s.rotate != subject.Subject{}:
		err = store.Keys.Rotate(ctx, s.rotate)
	default:
		_, err = store.Deleter.Erase(ctx, s.erase, by)
	}
	return err
}

func openOn(ctx context.Context, fs vfs.FS) (*lethe.Store, error) {
	be, err := embedded.Open("/store/data", "/vault/keys", embedded.WithFS(fs))
	if err != nil {
		return nil, err
	}
	return lethe.Open(ctx, be, lethe.Config{EnableErasure: true, ManualMaintenance: true, Now: lethetest.NewClock().Now})
}

// tell runs the story up to its first error, counting the acknowledged steps.
func tell(ctx context.Context, fs vfs.FS, done *atomic.Int64) error {
	store, err := openOn(ctx, fs)
	if err != nil {
		return err
	}
	for _, s := range story {
		if err := s.run(ctx, store); err != nil {
			_ = store.Close() // the first error is the one under test
			return err
		}
		done.Add(1)
	}
	return store.Close()
}

// world has the bodies in each conversation, or just "erased".
type world map[subject.Subject][]string

func worldAfter(steps int) world {
	w := world{kept: nil, doomed: nil, abroad: nil}
	for _, s := range story[:min(steps, len(story))] {
		for c := range w {
			if c == s.to {
				w[c] = append(w[c], s.bodies...)
			} else if s.erase == c || s.erase == subject.Tenant(c.Tenant()) {
				w[c] = []string{"erased"}
			}
		}
	}
	return w
}

func worldOf(t *testing.T, store *lethe.Store, fault string) world {
	w := worldAfter(0)
	for c := range w {
		page, err := store.Messages.History(t.Context(), archive.Query{Tenant: c.Tenant(), Conversation: c.ID()})
		if errors.Is(err, lethe.ErrErased) {
			w[c] = []string{"erased"}
			continue
		}
		require.NoError(t, err, fault)
		require.Len(t, page.Messages, int(page.Head), fault)
		for _, m := range page.Messages {
			require.Equal(t, "alice", m.Sender, fault)
			w[c] = append(w[c], string(m.Body))
		}
	}
	return w
}

// requireRecovery expects the world after least to most steps, and then ends the
// story. It reports whether maintenance had an erasure to finish.
func requireRecovery(t *testing.T, fs vfs.FS, least, most int, fault string) (resumed bool) {
	ctx := t.Context()
	store, err := openOn(ctx, fs)
	require.NoError(t, err, fault)
	defer func() { require.NoError(t, store.Close(), fault) }()

	var allowed []world
	for steps := least; steps <= most; steps++ {
		allowed = append(allowed, worldAfter(steps))
	}
	require.Contains(t, allowed, worldOf(t, store, fault), fault)

	unfinished := func() (all, open int) {
		for _, name := range []string{tenant, abroad.Tenant()} {
			receipts, err := store.Deleter.Receipts(ctx, name)
			require.NoError(t, err, fault)
			for _, receipt := range receipts {
				if all++; receipt.State != erasure.Destroyed && receipt.State != erasure.Final {
					open++
				}
			}
		}
		return all, open
	}
	requested, before := unfinished()
	require.NoError(t, store.Maintain(ctx), fault)
	_, after := unfinished()
	require.Zero(t, after, "an erasure did not resume: %s", fault)
	w := worldOf(t, store, fault)
	require.Contains(t, allowed, w, fault)
	require.Equal(t, requested >= 1, len(w[doomed]) == 1, "receipts and data disagree: %s", fault)
	require.Equal(t, requested == 2, len(w[abroad]) == 1 && w[abroad][0] == "erased", "receipts and data disagree: %s", fault)

	for _, s := range story[min(least, len(story)):] {
		require.NoError(t, s.run(ctx, store), fault)
	}
	require.Equal(t, worldAfter(len(story)), worldOf(t, store, fault), fault)
	_, err = store.Audit.Verify(ctx)
	require.NoError(t, err, fault)
	return before > 0
}

func TestAcknowledgedMessagesSurvivePowerLoss(t *testing.T) {
	type crash struct {
		disk        *vfs.MemFS
		least, most int
		fault       string
	}
	var (
		mem, random = vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2))
		done        atomic.Int64
		mu          sync.Mutex
		crashes     []crash
	)
	require.NoError(t, tell(t.Context(), beforeEachWrite(mem, func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for _, percent := range []int{0, 50} {
			least := int(done.Load())
			disk := mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: random})
			fault := fmt.Sprintf("step %d, %d%% of unsynced data kept, before %+v", least, percent, op)
			crashes = append(crashes, crash{disk, least, int(done.Load()) + 1, fault})
		}
		return nil
	}), &done))

	resumed, hit := 0, map[int]bool{}
	for _, c := range crashes {
		if hit[c.least] = true; requireRecovery(t, c.disk, c.least, c.most, c.fault) {
			resumed++
		}
	}
	require.Len(t, hit, len(story)+1, "each step, and Close, has its crashes")
	require.Positive(t, resumed)
	t.Logf("recovered from %d crashes, %d of them inside an erasure", len(crashes), resumed)
}
