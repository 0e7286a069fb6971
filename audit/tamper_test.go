package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/backend/s3"
	"github.com/lethe/lethe/internal/objectstest"
)

// scene is a log of 9 entries, published at sizes 3, 6 and 9.
type scene struct {
	*Keeper
	t      *testing.T
	be     *backend.Backend
	twin   *backend.Backend // a copy from size 6
	bucket backend.Objects
	folder folder
	latest Checkpoint
}

func newScene(t *testing.T, bucket backend.Objects) scene {
	s := scene{t: t, be: newBackend(t), bucket: bucket}
	s.Keeper = open(t, s.be, Config{Bucket: bucket})
	s.folder = folderOf(s.PublicKey())
	for round := range 3 {
		if round == 2 {
			s.twin = copyOf(t, s.be)
		}
		fill(t, s.Keeper, 3, 3)
		require.NoError(t, s.Publish(t.Context()))
	}
	s.latest = must(s.Checkpoint(t.Context()))(t)
	require.EqualValues(t, 9, must(s.verifyBucket(s.latest))(t).Tree.Size)
	require.EqualValues(t, 9, must(s.Verify(t.Context(), s.latest))(t).Tree.Size)
	return s
}

func (s scene) verifyBucket(trusted ...Checkpoint) (Report, error) {
	return VerifyBucket(s.t.Context(), s.bucket, s.PublicKey(), VerifyOptions{Trusted: trusted})
}

func (s scene) bucketShows(problems ...Problem) {
	s.t.Helper()
	report, err := s.verifyBucket()
	requireProblems(s.t, report, err, problems...)
}

// fork continues the copy with other entries, under the same key.
func (s scene) fork(count int, config Config) *Keeper {
	k := open(s.t, s.twin, config)
	fill(s.t, k, count, 1)
	require.NoError(s.t, k.Publish(s.t.Context()))
	return k
}

func (s scene) middleBundle() (name string, lines [][]byte) {
	name = s.folder.bundle(3, 6)
	data := must(s.bucket.Get(s.t.Context(), objectstest.List(s.t, s.bucket, name)[0]))(s.t)
	return name, slices.Collect(bytes.Lines(data))
}

func edited(leaf []byte) []byte { return bytes.Replace(leaf, []byte(Done), []byte(Failed), 1) }

// bundleChanges are ways to change three leaves, with what each shows as when it
// replaces the original and when it is put on top.
var bundleChanges = map[string]struct {
	change             func(l [][]byte) [][]byte
	replacing, layered Problem
}{
	"edited entry":      {func(l [][]byte) [][]byte { return [][]byte{l[0], edited(l[1]), l[2]} }, Altered, Shadowed},
	"removed entry":     {func(l [][]byte) [][]byte { return [][]byte{l[0], l[2]} }, Missing, Missing},
	"reordered entries": {func(l [][]byte) [][]byte { return [][]byte{l[1], l[0], l[2]} }, Altered, Shadowed},
}

func TestAuditDetectsTampering(t *testing.T) {
	t.Run("S3", tamperWithS3)
	t.Run("directory", tamperWithDirectory)
	t.Run("table", tamperWithTable)
}

func tamperWithS3(t *testing.T) {
	ctx := t.Context()
	_, client := objectstest.LockedBucket(t, "audit")
	bucket := must(s3.Open(ctx, client, s3.Config{Bucket: "audit"}))(t)
	hide := func(t *testing.T, name string) {
		require.NoError(t, client.RemoveObject(ctx, "audit", name, minio.RemoveObjectOptions{}))
		_, err := client.StatObject(ctx, "audit", name, minio.StatObjectOptions{})
		require.Error(t, err, "a reader by name sees nothing")
	}

	for name, test := range bundleChanges {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, bucket)
			name, lines := s.middleBundle()
			require.NoError(t, bucket.Put(ctx, name, bytes.Join(test.change(lines), nil), time.Hour))
			s.bucketShows(test.layered)
		})
	}
	t.Run("hidden checkpoint", func(t *testing.T) {
		s := newScene(t, bucket)
		hide(t, s.folder.checkpoint(6))
		s.bucketShows(Hidden)
	})
	t.Run("truncation", func(t *testing.T) {
		s := newScene(t, bucket)
		hide(t, s.folder.checkpoint(9))
		hide(t, s.folder.bundle(6, 9))
		report, err := s.verifyBucket()
		requireProblems(t, report, err, Hidden)
		require.EqualValues(t, 9, report.Tree.Size, "the locked versions still verify")
	})
	t.Run("shadowed checkpoint", func(t *testing.T) {
		s := newScene(t, bucket)
		require.NoError(t, bucket.Put(ctx, s.folder.checkpoint(6), []byte(s.latest.Note), time.Hour))
		s.bucketShows(Shadowed, Forged)
	})
	t.Run("fork at the same size", func(t *testing.T) {
		s := newScene(t, bucket)
		s.fork(3, Config{Bucket: bucket})
		s.bucketShows(Shadowed, Forked)
	})
	t.Run("fork at a smaller size", func(t *testing.T) {
		s := newScene(t, bucket)
		forked := must(s.fork(2, Config{}).Checkpoint(ctx))(t)
		require.NoError(t, bucket.Put(ctx, s.folder.checkpoint(8), []byte(forked.Note), time.Hour))
		s.bucketShows(Forked)
	})
	t.Run("repeated uploads are no damage", func(t *testing.T) {
		s := newScene(t, bucket)
		name, lines := s.middleBundle()
		require.NoError(t, bucket.Put(ctx, name, bytes.Join(lines, nil), time.Hour))
		require.NoError(t, bucket.Put(ctx, s.folder.bundle(4, 5), lines[1], time.Hour))
		require.NoError(t, bucket.Put(ctx, s.folder.checkpoint(9), []byte(s.latest.Note), time.Hour))
		must(s.verifyBucket())(t)
	})
}

// A directory has no lock, so versions themselves can be replaced and removed.
func tamperWithDirectory(t *testing.T) {
	ctx := t.Context()
	bucket, root := newDirectory(t)
	remove := func(t *testing.T, name string) { require.NoError(t, os.Remove(filepath.Join(root, name+"@1"))) }
	replace := func(t *testing.T, name string, lines ...[]byte) {
		remove(t, name)
		require.NoError(t, bucket.Put(ctx, name, bytes.Join(lines, nil), time.Hour))
	}

	for name, test := range bundleChanges {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, bucket)
			name, lines := s.middleBundle()
			replace(t, name, test.change(lines)...)
			s.bucketShows(test.replacing)
		})
	}
	t.Run("entry passed off as pruned", func(t *testing.T) {
		s := newScene(t, bucket)
		name, lines := s.middleBundle()
		hash := tlog.RecordHash(bytes.TrimSpace(lines[1]))
		replace(t, name, lines[0], line{hash: hash}.appendTo(nil), lines[2])
		s.bucketShows(Missing)

		intent := must(s.newRecord(ctx, Event{Action: EntriesPruned, Result: Intended}, attachment{Pruned: []run{{4, 5}}}))(t)
		require.NoError(t, bucket.Put(ctx, s.folder.bundle(9, 10), append(intent.leaf, '\n'), time.Hour))
		s.bucketShows(Missing) // nobody signed that intent
	})
	t.Run("removed bundle", func(t *testing.T) {
		s := newScene(t, bucket)
		remove(t, s.folder.bundle(3, 6))
		s.bucketShows(Missing)
	})
	t.Run("truncation", func(t *testing.T) {
		s := newScene(t, bucket)
		remove(t, s.folder.bundle(6, 9))
		s.bucketShows(Truncated)
		remove(t, s.folder.checkpoint(9))
		report, err := s.verifyBucket(s.latest)
		requireProblems(t, report, err, Truncated)
	})
	t.Run("fork in another place", func(t *testing.T) {
		s := newScene(t, bucket)
		s.bucket, _ = newDirectory(t)
		s.fork(5, Config{Bucket: s.bucket})
		must(s.verifyBucket())(t)
		report, err := s.verifyBucket(s.latest)
		requireProblems(t, report, err, Forked)
	})
	t.Run("everything removed", func(t *testing.T) {
		s := newScene(t, bucket)
		require.NoError(t, os.RemoveAll(filepath.Join(root, string(s.folder))))
		s.bucketShows(Missing)
	})
}

func tamperWithTable(t *testing.T) {
	ctx := t.Context()
	bucket, _ := newDirectory(t)
	tableShows := func(s scene, problem Problem) *Keeper {
		k := open(s.t, s.be, Config{})
		report, err := k.Verify(ctx)
		requireProblems(s.t, report, err, problem)
		return k
	}

	for name, test := range map[string]struct {
		change  func(s scene, row []byte) []byte
		problem Problem
	}{
		"edited entry":    {func(_ scene, row []byte) []byte { return bytes.Replace(row, []byte("ban"), []byte("bun"), 1) }, Altered},
		"removed entries": {func(scene, []byte) []byte { return nil }, Missing},
		"moved entries":   {func(s scene, _ []byte) []byte { return must(s.be.Data.Get(ctx, blockKey(6)))(s.t)[0] }, Altered},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, bucket)
			setRow(t, s.be.Data, blockKey(3), test.change(s, must(s.be.Data.Get(ctx, blockKey(3)))(t)[0]))
			_, err := tableShows(s, test.problem).Entries(ctx, Query{})
			require.ErrorIs(t, err, ErrTampered, "a page is whole or an error")
		})
	}
	t.Run("reordered by someone with the store's keys", func(t *testing.T) {
		s := newScene(t, bucket)
		b := must(s.storage.blockAt(ctx, 3))(t)
		slices.Reverse(b.records)
		setRow(t, s.be.Data, blockKey(3), must(s.storage.encodeRow(blockKey(3), b))(t))
		tableShows(s, Altered)

		empty, _ := newDirectory(t)
		require.ErrorIs(t, open(t, s.be, Config{Bucket: empty}).Publish(ctx), ErrTampered)
		require.Empty(t, objectstest.List(t, empty, ""))
	})
	t.Run("entry hidden from lookups", func(t *testing.T) {
		s := newScene(t, bucket)
		name := indexRows + s.Hash(numberedUser(1)).String() + "/" + number(3)
		setRow(t, s.be.Data, backend.Key{Partition: segmentPartition(0), Name: name}, nil)
		tableShows(s, Missing)
	})
	t.Run("head rolled back", func(t *testing.T) {
		s := newScene(t, bucket)
		setRow(t, s.be.Data, headKey(0), must(s.twin.Data.Get(ctx, headKey(0)))(t)[0])
		require.ErrorIs(t, tableShows(s, Truncated).Record(ctx, withRef("r")), ErrTampered)
		require.ErrorIs(t, s.Record(ctx, withRef("r")), ErrTampered)
	})
	t.Run("truncation, then other entries", func(t *testing.T) {
		s := newScene(t, bucket)
		s.be = &backend.Backend{Keys: s.be.Keys, Data: s.twin.Data}
		k := tableShows(s, Truncated)
		require.ErrorIs(t, k.Publish(ctx), ErrTampered)
		for _, count := range []int{3, 1} {
			fill(t, k, count, 1)
			require.ErrorIs(t, tableShows(s, Altered).Publish(ctx), ErrTampered, "a fork is never signed")
		}
	})
	t.Run("fork with its keys", func(t *testing.T) {
		s := newScene(t, bucket)
		report, err := s.fork(4, Config{}).Verify(ctx, s.latest)
		requireProblems(t, report, err, Forked)
	})
}
