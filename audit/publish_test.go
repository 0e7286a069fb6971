package audit

import (
	"bytes"
	"context"
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/objectstest"
	"github.com/lethe/lethe/internal/testserver"
)

// failingBucket is a real store that stops taking objects.
type failingBucket struct {
	backend.Objects
	putsLeft int
}

func (b *failingBucket) Put(ctx context.Context, name string, data []byte, lockFor time.Duration) error {
	if b.putsLeft--; b.putsLeft < 0 {
		return backend.ErrUnavailable
	}
	return b.Objects.Put(ctx, name, data, lockFor)
}

func TestPublishResumesAndRepeatsNothing(t *testing.T) {
	for puts := range 3 {
		ctx, be := t.Context(), newBackend(t)
		bucket, _ := newDirectory(t)
		k := open(t, be, Config{Bucket: &failingBucket{bucket, puts}})
		require.NoError(t, k.Publish(ctx), "an empty log has nothing to upload")
		fill(t, k, pageSize+1, 1)
		require.ErrorIs(t, k.Publish(ctx), backend.ErrUnavailable)

		add(t, k, HoldPlaced, alice)
		require.NoError(t, open(t, be, Config{Bucket: bucket}).Publish(ctx))
		require.EqualValues(t, pageSize+2, must(VerifyBucket(ctx, bucket, k.PublicKey(), VerifyOptions{}))(t).Tree.Size)
		require.NoError(t, k.Publish(ctx), "its bucket would refuse any upload")
	}
}

func TestNewBucketGetsTheWholeLog(t *testing.T) {
	ctx, be := t.Context(), newBackend(t)
	for round := range int64(2) {
		bucket, _ := newDirectory(t)
		k := open(t, be, Config{Bucket: bucket})
		add(t, k, HoldPlaced, alice)
		require.NoError(t, k.Publish(ctx))
		require.Equal(t, round+1, must(VerifyBucket(ctx, bucket, k.PublicKey(), VerifyOptions{}))(t).Tree.Size)
	}
}

const authorityConfig = `
[tsa]
default_tsa = authority
[authority]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical, CA:true
[signer]
extendedKeyUsage = critical, timeStamping
`

// authority is OpenSSL's timestamp authority behind a loopback HTTP server.
type authority struct {
	TimestampAuthority
	dir  string
	down atomic.Bool
}

func (a *authority) openssl(arguments string, stdin io.Reader) ([]byte, error) {
	command := exec.Command("openssl", strings.Fields(arguments)...)
	command.Dir, command.Stdin = a.dir, stdin
	return command.Output()
}

func newAuthority(t *testing.T) *authority {
	testserver.Require(t)
	a := &authority{dir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(a.dir, "config"), []byte(authorityConfig), 0o600))
	const certify = "req -x509 -config config -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
	must(a.openssl(certify+"-subj /CN=root -extensions root -keyout root.key -out root.pem", nil))(t)
	must(a.openssl(certify+"-subj /CN=tsa -extensions signer -keyout tsa.key -out tsa.pem -CA root.pem -CAkey root.key", nil))(t)
	a.Roots = x509.NewCertPool()
	require.True(t, a.Roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(a.dir, "root.pem")))(t)))

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, err := a.openssl("ts -reply -config config -queryfile /dev/stdin", r.Body)
		if err != nil || a.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write(reply)
	}))
	t.Cleanup(server.Close)
	a.URL, a.Client = server.URL, server.Client()
	return a
}

func TestTimestamps(t *testing.T) {
	ctx, be := t.Context(), newBackend(t)
	tsa, stranger := newAuthority(t), newAuthority(t)
	bucket, root := newDirectory(t)
	k := open(t, be, Config{Bucket: bucket, Timestamps: &tsa.TimestampAuthority})
	verify := func(roots *x509.CertPool) (Report, error) {
		return VerifyBucket(ctx, bucket, k.PublicKey(), VerifyOptions{TimestampRoots: roots})
	}
	start := time.Now().Truncate(time.Second)
	add(t, k, HoldPlaced, alice)

	tsa.down.Store(true)
	require.ErrorContains(t, k.Publish(ctx), "503")
	report := must(verify(tsa.Roots))(t)
	require.EqualValues(t, 1, report.Tree.Size, "the checkpoint does not wait for its timestamp")
	require.Zero(t, report.Timestamped)
	tsa.down.Store(false)

	impostor := stranger.TimestampAuthority
	impostor.Roots = tsa.Roots
	require.ErrorContains(t, open(t, be, Config{Bucket: bucket, Timestamps: &impostor}).Publish(ctx), "certificate")

	require.NoError(t, k.Publish(ctx))
	report = must(verify(tsa.Roots))(t)
	require.EqualValues(t, 1, report.Timestamped)
	require.WithinRange(t, report.TimestampedAt, start, time.Now())
	name := folderOf(k.PublicKey()).checkpoint(1)
	checkpoint := bytes.NewReader([]byte(report.Checkpoint.Note))
	reply := must(os.ReadFile(filepath.Join(root, name+timestampSuffix+"@1")))(t)
	require.NoError(t, os.WriteFile(filepath.Join(tsa.dir, "reply"), reply, 0o600))
	must(tsa.openssl("ts -verify -CAfile root.pem -in reply -data /dev/stdin", checkpoint))(t)
	require.Len(t, objectstest.List(t, bucket, name), 2)

	report, err := verify(stranger.Roots)
	requireProblems(t, report, err, Forged)

	add(t, k, HoldReleased, alice)
	require.NoError(t, k.Publish(ctx))
	require.NoError(t, bucket.Put(ctx, folderOf(k.PublicKey()).checkpoint(2)+timestampSuffix, reply, time.Hour))
	report, err = verify(tsa.Roots)
	requireProblems(t, report, err, Forged)
}
