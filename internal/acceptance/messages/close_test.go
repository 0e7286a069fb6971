package messages

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/archive"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/internal/storetest"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
	"github.com/lethe/lethe/subject"
)

// arguments has a valid value for each type that a public call takes.
type arguments map[reflect.Type]reflect.Value

func validArguments(t *testing.T, site *storetest.Site, store *lethe.Store) arguments {
	ctx, conversation := t.Context(), subject.Conversation(tenant, tenant)
	send(t, store, draft(tenant, "hi"))
	hold, err := store.Holds.Place(ctx, conversation, by)
	require.NoError(t, err)
	receipt, err := store.Deleter.Erase(ctx, conversation, by)
	require.NoError(t, err)
	plan, err := store.Compliance.Preview(ctx, conversation, archive.ApplyPolicies)
	require.NoError(t, err)
	checkpoint, err := store.Audit.Checkpoint(ctx)
	require.NoError(t, err)
	values := arguments{reflect.TypeFor[context.Context](): reflect.ValueOf(ctx)}
	for _, value := range []any{
		tenant, uint64(1), []byte("bytes"), site.Clock.Now(), by, conversation, hold.ID, receipt.ID, plan, checkpoint,
		draft(tenant, "hi"), latest(tenant), archive.Conversation{Tenant: tenant, ID: tenant}, archive.ApplyPolicies,
		retention.ForTenant(tenant), retention.Policy{Lifetime: time.Hour}, keyring.Binding{Owner: conversation, Purpose: "notes"},
		audit.Query{}, audit.Evidence{Document: []byte("{}"), By: by}, audit.Operation{Name: "login", By: by, Result: audit.Done},
		func(string) error { return nil },
	} {
		values[reflect.TypeOf(value)] = reflect.ValueOf(value)
	}
	return values
}

// eachCall calls every method of the store's fields that can fail, so that a new
// one is covered without being listed. An argument not in values is zero.
func eachCall(store *lethe.Store, values arguments, visit func(name string, err error)) {
	fields := reflect.ValueOf(store).Elem()
	for i := range fields.NumField() {
		field := fields.Type().Field(i)
		for j := 0; field.IsExported() && j < field.Type.NumMethod(); j++ {
			method, name := fields.Field(i).Method(j), field.Name+"."+field.Type.Method(j).Name
			signature := method.Type()
			if n := signature.NumOut(); n == 0 || signature.Out(n-1) != reflect.TypeFor[error]() {
				continue
			}
			var in []reflect.Value
			for k := range signature.NumIn() {
				kind, optional := signature.In(k), signature.IsVariadic() && k == signature.NumIn()-1
				if optional {
					kind = kind.Elem()
				}
				if value, ok := values[kind]; ok {
					in = append(in, value)
				} else if !optional {
					in = append(in, reflect.Zero(kind))
				}
			}
			out := method.Call(in)
			err, _ := reflect.TypeAssert[error](out[len(out)-1])
			visit(name, err)
		}
	}
}

func TestEveryCallAfterCloseSaysSo(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		store := site.Open()
		values := validArguments(t, site, store)
		require.NoError(t, store.Close())
		calls := 0
		eachCall(store, values, func(name string, err error) {
			calls++
			assert.ErrorIs(t, err, lethe.ErrClosed, name)
		})
		require.Greater(t, calls, 35)
		require.ErrorIs(t, store.Maintain(t.Context()), lethe.ErrClosed)
		require.ErrorIs(t, errorOf(store.Messages.Heads(t.Context(), tenant)), lethe.ErrClosed)
		require.NoError(t, store.Close())
	})
}

func TestZeroArgumentsHarmNothing(t *testing.T) {
	store := storetest.Embedded(t).Open()
	send(t, store, draft(general, "hi"))
	require.NotPanics(t, func() {
		eachCall(store, arguments{reflect.TypeFor[context.Context](): reflect.ValueOf(t.Context())}, func(name string, err error) {
			assert.False(t, lethe.Retryable(err), "%s: %v", name, err)
		})
	})
	require.Equal(t, []string{"hi"}, storetest.Bodies(t, store, general))
}

func TestCloseRacesWithCalls(t *testing.T) {
	storetest.Each(t, func(t *testing.T, site *storetest.Site) {
		site.Config.ManualMaintenance = false
		for round := range 6 {
			store, conversation := site.Open(), fmt.Sprint("round ", round)
			var started, running sync.WaitGroup
			var outcomes sync.Map
			for caller := range 9 {
				started.Add(1)
				running.Go(func() {
					warm := sync.OnceFunc(started.Done)
					defer warm()
					for i := 0; ; i++ {
						err := callOnce(t.Context(), store, caller, draft(conversation, fmt.Sprint(caller, "-", i)), &outcomes)
						if err != nil {
							assert.ErrorIs(t, err, lethe.ErrClosed, "caller %d", caller)
							return
						}
						if i >= round {
							warm()
						}
					}
				})
			}
			started.Wait()
			running.Go(func() { assert.NoError(t, store.Close()) })
			require.NoError(t, store.Close())
			running.Wait()

			store = site.Open()
			stored := map[any]bool{}
			for _, body := range storetest.Bodies(t, store, conversation) {
				stored[body] = true
			}
			for id, acknowledged := range outcomes.Range {
				require.Equal(t, acknowledged, stored[id], id)
			}
			require.NoError(t, store.Close())
		}
	})
}

// callOnce makes a caller's kind of call, noting whether each draft must be stored.
func callOnce(ctx context.Context, store *lethe.Store, caller int, d archive.Draft, outcomes *sync.Map) error {
	note := func(id string, err error) error {
		if !errors.Is(err, lethe.ErrOutcomeUnknown) {
			outcomes.Store(id, err == nil)
		}
		return err
	}
	switch caller {
	case 0:
		return errorOf(store.Messages.History(ctx, latest(d.Conversation)))
	case 1:
		return errorOf(store.Messages.Heads(ctx, tenant, d.Conversation, general))
	case 2:
		d.Conversation += d.ClientID // a new key each time
		return errorOf(store.Messages.Append(ctx, d))
	case 3, 4:
		drafts := []archive.Draft{d, draft(d.Conversation, d.ClientID+"b")}
		results, err := store.Messages.AppendBatch(ctx, drafts)
		for i, result := range results {
			_ = note(drafts[i].ClientID, result.Err)
		}
		return err
	}
	return note(d.ClientID, errorOf(store.Messages.Append(ctx, d)))
}
