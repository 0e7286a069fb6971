package backendtest

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

// Board checks a [backend.Board], which must be healthy and keep at least the
// last hundred notices.
func Board(t *testing.T, board backend.Board) {
	t.Helper()
	runChecks(t, board, []check[backend.Board]{
		{"SinceReturnsLaterNotices", sinceReturnsLaterNotices},
		{"AnotherEraIsNotIntact", anotherEraIsNotIntact},
		{"RacingPostsAllArrive", racingPostsAllArrive},
		{"LockHasOneOwner", lockHasOneOwner},
		{"LockEndsUnlessExtended", lockEndsUnlessExtended},
		{"OneLockerWins", oneLockerWins},
	})
}

func since(t *testing.T, board backend.Board, position backend.Position) backend.Bulletin {
	t.Helper()
	bulletin, err := board.Since(t.Context(), position)
	require.NoError(t, err)
	require.NotZero(t, bulletin.Position.Era)
	require.WithinDuration(t, time.Now(), bulletin.Clock, 24*time.Hour)
	return bulletin
}

// noticesOf returns what follows a prefix in each notice, without repeats.
func noticesOf(t *testing.T, bulletin backend.Bulletin, prefix string) (notices []string) {
	t.Helper()
	require.True(t, bulletin.Intact)
	for _, notice := range bulletin.Notices {
		if rest, ok := bytes.CutPrefix(notice, []byte(prefix)); ok && !slices.Contains(notices, string(rest)) {
			notices = append(notices, string(rest))
		}
		scribble(notice)
	}
	return notices
}

func sinceReturnsLaterNotices(t *testing.T, board backend.Board) {
	prefix, texts := randomName(), []string{"b", "\x00\xff\r\n", "a"}
	positions := []backend.Position{since(t, board, backend.Position{}).Position}
	for i, text := range texts {
		notice := []byte(prefix + text)
		position, err := board.Post(t.Context(), notice)
		require.NoError(t, err)
		scribble(notice)
		require.Equal(t, positions[i].Era, position.Era)
		require.Greater(t, position.Index, positions[i].Index)
		positions = append(positions, position)
	}

	bulletin := since(t, board, positions[0])
	require.Equal(t, texts, noticesOf(t, bulletin, prefix))
	require.Equal(t, positions[0].Era, bulletin.Position.Era)
	require.GreaterOrEqual(t, bulletin.Position.Index, positions[len(texts)].Index)
	for i, position := range append(positions, bulletin.Position) {
		require.Subset(t, noticesOf(t, since(t, board, position), prefix), texts[min(i, len(texts)):])
	}
}

func anotherEraIsNotIntact(t *testing.T, board backend.Board) {
	posted, err := board.Post(t.Context(), []byte(randomName()))
	require.NoError(t, err)
	for _, position := range []backend.Position{{}, {Era: posted.Era ^ 1, Index: posted.Index - 1}, {Era: randomToken(), Index: posted.Index}} {
		bulletin := since(t, board, position)
		require.False(t, bulletin.Intact)
		require.Empty(t, bulletin.Notices)
		require.Equal(t, posted.Era, bulletin.Position.Era)
		require.GreaterOrEqual(t, bulletin.Position.Index, posted.Index)
		require.True(t, since(t, board, bulletin.Position).Intact)
	}
}

func racingPostsAllArrive(t *testing.T, board backend.Board) {
	const posters = 4
	prefix, texts := randomName(), []string{"0", "1", "2", "3", "4", "5", "6", "7"}
	followed := backend.Bulletin{Intact: true, Position: since(t, board, backend.Position{}).Position}
	var posting atomic.Int32
	posting.Store(posters)
	together(t, posters+1, func(ctx context.Context, worker int) error {
		for worker == posters {
			last := posting.Load() == 0
			news, err := board.Since(ctx, followed.Position)
			followed.Intact = followed.Intact && news.Intact
			followed.Notices, followed.Position = append(followed.Notices, news.Notices...), news.Position
			if err != nil || last {
				return err
			}
		}
		defer posting.Add(-1)
		for _, text := range texts {
			if _, err := board.Post(ctx, fmt.Append(nil, prefix, worker, text)); err != nil {
				return err
			}
		}
		return nil
	})
	notices := noticesOf(t, followed, prefix)
	for poster := range posters {
		var got []string
		for _, notice := range notices {
			if text, ok := strings.CutPrefix(notice, fmt.Sprint(poster)); ok {
				got = append(got, text)
			}
		}
		require.Equal(t, texts, got)
	}
}

func lock(t *testing.T, board backend.Board, name string, owner uint64, ttl time.Duration) bool {
	t.Helper()
	has, err := board.Lock(t.Context(), name, owner, ttl)
	require.NoError(t, err)
	return has
}

func lockHasOneOwner(t *testing.T, board backend.Board) {
	name, owner := randomName(), randomToken()
	rival := owner - 1
	require.True(t, lock(t, board, name, owner, time.Hour))
	require.True(t, lock(t, board, name, owner, time.Hour))
	require.False(t, lock(t, board, name, rival, time.Hour))
	require.True(t, lock(t, board, name+"2", rival, brief))

	require.False(t, lock(t, board, name, rival, 0))
	require.False(t, lock(t, board, name, rival, time.Hour), "only the owner releases a lock")
	lock(t, board, name, owner, 0)
	require.True(t, lock(t, board, name, rival, brief))
}

func lockEndsUnlessExtended(t *testing.T, board backend.Board) {
	extended, lapsing, owner, rival := randomName(), randomName(), randomToken(), randomToken()
	require.True(t, lock(t, board, extended, owner, 4*brief))
	require.True(t, lock(t, board, extended, owner, time.Hour))
	require.True(t, lock(t, board, lapsing, owner, 5*brief))

	eventually(t, "the lock ends", func() bool { return lock(t, board, lapsing, rival, time.Hour) })
	require.False(t, lock(t, board, lapsing, owner, time.Hour))
	require.False(t, lock(t, board, extended, rival, time.Hour))
}

func oneLockerWins(t *testing.T, board backend.Board) {
	name := randomName()
	var winners atomic.Int32
	together(t, 8, func(ctx context.Context, _ int) error {
		has, err := board.Lock(ctx, name, randomToken(), time.Hour)
		if has {
			winners.Add(1)
		}
		return err
	})
	require.EqualValues(t, 1, winners.Load())
}
