package main

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const bucketName = "bench"

// A bucket is on a SeaweedFS on loopback.
type bucket struct {
	*lab
	// env names the endpoint and the keys, so that batchd looks nowhere else for either.
	env    []string
	client *minio.Client
}

func (l *lab) startS3(weed string) *bucket {
	const key, secret, region = "bench-key", "bench-secret", "us-east-1"
	dir, ports := l.folder(), freePorts(8)
	args := strings.Fields("server -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none " +
		"-master.volumeSizeLimitMB=1024 -volume.max=32 -volume.minFreeSpace=0 -s3 -s3.port.iceberg=0 -s3.iam=false")
	args = append(args, "-dir="+dir, "-filer.localSocket="+filepath.Join(dir, "f"), "-s3.localSocket="+filepath.Join(dir, "s"))
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, "-"+part+".port="+ports[i], "-"+part+".port.grpc="+ports[4+i])
		l.cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + ports[4+i] + ".sock") })
	}
	address := "127.0.0.1:" + ports[0]
	b := &bucket{lab: l, env: []string{
		"AWS_ACCESS_KEY_ID=" + key, "AWS_SECRET_ACCESS_KEY=" + secret, "AWS_REGION=" + region,
		"AWS_ENDPOINT_URL=http://" + address, "AWS_EC2_METADATA_DISABLED=true",
	}}
	p := l.start(b.env[:2], weed, args...)
	b.client = get(minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(key, secret, ""), Region: region, MaxRetries: 1}))
	l.until("SeaweedFS to store an object", p, func() bool {
		_ = b.client.MakeBucket(l.ctx, bucketName, minio.MakeBucketOptions{}) // The put shows whether it is there.
		_, err := b.client.PutObject(l.ctx, bucketName, "ready", strings.NewReader("."), 1, minio.PutObjectOptions{})
		return err == nil
	})
	return b
}

// keyOf returns the key that mirrors a local path, and its URL.
func keyOf(path string) (key, url string) {
	key = filepath.Base(filepath.Dir(path)) + "/" + filepath.Base(path)
	return key, "s3://" + bucketName + "/" + key
}

func (b *bucket) upload(path string) (url string) {
	key, url := keyOf(path)
	get(b.client.FPutObject(b.ctx, bucketName, key, path, minio.PutObjectOptions{}))
	return url
}

func (b *bucket) download(path string) {
	key, _ := keyOf(path)
	must(b.client.FGetObject(b.ctx, bucketName, key, path, minio.GetObjectOptions{}))
}
