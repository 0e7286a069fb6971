package tiers

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// modelMessage is a message as the plain model has it.
type modelMessage struct {
	draft             archive.Draft
	committed, expiry time.Time
	// protected is set while holds have covered it without a break since it was live.
	protected bool
}

func (m *modelMessage) live(now time.Time) bool { return m.expiry.IsZero() || m.expiry.After(now) }

// history plays one random conversation on several stores and on the model.
type history struct {
	t            *testing.T
	random       *rand.Rand
	rigs         []*rig
	conversation string

	lifetime time.Duration
	messages []modelMessage
	// holds has each rig's hold on a sender, or under "" on the conversation.
	holds map[string][]retention.HoldID
}

var (
	senders       = []string{"alice", "bob"}
	lifetimes     = []time.Duration{time.Hour, 3 * day, 10 * day, 30 * day, 25 * 365 * day, retention.Forever}
	namedPolicies = map[string]time.Duration{"brief": 10 * time.Minute, "fortnight": 14 * day}
	jumps         = []time.Duration{time.Minute, 2 * time.Hour, day, 2*day + time.Hour, 8 * day, 31 * day}
)

func pick[T any](h *history, choices []T) T { return choices[h.random.IntN(len(choices))] }

func (h *history) now() time.Time { return h.rigs[0].site.Clock.Now() }

func (h *history) expiry(m *modelMessage) time.Time {
	lifetime := map[retention.Class]time.Duration{
		retention.Default: h.lifetime, retention.Ephemeral24h: day,
		retention.ComplianceHold: retention.Forever, retention.TenantCustom: namedPolicies[m.draft.Policy],
	}[m.draft.Class]
	if lifetime == retention.Forever {
		return time.Time{}
	}
	return m.committed.Add(lifetime)
}

func (h *history) send() {
	var drafts []archive.Draft
	longest := pick(h, []int{1, 3, 20, 200})
	for range 1 + h.random.IntN(6) {
		draft := archive.Draft{Tenant: tenant, Conversation: h.conversation, Sender: pick(h, senders)}
		switch h.random.IntN(8) {
		case 0, 1:
			draft.Class = retention.Ephemeral24h
		case 2:
			draft.Class = retention.ComplianceHold
		case 3, 4:
			draft.Class, draft.Policy = retention.TenantCustom, pick(h, []string{"brief", "fortnight"})
		}
		for range 1 + h.random.IntN(longest) {
			draft.Body = fmt.Appendf(nil, "message %d", len(h.messages)+1)
			m := modelMessage{draft: draft, committed: h.now()}
			m.expiry = h.expiry(&m)
			drafts, h.messages = append(drafts, draft), append(h.messages, m)
		}
	}
	for _, r := range h.rigs {
		_, err := r.Messages.AppendBatch(h.t.Context(), drafts)
		require.NoError(h.t, err)
	}
}

func (h *history) jump() {
	d := pick(h, jumps)
	for _, r := range h.rigs {
		r.site.Clock.Advance(d)
	}
}

func (h *history) maintain() {
	for _, r := range h.rigs {
		r.advance(0)
	}
}

func (h *history) setLifetime() {
	h.lifetime = pick(h, lifetimes)
	for _, r := range h.rigs {
		r.setLifetime(retention.ForConversation(tenant, h.conversation), h.lifetime)
	}
}

func (h *history) rewrite() {
	h.setLifetime()
	mode, class := archive.ApplyPolicies, retention.Default
	if h.random.IntN(4) == 0 {
		mode, class = archive.EndComplianceHold, retention.ComplianceHold
	}
	for _, r := range h.rigs {
		r.apply(h.conversation, mode)
	}
	for i := range h.messages {
		if m := &h.messages[i]; m.draft.Class == class && m.live(h.now()) {
			m.draft.Class = retention.Default
			m.expiry = h.expiry(m)
		}
	}
}

func (h *history) toggleHold(sender string) {
	ids, held := h.holds[sender]
	delete(h.holds, sender)
	for i, r := range h.rigs {
		if held {
			require.NoError(h.t, r.Holds.Release(h.t.Context(), ids[i], by))
			continue
		}
		scope := subject.User(tenant, sender)
		if sender == "" {
			scope = subject.Conversation(tenant, h.conversation)
		}
		hold, err := r.Holds.Place(h.t.Context(), scope, by)
		require.NoError(h.t, err)
		h.holds[sender] = append(h.holds[sender], hold.ID)
	}
}

func (h *history) trackHolds() {
	for i := range h.messages {
		m := &h.messages[i]
		covered := h.holds[""] != nil || h.holds[m.draft.Sender] != nil
		m.protected = covered && (m.protected || m.live(h.now()))
	}
}

func (h *history) check() {
	describe := func(seq uint64, body []byte, class retention.Class, expiry time.Time) string {
		return fmt.Sprint(seq, string(body), class, expiry.UnixMicro())
	}
	var live []string
	var protected []uint64
	for i, m := range h.messages {
		if m.live(h.now()) {
			live = append(live, describe(uint64(i+1), m.draft.Body, m.draft.Class, m.expiry))
		}
		if m.protected {
			protected = append(protected, uint64(i+1))
		}
	}
	limit := max(pick(h, []int{1, 2, 50, 333, archive.MaxPage}), len(live)/8)
	for i, r := range h.rigs {
		for _, direction := range directions {
			var read []string
			for _, m := range storetest.Read(h.t, r.Store, h.conversation, direction, limit) {
				read = append(read, describe(m.Seq, m.Body, m.Class, m.ExpiresAt))
			}
			require.Equal(h.t, live, read, "store %d, direction %d, limit %d", i, direction, limit)
		}
		if len(protected) > 0 {
			held := seqsOf(r.held(h.conversation))
			for _, seq := range protected {
				_, found := slices.BinarySearch(held, seq)
				require.True(h.t, found, "store %d has dropped held seq %d", i, seq)
			}
		}
	}
	for _, direction := range append(directions, archive.Around) {
		from := h.random.Uint64N(uint64(len(h.messages)) + 1)
		requireSamePages(h.t, h.rigs[0], h.rigs[len(h.rigs)-1], h.conversation, direction, from, limit)
	}
}

func (h *history) play(steps int) {
	toggle := func() { h.toggleHold(pick(h, append([]string{""}, senders...))) }
	moves := []func(){h.send, h.send, h.send, h.jump, h.jump, h.maintain, h.maintain, h.rewrite, toggle}
	h.setLifetime()
	h.send()
	for range steps {
		pick(h, moves)()
		if h.trackHolds(); h.random.IntN(2) == 0 {
			h.check()
		}
	}
	for sender := range h.holds {
		h.toggleHold(sender)
	}
	h.trackHolds()
	h.maintain()
	h.check()
}

func TestRandomHistoriesMatchTheModel(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		site.Config.Lease = 50 * time.Millisecond // each hold and policy waits for one
		rigs := []*rig{open(t, site)}
		if site.Redis != nil {
			rigs = append(rigs, open(t, storetest.Embedded(t)))
		}
		for _, r := range rigs {
			for name, lifetime := range namedPolicies {
				r.setLifetime(retention.Named(tenant, name), lifetime)
			}
			for _, sender := range senders {
				storetest.Send(t, r.Store, "lobby", sender, "hello", retention.Default)
			}
		}
		for seed := range uint64(*seeds) {
			t.Logf("seed %d", seed)
			h := history{
				t: t, random: rand.New(rand.NewPCG(seed, 0)), rigs: rigs,
				conversation: fmt.Sprint("seed ", seed), holds: map[string][]retention.HoldID{},
			}
			h.play(40)
		}

		// With no hold left, nothing that has expired may stay behind.
		for _, r := range rigs {
			r.advance(0)
			r.advance(26 * 365 * day)
			report, err := r.Compliance.Patrol(t.Context())
			require.NoError(t, err)
			require.Equal(t, archive.Report{Conversations: int64(*seeds + 1)}, report)
		}
	})
}

var seeds = flag.Int("seeds", 3, "how many random histories to play")
