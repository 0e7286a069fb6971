package messages

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/storetest"
)

// answer is what an append of a client id, or a read of the head, returned.
type answer struct {
	seq       uint64
	duplicate bool
	// retried means that an earlier try of the same call may have stored it.
	retried bool
}

const readHead = ""

// logModel is a list of client ids, each at most once.
var logModel = porcupine.Model{
	Init:  func() any { return []string{} },
	Equal: func(a, b any) bool { return slices.Equal(a.([]string), b.([]string)) },
	Step: func(state, input, output any) (bool, any) {
		log, id, got := state.([]string), input.(string), output.(answer)
		if id == readHead {
			return got.seq == uint64(len(log)), log
		}
		if i := slices.Index(log, id); i >= 0 {
			return got.seq == uint64(i+1) && (got.duplicate || got.retried), log
		}
		return got.seq == uint64(len(log)+1) && (!got.duplicate || got.retried), append(slices.Clip(log), id)
	},
}

// race records what concurrent clients of one conversation saw.
type race struct {
	t            *testing.T
	conversation string
	clock        atomic.Int64

	mu         sync.Mutex
	operations []porcupine.Operation
	uncertain  map[string]int64 // given up with an unknown outcome: when the call began
	refused    []string
	retries    int
}

func (r *race) record(id string, began int64, got answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.operations = append(r.operations, porcupine.Operation{Input: id, Output: got, Call: began, Return: r.clock.Add(1)})
	if got.retried {
		r.retries++
	}
}

// try appends once, with a context that may end before or during the call.
func (r *race) try(store *lethe.Store, random *rand.Rand, ids ...string) []archive.Result {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	switch random.IntN(8) {
	case 0:
		cancel()
	case 1, 2:
		defer time.AfterFunc(time.Duration(random.IntN(1500))*time.Microsecond, cancel).Stop()
	}
	results := make([]archive.Result, 1)
	if len(ids) == 1 {
		results[0].Message, results[0].Err = store.Messages.Append(ctx, draft(r.conversation, ids[0]))
	} else {
		var drafts []archive.Draft
		for _, id := range ids {
			drafts = append(drafts, draft(r.conversation, id))
		}
		results, _ = store.Messages.AppendBatch(ctx, drafts)
	}
	for _, result := range results {
		err := result.Err
		assert.True(r.t, err == nil || lethe.Retryable(err) || errors.Is(err, context.Canceled), "%v", err)
		assert.False(r.t, errors.Is(err, lethe.ErrUnavailable) && errors.Is(err, lethe.ErrOutcomeUnknown), "%v", err)
	}
	return results
}

// insist repeats a call until all of it is acknowledged.
func (r *race) insist(nodes []*lethe.Store, random *rand.Rand, ids ...string) {
	began := r.clock.Add(1)
	for retried := false; !r.t.Failed(); retried = true {
		results := r.try(nodes[random.IntN(len(nodes))], random, ids...)
		if slices.ContainsFunc(results, func(result archive.Result) bool { return result.Err != nil }) {
			continue
		}
		for i, result := range results {
			assert.Equal(r.t, ids[i], string(result.Message.Body))
			assert.True(r.t, i == 0 || result.Message.Seq > results[i-1].Message.Seq, "a batch is out of order")
			r.record(ids[i], began, answer{result.Message.Seq, result.Message.Duplicate, retried})
		}
		return
	}
}

func (r *race) once(store *lethe.Store, random *rand.Rand, id string) {
	began := r.clock.Add(1)
	result := r.try(store, random, id)[0]
	if result.Err == nil {
		r.record(id, began, answer{seq: result.Message.Seq, duplicate: result.Message.Duplicate})
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if errors.Is(result.Err, lethe.ErrOutcomeUnknown) {
		r.uncertain[id] = began
	} else {
		r.refused = append(r.refused, id)
	}
}

func (r *race) client(nodes []*lethe.Store, random *rand.Rand, name int) {
	for i := range 12 {
		store, id := nodes[random.IntN(len(nodes))], fmt.Sprintf("%d-%d", name, i)
		switch random.IntN(6) {
		case 0:
			began := r.clock.Add(1)
			page, err := store.Messages.History(r.t.Context(), latest(r.conversation))
			assert.NoError(r.t, err)
			r.record(readHead, began, answer{seq: page.Head})
		case 1:
			r.insist(nodes, random, fmt.Sprint("shared-", random.IntN(4)))
		case 2:
			r.insist(nodes, random, id+"a", id+"b", id+"c")
		case 3:
			r.once(store, random, id)
		default:
			r.insist(nodes, random, id)
		}
	}
}

func (r *race) check(nodes []*lethe.Store, random *rand.Rand) {
	// A node's appends to one conversation go in order, so this waits out the abandoned.
	for i := range nodes {
		r.insist(nodes[i:i+1], random, fmt.Sprint("last-", i))
	}
	stored := map[string]uint64{}
	for i, m := range storetest.Read(r.t, nodes[0], r.conversation, archive.Newer, 37) {
		require.Equal(r.t, uint64(i+1), m.Seq)
		require.NotContains(r.t, stored, m.ClientID)
		stored[m.ClientID] = m.Seq
	}
	for _, id := range r.refused {
		require.NotContains(r.t, stored, id, "stored, though its error said otherwise")
	}
	for id, began := range r.uncertain {
		if seq, ok := stored[id]; ok {
			r.operations = append(r.operations, porcupine.Operation{Input: id, Output: answer{seq: seq}, Call: began, Return: math.MaxInt64})
		}
	}
	for _, op := range r.operations {
		if id := op.Input.(string); id != readHead {
			require.Equal(r.t, stored[id], op.Output.(answer).seq, id)
		}
	}
	require.True(r.t, porcupine.CheckOperations(logModel, r.operations), "not linearizable: %+v", r.operations)
}

func TestSeqIsGaplessUnderConcurrency(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		var nodes []*lethe.Store
		for len(nodes) == 0 || site.Redis != nil && len(nodes) < 3 {
			store, log := openFlaky(site)
			var calls atomic.Uint64
			log.fail(func(backend.Append) fault {
				return map[uint64]fault{3: refused, 7: requestLost, 11: replyLost}[calls.Add(1)%13]
			})
			nodes = append(nodes, store)
		}
		retries := 0
		for seed := range uint64(8) {
			var clients sync.WaitGroup
			var races []*race
			for c := range uint64(2) {
				r := &race{t: t, conversation: fmt.Sprintf("race-%d-%d", seed, c), uncertain: map[string]int64{}}
				races = append(races, r)
				for name := range 1 + seed {
					clients.Go(func() { r.client(nodes, rand.New(rand.NewPCG(seed, c<<8|name)), int(name)) })
				}
			}
			clients.Wait()
			for _, r := range races {
				r.check(nodes, rand.New(rand.NewPCG(seed, 0)))
				retries += r.retries
			}
		}
		require.Positive(t, retries)
	})
}

func TestCommitTimesNeverFall(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		store := site.Open()
		first := send(t, store, draft(general, "first"))
		require.NoError(t, store.Close())
		site.Clock.Advance(-time.Hour)
		second := send(t, site.Open(), draft(general, "second"))
		require.Equal(t, uint64(2), second.Seq)
		require.Equal(t, first.CommittedAt, second.CommittedAt)
	})
}
