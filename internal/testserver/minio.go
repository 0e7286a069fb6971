package testserver

import (
	"crypto/rand"
	"errors"
	"net/http"
)

// MinIO is an S3 server without TLS. It has no buckets, and supports versioning and Object Lock.
type MinIO struct {
	// Addr is the server's host:port.
	Addr string
	// URL is Addr with its scheme.
	URL string
	// Region is the region to sign requests for.
	Region string
	// AccessKey and SecretKey are the root credentials.
	AccessKey, SecretKey string

	process *process
}

// StartMinIO starts a server.
func StartMinIO() (*MinIO, error) {
	p, err := newProcess("minio-server/bin/minio", 1)
	if err != nil {
		return nil, err
	}
	addr := hostPort(loopback, p.ports.first)
	minio := &MinIO{
		Addr: addr, URL: "http://" + addr, Region: "us-east-1",
		AccessKey: "lethe-test", SecretKey: rand.Text(), process: p,
	}
	p.env = append(p.env,
		"MINIO_ROOT_USER="+minio.AccessKey, "MINIO_ROOT_PASSWORD="+minio.SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
	)
	p.args = []string{"server", "--address", addr, p.path("data")}
	err = p.start(func() error {
		_, err := callHTTP(http.MethodGet, minio.URL+"/minio/health/cluster", http.Header{}, "")
		return err
	})
	if err != nil {
		return nil, errors.Join(err, minio.Close())
	}
	return minio, nil
}

// Close kills the server and deletes its objects.
func (m *MinIO) Close() error { return m.process.close() }
