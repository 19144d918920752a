// Package file reads and writes files, on a local disk or in S3-compatible storage, and has the
// tasklets that tidy, move and wait for them.
//
// A path that begins with s3:// names a bucket and a key. Credentials, region and endpoint come from
// the standard AWS variables and files.
//
// The [Writer] is exactly once. It keeps its checkpoint in a manifest under the hidden folder .batchd
// beside its output, and that manifest outranks the state store.
package file
