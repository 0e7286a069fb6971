// Package s3 keeps objects in an S3 bucket under Object Lock, in compliance
// mode: until a version's lock ends, nobody can change or delete it, not even
// the bucket's owner.
//
// The host makes the client, and so chooses the endpoint and credentials.
package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

// Config says where the objects are.
type Config struct {
	// Bucket must exist and have Object Lock enabled.
	Bucket string
	// Folder, if set, holds all of the objects.
	Folder string
}

// Bucket implements [backend.Objects].
type Bucket struct {
	client *minio.Client
	bucket string
	folder string // empty, or with a final '/'
}

// Open returns [backend.ErrUnsafe] for a bucket without Object Lock.
func Open(ctx context.Context, client *minio.Client, config Config) (*Bucket, error) {
	if client == nil || config.Bucket == "" {
		return nil, input.Invalid("S3 config", "needs a client and a bucket")
	}
	status, _, _, _, err := client.GetObjectLockConfig(ctx, config.Bucket)
	if err != nil && minio.ToErrorResponse(err).Code != "ObjectLockConfigurationNotFoundError" {
		return nil, failure(err, backend.ErrUnavailable)
	}
	if status != "Enabled" {
		return nil, fmt.Errorf("%w: bucket %q does not have Object Lock enabled", backend.ErrUnsafe, config.Bucket)
	}
	b := &Bucket{client: client, bucket: config.Bucket}
	if folder := strings.Trim(config.Folder, "/"); folder != "" {
		b.folder = folder + "/"
	}
	return b, nil
}

// Put implements [backend.Objects]. The client's retries may add more than one
// version, all with the same content.
func (b *Bucket) Put(ctx context.Context, name string, data []byte, lockFor time.Duration) error {
	if err := backend.ValidatePut(name, data, lockFor); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := b.client.PutObject(ctx, b.bucket, b.folder+name, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{
		Mode:             minio.Compliance,
		RetainUntilDate:  time.Now().Add(lockFor).Add(time.Second), // the header drops fractions of a second
		SendContentMd5:   true,                                     // S3 requires a checksum with a lock
		DisableMultipart: true,
	})
	if err != nil {
		return failure(err, backend.ErrOutcomeUnknown)
	}
	return nil
}

// Versions implements [backend.Objects].
func (b *Bucket) Versions(ctx context.Context, prefix string) iter.Seq2[backend.ObjectVersion, error] {
	return func(yield func(backend.ObjectVersion, error) bool) {
		options := minio.ListObjectsOptions{Prefix: b.folder + prefix, Recursive: true, WithVersions: true, ReverseVersions: true}
		for object := range b.client.ListObjectsIter(ctx, b.bucket, options) {
			if object.Err != nil {
				yield(backend.ObjectVersion{}, failure(object.Err, backend.ErrUnavailable))
				return
			}
			name := strings.TrimPrefix(object.Key, b.folder)
			if !yield(backend.ObjectVersion{Name: name, ID: object.VersionID, DeleteMarker: object.IsDeleteMarker}, nil) {
				return
			}
		}
		// The client ends a cancelled listing as if it were complete.
		if err := ctx.Err(); err != nil {
			yield(backend.ObjectVersion{}, err)
		}
	}
}

// Get implements [backend.Objects].
func (b *Bucket) Get(ctx context.Context, version backend.ObjectVersion) ([]byte, error) {
	if version.ID == "" || version.DeleteMarker {
		return nil, input.Invalid("object version", "has no content")
	}
	core := minio.Core{Client: b.client}
	body, _, _, err := core.GetObject(ctx, b.bucket, b.folder+version.Name, minio.GetObjectOptions{VersionID: version.ID})
	if err != nil {
		return nil, failure(err, backend.ErrUnavailable)
	}
	defer func() { _ = body.Close() }()
	return backend.ReadObject(body)
}

// failure marks an error as transient, unless the server refused the request for
// a reason that time does not cure.
func failure(err, transient error) error {
	response, _ := errors.AsType[minio.ErrorResponse](err)
	switch status := response.StatusCode; {
	case status == http.StatusInsufficientStorage:
		return fmt.Errorf("%w: %w: s3: %w", transient, backend.ErrFull, err)
	case status/100 == 4 && status != http.StatusTooManyRequests && response.Code != "RequestTimeout":
		return fmt.Errorf("s3: %w", err)
	}
	return fmt.Errorf("%w: s3: %w", transient, err)
}
