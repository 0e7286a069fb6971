package s3_test

import (
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/s3"
	"github.com/lethe/lethe/internal/objectstest"
	"github.com/lethe/lethe/internal/testserver"
)

const bucketName = "locked"

func open(t *testing.T, client *minio.Client, folder string) *s3.Bucket {
	t.Helper()
	bucket, err := s3.Open(t.Context(), client, s3.Config{Bucket: bucketName, Folder: folder})
	require.NoError(t, err)
	return bucket
}

func TestConformance(t *testing.T) {
	_, client := objectstest.LockedBucket(t, bucketName)
	require.NoError(t, open(t, client, "lethe2").Put(t.Context(), "v", []byte("another folder"), time.Hour))
	objectstest.Conform(t, open(t, client, "/lethe/"))
}

func TestVersionsAreLocked(t *testing.T) {
	ctx := t.Context()
	_, client := objectstest.LockedBucket(t, bucketName)
	bucket := open(t, client, "")
	before := time.Now()
	require.NoError(t, bucket.Put(ctx, "a", []byte("kept"), time.Hour))
	version := objectstest.List(t, bucket, "")[0]

	mode, until, err := client.GetObjectRetention(ctx, bucketName, "a", version.ID)
	require.NoError(t, err)
	require.Equal(t, minio.Compliance, *mode)
	require.WithinRange(t, *until, before.Add(time.Hour), time.Now().Add(time.Hour+time.Second))
	require.Error(t, client.RemoveObject(ctx, bucketName, "a", minio.RemoveObjectOptions{VersionID: version.ID}))

	require.NoError(t, client.RemoveObject(ctx, bucketName, "a", minio.RemoveObjectOptions{}))
	versions := objectstest.List(t, bucket, "")
	require.Len(t, versions, 2)
	require.Equal(t, version, versions[0])
	require.True(t, versions[1].DeleteMarker)
	data, err := bucket.Get(ctx, version)
	require.NoError(t, err)
	require.Equal(t, "kept", string(data))
}

func TestOpenRefusesBucketWithoutLock(t *testing.T) {
	ctx := t.Context()
	_, client := objectstest.LockedBucket(t, bucketName)
	require.NoError(t, client.MakeBucket(ctx, "versioned", minio.MakeBucketOptions{}))
	require.NoError(t, client.EnableVersioning(ctx, "versioned"))

	_, err := s3.Open(ctx, client, s3.Config{Bucket: "versioned"})
	require.ErrorIs(t, err, backend.ErrUnsafe)
	_, err = s3.Open(ctx, client, s3.Config{Bucket: "absent"})
	require.Error(t, err)
	require.NotErrorIs(t, err, backend.ErrUnavailable)
}

func TestOutage(t *testing.T) {
	ctx := t.Context()
	server, _ := objectstest.LockedBucket(t, bucketName)
	proxy := testserver.NewProxy(t, server.Addr)
	bucket := open(t, objectstest.Client(t, server, proxy.Addr), "")
	require.NoError(t, bucket.Put(ctx, "a", []byte("1"), time.Hour))
	version := objectstest.List(t, bucket, "")[0]

	proxy.Down()
	require.ErrorIs(t, bucket.Put(ctx, "a", []byte("2"), time.Hour), backend.ErrOutcomeUnknown)
	_, err := bucket.Get(ctx, version)
	require.ErrorIs(t, err, backend.ErrUnavailable)
	var last error
	for _, err := range bucket.Versions(ctx, "") {
		last = err
	}
	require.ErrorIs(t, last, backend.ErrUnavailable)
}
