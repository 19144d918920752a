// Package s3test gives tests buckets on a real SeaweedFS, which listens on loopback only.
package s3test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/batchd/batchd/internal/testenv"
)

const (
	accessKey, secretKey = "test-access", "test-secret"
	region               = "us-east-1"
	// bucketName is shared, because SeaweedFS sets volumes aside for each bucket. Tests get prefixes.
	bucketName = "batchd"
	patience   = 2 * time.Minute
)

// server is started by the first test that needs it, and ends with the test binary.
var server struct {
	sync.Mutex
	client   *minio.Client
	lifeline io.Closer
	err      error
	prefixes int
}

// A Bucket is an empty prefix of a bucket.
type Bucket struct {
	t      testing.TB
	client *minio.Client
	prefix string
}

// NewBucket returns a bucket, and points the AWS variables at its server until the test ends.
func NewBucket(t testing.TB) *Bucket {
	t.Helper()
	b := ParallelBucket(t)
	for _, setting := range b.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return b
}

// ParallelBucket sets no variables, so that its test may run beside others. A process needs [Bucket.Env].
func ParallelBucket(t testing.TB) *Bucket {
	t.Helper()
	weed := testenv.Program(t, "weed")
	server.Lock()
	defer server.Unlock()
	for tries := 0; server.client == nil && tries < 3 && !errors.Is(server.err, context.DeadlineExceeded); tries++ {
		server.err = start(t, weed) // Another process may take a port first.
	}
	if server.err != nil {
		t.Fatalf("start SeaweedFS: %v", server.err)
	}
	server.prefixes++
	return &Bucket{t: t, client: server.client, prefix: fmt.Sprintf("test%d/", server.prefixes)}
}

// supervisor runs the server until its own input ends, which is when the test binary does.
const supervisor = `dir=$1; shift; exec 3<&0
"$@" >"$dir/log" 2>&1 & pid=$!
for arg; do case $arg in -*.port.grpc=*)
	name=${arg%%.*}; sockets="$sockets /tmp/seaweedfs$name-grpc-${arg#*=}.sock"
esac; done
(cat <&3; kill -9 $pid; sleep 1; rm -rf "$dir" $sockets) >/dev/null 2>&1 &
wait $pid`

func start(t testing.TB, weed string) error {
	dir, err := os.MkdirTemp("", "s3test")
	if err != nil {
		return err
	}
	args, address := serverArguments(t, dir)
	cmd := exec.Command("sh", append([]string{"-c", supervisor, "sh", dir, weed}, args...)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey}
	input, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	cmd.Stdin = input
	if err := cmd.Start(); err != nil {
		return errors.Join(err, lifeline.Close())
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	go func() { _ = cmd.Wait(); cancel() }()
	client, err := connect(ctx, address)
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, "log"))
		return errors.Join(fmt.Errorf("%w\n%s", err, log), lifeline.Close())
	}
	server.client, server.lifeline = client, lifeline
	return nil
}

func serverArguments(t testing.TB, dir string) (args []string, address string) {
	args = []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0",
		"-s3", "-s3.port.iceberg=0", "-s3.iam=false",
		"-filer.localSocket=" + filepath.Join(dir, "filer.sock"), "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
	}
	var ports []int
	for _, flag := range []string{
		"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port",
	} {
		port := testenv.FreePort(t)
		for slices.Contains(ports, port) {
			port = testenv.FreePort(t)
		}
		ports, args = append(ports, port), append(args, fmt.Sprintf("-%s=%d", flag, port))
	}
	return args, net.JoinHostPort("127.0.0.1", strconv.Itoa(ports[len(ports)-1]))
}

// connect returns a client once the server has stored an object, which a new master holds back for some
// twelve seconds.
func connect(ctx context.Context, address string) (*minio.Client, error) {
	options := minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: region}
	hasty := options
	hasty.MaxRetries = 1
	client, err := minio.New(address, &hasty)
	if err != nil {
		return nil, err
	}
	for ctx.Err() == nil {
		_ = client.MakeBucket(ctx, bucketName, minio.MakeBucketOptions{}) // The put shows whether it is there.
		if _, err = client.PutObject(ctx, bucketName, "ready", bytes.NewReader([]byte{1}), 1, minio.PutObjectOptions{}); err == nil {
			return minio.New(address, &options) // A busy server answers some requests with "try again".
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil, errors.Join(ctx.Err(), err)
}

// Server returns the address of the bucket's server.
func (b *Bucket) Server() *url.URL { return b.client.EndpointURL() }

// Env returns the AWS variables that lead to the bucket's server, and to nothing else.
func (b *Bucket) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + b.Server().String(), "AWS_ENDPOINT_URL_S3=", "AWS_REGION=" + region,
		"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_SESSION_TOKEN=",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// URL returns the s3:// path of a key.
func (b *Bucket) URL(key string) string { return "s3://" + bucketName + "/" + b.prefix + key }

// Put stores an object.
func (b *Bucket) Put(key string, data []byte) {
	b.t.Helper()
	_, err := b.client.PutObject(b.t.Context(), bucketName, b.prefix+key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
	b.check(err)
}

// Get returns an object.
func (b *Bucket) Get(key string) []byte {
	b.t.Helper()
	object, err := b.client.GetObject(b.t.Context(), bucketName, b.prefix+key, minio.GetObjectOptions{})
	b.check(err)
	defer object.Close()
	data, err := io.ReadAll(object)
	b.check(err)
	return data
}

// Keys returns all keys in order, the hidden ones too.
func (b *Bucket) Keys() []string {
	b.t.Helper()
	var keys []string
	for object := range b.client.ListObjectsIter(b.t.Context(), bucketName, minio.ListObjectsOptions{Prefix: b.prefix, Recursive: true}) {
		b.check(object.Err)
		keys = append(keys, object.Key[len(b.prefix):])
	}
	slices.Sort(keys)
	return keys
}

func (b *Bucket) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}
