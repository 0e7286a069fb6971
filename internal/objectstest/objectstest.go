// Package objectstest has what the tests of object stores and their users share.
package objectstest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/internal/testserver"
)

// Client returns a client that reaches the server at addr, and does not retry.
func Client(tb testing.TB, server *testserver.MinIO, addr string) *minio.Client {
	tb.Helper()
	client, err := minio.New(addr, &minio.Options{
		Creds: credentials.NewStaticV4(server.AccessKey, server.SecretKey, ""), Region: server.Region, MaxRetries: 1,
	})
	require.NoError(tb, err)
	return client
}

// LockedBucket starts a server and makes a bucket with Object Lock on it.
func LockedBucket(tb testing.TB, name string) (*testserver.MinIO, *minio.Client) {
	tb.Helper()
	server := testserver.NewMinIO(tb)
	client := Client(tb, server, server.Addr)
	require.NoError(tb, client.MakeBucket(tb.Context(), name, minio.MakeBucketOptions{ObjectLocking: true}))
	return server, client
}

// List returns the versions under a prefix.
func List(tb testing.TB, objects backend.Objects, prefix string) []backend.ObjectVersion {
	tb.Helper()
	var versions []backend.ObjectVersion
	for version, err := range objects.Versions(tb.Context(), prefix) {
		require.NoError(tb, err)
		versions = append(versions, version)
	}
	return versions
}

// Conform checks an empty store against the contract of [backend.Objects].
func Conform(t *testing.T, objects backend.Objects) {
	ctx := t.Context()
	contents := func(t *testing.T, prefix string) []string {
		var found []string
		for _, version := range List(t, objects, prefix) {
			data, err := objects.Get(ctx, version)
			require.NoError(t, err)
			found = append(found, version.Name+"="+string(data))
		}
		return found
	}

	t.Run("order of names", func(t *testing.T) {
		for _, name := range []string{"o/b0", "o/b/c", "o/a.x", "o/a", "o/b-c", "other"} {
			require.NoError(t, objects.Put(ctx, name, []byte("1"), time.Hour))
		}
		require.Equal(t, []string{"o/a=1", "o/a.x=1", "o/b-c=1", "o/b/c=1", "o/b0=1"}, contents(t, "o/"))
		require.Equal(t, []string{"o/a=1", "o/a.x=1"}, contents(t, "o/a"))
		require.Empty(t, contents(t, "absent/"))
	})
	t.Run("oldest version first", func(t *testing.T) {
		var want []string
		for i := range 12 {
			require.NoError(t, objects.Put(ctx, "v", fmt.Append(nil, i), time.Hour))
			want = append(want, fmt.Sprint("v=", i))
		}
		require.Equal(t, want, contents(t, "v"))
	})
	t.Run("concurrent puts all stay", func(t *testing.T) {
		var group errgroup.Group
		var want []string
		for i := range 8 {
			group.Go(func() error { return objects.Put(ctx, "c/c", fmt.Append(nil, i), time.Hour) })
			want = append(want, fmt.Sprint("c/c=", i))
		}
		require.NoError(t, group.Wait())
		require.ElementsMatch(t, want, contents(t, "c/"))
	})
	t.Run("bad input", func(t *testing.T) {
		for _, name := range []string{"", "/a", "a/", "a//b", "../a", "a/.b", "a@1", "A", "a\n"} {
			require.ErrorIs(t, objects.Put(ctx, name, []byte("1"), time.Hour), input.ErrInvalid, "%q", name)
		}
		require.ErrorIs(t, objects.Put(ctx, "a", []byte("1"), 0), input.ErrInvalid)
		require.ErrorIs(t, objects.Put(ctx, "a", make([]byte, backend.MaxObjectBytes+1), time.Hour), input.ErrInvalid)
		_, err := objects.Get(ctx, backend.ObjectVersion{Name: "v"})
		require.ErrorIs(t, err, input.ErrInvalid)
	})
	t.Run("a cancelled listing is not an empty one", func(t *testing.T) {
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		var last error
		for _, err := range objects.Versions(cancelled, "") {
			last = err
		}
		require.ErrorIs(t, last, context.Canceled)
	})
}
