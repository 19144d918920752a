package file

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/minio/minio-go/v7"

	"github.com/batchd/batchd/step"
)

// An objectKeeper keeps a manifest in one S3 object. Each write is conditional on the one before, so a
// writer that has been taken over cannot commit.
type objectKeeper struct {
	store s3Storage
	path  string
	etag  string
	state *manifest
}

func (k *objectKeeper) load(ctx context.Context) (*manifest, error) {
	bucket, key := splitS3(k.path)
	body, info, _, err := k.store.client.GetObject(ctx, bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return &manifest{}, unlessMissing(s3Error(k.path, err))
	}
	defer body.Close()
	data, err := io.ReadAll(objectBody{body, k.path})
	if err != nil {
		return nil, err
	}
	k.etag = info.ETag
	return parseManifest(k.path, data)
}

func (k *objectKeeper) claim(ctx context.Context, m *manifest) error {
	k.state = m
	err := k.write(ctx)
	if errors.Is(err, errObjectChanged) {
		return step.Outage(err) // The last owner made one more commit, and the next open reads it.
	}
	return err
}

func (k *objectKeeper) commit(ctx context.Context, change *manifest) error {
	k.state.apply(change)
	err := k.write(ctx)
	if errors.Is(err, errObjectChanged) {
		return fmt.Errorf("%s: %w", k.path, step.ErrFenced)
	}
	return err
}

func (k *objectKeeper) write(ctx context.Context) error {
	k.state.Revision++
	data, err := json.Marshal(k.state)
	if err != nil {
		return err
	}
	options := minio.PutObjectOptions{ContentType: "application/json", DisableMultipart: true, SendContentMd5: true}
	if k.etag == "" {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(k.etag)
	}
	bucket, key := splitS3(k.path)
	info, err := k.store.client.Client.PutObject(ctx, bucket, key, bytes.NewReader(data), int64(len(data)), options)
	if err = s3Error(k.path, err); errors.Is(err, fs.ErrNotExist) {
		return step.Outage(err)
	} else if err != nil {
		return err
	}
	k.etag = info.ETag
	return nil
}

func (k *objectKeeper) discard(ctx context.Context) error { return k.store.remove(ctx, k.path) }

func (*objectKeeper) close() error { return nil }
