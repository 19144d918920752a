#!/bin/sh
# Assembles the image's files in a folder. Run it from the top of the checkout: docker/rootfs.sh DIR [VERSION]
set -eu
root=$1
mkdir -p "$root/usr/local/bin" "$root/etc/ssl/certs" "$root/jobs"
# The time zones are inside the binary.
CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${2:-}" -o "$root/usr/local/bin/batchd" ./cmd/batchd
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
echo 'batchd:x:65532:65532::/data:/nonexistent' >"$root/etc/passwd"
echo 'batchd:x:65532:' >"$root/etc/group"
chmod -R a+rX "$root"
