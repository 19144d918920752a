package file

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/batchd/batchd/step"
)

const (
	s3Scheme = "s3://"
	// s3MaxCopy is the largest object that one request can copy or upload.
	s3MaxCopy = 5 << 30
)

// errObjectChanged is a failed condition on an object's ETag.
var errObjectChanged = errors.New("the object has changed")

type s3Storage struct{ client *minio.Core }

func newS3Storage() (s3Storage, error) {
	endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || strings.Trim(endpoint.Path, "/") != "" ||
		endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return s3Storage{}, errors.New("AWS_ENDPOINT_URL must be a scheme and a host, such as http://localhost:9000")
	}
	sources := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") || hasRoleVariables() {
		sources = append(sources, &credentials.IAM{})
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds:      credentials.NewChainCredentials(sources),
		Secure:     endpoint.Scheme == "https",
		Region:     cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		MaxRetries: 1, // The engine does the retrying.
	})
	return s3Storage{client}, err
}

// hasRoleVariables reports whether a container or a web identity, and not the host, supplies the role.
func hasRoleVariables() bool {
	return cmp.Or(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
		os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) != ""
}

func splitS3(path string) (bucket, key string) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(path, s3Scheme), "/")
	return bucket, key
}

func storedObject(path string, info minio.ObjectInfo) storedFile {
	return storedFile{Path: path, Size: info.Size, Modified: info.LastModified, Version: info.ETag}
}

func (s s3Storage) list(ctx context.Context, glob string) ([]storedFile, error) {
	bucket, key := splitS3(glob)
	file, err := s.stat(ctx, glob)
	wildcard := strings.IndexAny(key, `*?[{\`)
	switch {
	case err == nil:
		return []storedFile{file}, nil
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case wildcard < 0:
		wildcard = len(key) // The listing tells a missing bucket from a missing key.
	}
	folder := key[:strings.LastIndex(key[:wildcard], "/")+1]
	pattern := key[len(folder):]
	deep := strings.Contains(pattern, "/") || strings.Contains(pattern, "**")
	var files []storedFile
	for object := range s.client.ListObjectsIter(ctx, bucket, minio.ListObjectsOptions{Prefix: key[:wildcard], Recursive: deep}) {
		if object.Err != nil {
			return nil, s3Error(glob, object.Err)
		}
		name := strings.TrimPrefix(object.Key, folder)
		matches, err := doublestar.Match(pattern, name)
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", glob, err)
		}
		if matches && !strings.HasSuffix(object.Key, "/") && !hiddenFrom(pattern, name) {
			files = append(files, storedObject(s3Scheme+bucket+"/"+object.Key, object))
		}
	}
	return sortedByPath(files), ctx.Err()
}

func (s s3Storage) stat(ctx context.Context, path string) (storedFile, error) {
	bucket, key := splitS3(path)
	info, err := s.client.StatObject(ctx, bucket, key, minio.StatObjectOptions{})
	return storedObject(path, info), s3Error(path, err)
}

func (s s3Storage) open(ctx context.Context, file storedFile, offset int64) (io.ReadCloser, error) {
	if offset > 0 && offset == file.Size {
		return http.NoBody, nil // S3 refuses an empty range.
	}
	var options minio.GetObjectOptions
	if offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	if file.Version != "" {
		options.Set("If-Match", `"`+file.Version+`"`)
	}
	bucket, key := splitS3(file.Path)
	body, _, _, err := s.client.GetObject(ctx, bucket, key, options)
	if err != nil {
		return nil, s3Error(file.Path, err)
	}
	return objectBody{body, file.Path}, nil
}

// An objectBody tells a broken download from a file that ends early.
type objectBody struct {
	io.ReadCloser
	path string
}

func (b objectBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = step.Outage(fmt.Errorf("download %s: %w", b.path, err))
	}
	return n, err
}

func (s s3Storage) children(ctx context.Context, folder, prefix string) ([]string, error) {
	bucket, key := splitS3(strings.TrimSuffix(folder, "/") + "/" + prefix)
	var paths []string
	for object := range s.client.ListObjectsIter(ctx, bucket, minio.ListObjectsOptions{Prefix: key}) {
		if object.Err != nil {
			return nil, s3Error(folder, object.Err)
		}
		if !strings.HasSuffix(object.Key, "/") {
			paths = append(paths, s3Scheme+bucket+"/"+object.Key)
		}
	}
	return paths, ctx.Err()
}

func (s s3Storage) put(ctx context.Context, path string, fill func(io.Writer) error) error {
	return s.upload(ctx, path, minio.PutObjectOptions{}, fill)
}

// putNew returns errObjectChanged if there is an object at the path.
func (s s3Storage) putNew(ctx context.Context, path string, fill func(io.Writer) error) error {
	var options minio.PutObjectOptions
	options.SetMatchETagExcept("*")
	return s.upload(ctx, path, options, fill)
}

// upload goes through a scratch file, so that an object of any size is sent without being held in memory.
func (s s3Storage) upload(ctx context.Context, path string, options minio.PutObjectOptions, fill func(io.Writer) error) error {
	scratch, err := newScratchFile("")
	if err != nil {
		return err
	}
	defer scratch.Close()
	if err := fill(scratch); err != nil {
		return diskError(err)
	}
	size, err := scratch.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	bucket, key := splitS3(path)
	options.DisableMultipart = size < s3MaxCopy
	options.SendContentMd5 = true // A bucket with Object Lock refuses an upload that has no checksum.
	_, err = s.client.Client.PutObject(ctx, bucket, key, io.NewSectionReader(scratch, 0, size), size, options)
	return s3Error(path, err)
}

func (s s3Storage) move(ctx context.Context, from, to string) error {
	file, err := s.stat(ctx, from)
	if err != nil {
		return err
	}
	var source minio.CopySrcOptions
	var target minio.CopyDestOptions
	source.Bucket, source.Object = splitS3(from)
	target.Bucket, target.Object = splitS3(to)
	if file.Size < s3MaxCopy {
		_, err = s.client.Client.CopyObject(ctx, target, source)
	} else {
		_, err = s.client.ComposeObject(ctx, target, source)
	}
	if err != nil {
		return s3Error(to, err)
	}
	return s.remove(ctx, from)
}

// copyNew copies one version of an object of less than s3MaxCopy. It returns errObjectChanged if that is
// no longer the version, or there is an object at to.
func (s s3Storage) copyNew(ctx context.Context, from storedFile, to string) error {
	fromBucket, fromKey := splitS3(from.Path)
	toBucket, toKey := splitS3(to)
	conditions := map[string]string{"If-None-Match": "*", "X-Amz-Copy-Source-If-Match": `"` + from.Version + `"`}
	copied, err := s.client.CopyObject(ctx, fromBucket, fromKey, toBucket, toKey, conditions, minio.CopySrcOptions{}, minio.PutObjectOptions{})
	if err == nil && copied.ETag == "" { // A copy can fail under status 200, which this call takes for success.
		return step.Outage(fmt.Errorf("%s: the storage did not finish the copy", to))
	}
	return s3Error(to, err)
}

func (s s3Storage) remove(ctx context.Context, path string) error {
	bucket, key := splitS3(path)
	return unlessMissing(s3Error(path, s.client.RemoveObject(ctx, bucket, key, minio.RemoveObjectOptions{})))
}

// s3Error classifies an error of the S3 client.
func s3Error(path string, err error) error {
	if err == nil {
		return nil
	}
	reply, answered := errors.AsType[minio.ErrorResponse](err)
	dial, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, broken := errors.AsType[net.Error](err)
	err = fmt.Errorf("%s: %w", path, err)
	switch status := reply.StatusCode; {
	case dial != nil && dial.Op == "dial":
		return step.Unreachable(fmt.Errorf("%w: check that the storage is up, and AWS_ENDPOINT_URL", err))
	case untrusted:
		return fmt.Errorf("%w (to trust a private authority, set SSL_CERT_FILE)", err)
	case !answered && (broken || errors.Is(err, io.ErrUnexpectedEOF)):
		return step.Outage(err)
	case reply.Code == minio.NoSuchBucket:
		return fmt.Errorf("%s: the bucket does not exist: create it, or correct the path", path)
	case status == http.StatusNotFound && reply.Code != minio.NoSuchUpload:
		return fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	case status == http.StatusPreconditionFailed:
		return fmt.Errorf("%s: %w", path, errObjectChanged)
	case status == http.StatusForbidden, status == http.StatusUnauthorized:
		return fmt.Errorf("%w (check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile or role, and its rights to the bucket)", err)
	case status == http.StatusNotImplemented:
		return err
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		reply.Code == "RequestTimeout", reply.Code == "ConditionalRequestConflict", reply.Code == "ExpiredToken",
		reply.Code == minio.NoSuchUpload, reply.Code == "OperationAborted",
		reply.Code == "InternalError", reply.Code == "SlowDown": // A copy can fail under status 200.
		return step.Outage(err)
	}
	return err
}
