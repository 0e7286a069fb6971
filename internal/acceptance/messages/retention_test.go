package messages

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/retention"
)

const sevenYears = 2557 * retention.Day

var (
	kinds       = map[string]retention.Kind{"dm": retention.Direct, "team": retention.Group, "plain": retention.Unspecified}
	rooms       = []string{"dm", "team", "plain"}
	policyNames = []string{"temporary", "tickets", "never set"}
	lifetimes   = []time.Duration{time.Second, time.Hour, 72 * time.Hour, 90 * retention.Day, sevenYears, retention.Forever}
	scopes      = []retention.Scope{
		retention.ForTenant(tenant), retention.ForKind(tenant, retention.Direct), retention.ForKind(tenant, retention.Group),
		retention.ForConversation(tenant, "dm"), retention.ForConversation(tenant, "plain"),
		retention.Named(tenant, "temporary"), retention.Named(tenant, "tickets"),
	}
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// governed is a message with the policy that it should have got.
type governed struct {
	archive.Message
	policy *retention.Policy
}

type retentionModel struct {
	t        *testing.T
	site     *storetest.Site
	store    *lethe.Store
	random   *rand.Rand
	policies map[retention.Scope]*retention.Policy
	messages map[string][]governed
}

func (m *retentionModel) set(scope retention.Scope, lifetime time.Duration) {
	policy := retention.Policy{Lifetime: lifetime, Purpose: "test", TimeBucketKeys: scope == retention.Named(tenant, "temporary") && lifetime <= 72*time.Hour}
	policy, err := m.store.Policies.Set(m.t.Context(), scope, policy, by)
	require.NoError(m.t, err)
	m.policies[scope] = &policy
}

func (m *retentionModel) expect(d archive.Draft) (time.Duration, *retention.Policy) {
	fallback, candidates := retention.Forever, []retention.Scope(nil)
	switch d.Class {
	case retention.Ephemeral24h:
		fallback = 24 * time.Hour
	case retention.TenantCustom:
		candidates = []retention.Scope{retention.Named(tenant, d.Policy)}
	case retention.Default:
		fallback = 30 * retention.Day
		candidates = []retention.Scope{
			retention.ForConversation(tenant, d.Conversation), retention.ForKind(tenant, kinds[d.Conversation]), retention.ForTenant(tenant),
		}
	}
	for _, scope := range candidates {
		if policy := m.policies[scope]; policy != nil {
			return policy.Lifetime, policy
		}
	}
	return fallback, nil
}

func (m *retentionModel) append(room string, class retention.Class) {
	d := draft(room, fmt.Sprint("message ", len(m.messages[room])))
	if d.Class = class; class == retention.TenantCustom {
		d.Policy = pick(m.random, policyNames)
	}
	lifetime, policy := m.expect(d)
	var expiry time.Time
	if lifetime != retention.Forever {
		expiry = m.site.Clock.Now().Add(lifetime)
	}
	message := send(m.t, m.store, d)
	require.Equal(m.t, expiry, message.ExpiresAt, "%v in %s", class, room)
	m.messages[room] = append(m.messages[room], governed{message, policy})
}

// advance moves the clock, often to the last moment of a message or just past it.
func (m *retentionModel) advance() {
	d := pick(m.random, []time.Duration{time.Minute, 5 * time.Hour, 9 * retention.Day})
	if all := m.messages[pick(m.random, rooms)]; len(all) > 0 {
		if left := pick(m.random, all).ExpiresAt.Sub(m.site.Clock.Now()); left > 0 && left < sevenYears/2 {
			d = left - time.Duration(m.random.IntN(2))*time.Microsecond
		}
	}
	m.site.Clock.Advance(d)
}

func (m *retentionModel) check(room string) {
	t, ctx, messages := m.t, m.t.Context(), m.store.Messages
	all := m.messages[room]
	var live []archive.Message
	for _, want := range all {
		slots, err := messages.Get(ctx, tenant, room, want.Seq)
		require.NoError(t, err)
		explanation, err := messages.Explain(ctx, tenant, room, want.Seq)
		if !want.ExpiresAt.IsZero() && !want.ExpiresAt.After(m.site.Clock.Now()) {
			require.Equal(t, archive.Slot{Seq: want.Seq, Status: archive.Expired}, slots[0])
			require.ErrorIs(t, err, lethe.ErrNotFound)
			continue
		}
		live = append(live, want.Message)
		require.Equal(t, archive.Slot{Seq: want.Seq, Status: archive.Live, Message: want.Message}, slots[0])
		require.NoError(t, err)
		require.Equal(t, retention.Explanation{Class: want.Class, ExpiresAt: want.ExpiresAt, Policy: want.policy}, explanation)
	}
	require.Equal(t, live, storetest.Read(t, m.store, room, archive.Newer, 5))
	require.Equal(t, seqsOf(live), seqsOf(storetest.Read(t, m.store, room, archive.Older, 4)))

	head := archive.Head{Conversation: room, Seq: uint64(len(all)), Preview: archive.Slot{Status: archive.Expired}}
	if n := len(live); n > 0 {
		head.Preview = archive.Slot{Seq: live[n-1].Seq, Status: archive.Live, Message: live[n-1]}
	}
	heads, err := messages.Heads(ctx, tenant, room)
	require.NoError(t, err)
	require.Equal(t, []archive.Head{head}, heads)

	moment := pick(m.random, all).CommittedAt
	for _, at := range []time.Time{{}, moment, moment.Add(time.Microsecond)} {
		want := head.Seq + 1
		for _, message := range live {
			if !message.CommittedAt.Before(at) {
				want = min(want, message.Seq)
			}
		}
		seq, err := messages.SeqAt(ctx, tenant, room, at)
		require.NoError(t, err)
		require.Equal(t, want, seq, "at %v", at)
	}
}

func followPolicies(t *testing.T, site *storetest.Site, seed uint64, steps int, maintain bool) {
	m := retentionModel{
		t: t, site: site, store: site.Open(), random: rand.New(rand.NewPCG(seed, 7)),
		policies: map[retention.Scope]*retention.Policy{}, messages: map[string][]governed{},
	}
	look := func(rooms ...string) {
		for _, room := range rooms {
			m.check(room)
		}
		if maintain {
			site.Advance(m.store, 0)
			m.check(rooms[0])
		}
	}
	m.set(retention.ForTenant(tenant), sevenYears)
	end := site.Clock.Now().Add(sevenYears)
	for _, room := range rooms {
		require.NoError(t, m.store.Messages.Create(t.Context(), archive.Conversation{Tenant: tenant, ID: room, Kind: kinds[room]}))
		m.append(room, retention.Default)
	}
	for range steps {
		switch n := m.random.IntN(12); {
		case n < 2:
			m.set(pick(m.random, scopes), pick(m.random, lifetimes))
		case n < 3:
			scope := scopes[m.random.IntN(1+m.random.IntN(len(scopes)))]
			require.NoError(t, m.store.Policies.Clear(t.Context(), scope, by))
			delete(m.policies, scope)
		case n < 5:
			m.advance()
			look(pick(m.random, rooms))
		default:
			m.append(pick(m.random, rooms), retention.Class(m.random.IntN(6)%4))
		}
	}
	site.Clock.Advance(end.Sub(site.Clock.Now()) - time.Microsecond)
	look(rooms...)
	require.Equal(t, []archive.Status{archive.Live}, statusesOf(t, m.store, "plain", 1))
	site.Clock.Advance(time.Microsecond)
	look(rooms...)
	require.Equal(t, []archive.Status{archive.Expired}, statusesOf(t, m.store, "plain", 1))
}

func TestRetentionFollowsPolicy(t *testing.T) {
	for seed := range uint64(10) {
		maintain := seed%2 == 0
		name := fmt.Sprintf("seed=%d,maintain=%t", seed, maintain)
		t.Run("embedded/"+name, func(t *testing.T) { followPolicies(t, storetest.Embedded(t), seed, 120, maintain) })
		if seed < 2 {
			t.Run("tiered/"+name, func(t *testing.T) { followPolicies(t, storetest.Tiered(t), seed, 50, maintain) })
		}
	}
}
