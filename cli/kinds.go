package cli

import (
	"context"
	"io"

	"github.com/batchd/batchd/config"
	"github.com/batchd/batchd/step/exec"
	"github.com/batchd/batchd/step/file"
	"github.com/batchd/batchd/step/http"
	"github.com/batchd/batchd/step/inline"
	"github.com/batchd/batchd/step/postgres"
	"github.com/batchd/batchd/step/stdout"
	"github.com/batchd/batchd/stream"
)

// builtIn returns a loader of the kinds that come with batchd. It makes no connection.
func builtIn(nats *stream.Client, out io.Writer) config.Loader {
	return config.Loader{
		Kinds: []config.Kind{
			config.Reader("stream", stream.Reader{NATS: nats}, "Reads a JetStream stream, and goes on where its last run ended."),
			config.Reader("file", file.Reader{}, "Reads CSV, TSV, JSON or text files, local or in S3."),
			config.Reader("postgres", postgres.Reader{}, "Reads a PostgreSQL table or query, in the order of a key."),
			config.Reader("range", inline.Range{}, "Reads whole numbers. A restart may change to, but not to less than was read."),
			config.Reader("list", inline.List{}, "Reads the values of a list. A restart may change those that were not read yet."),

			config.Writer("postgres", postgres.Writer{}, "Writes rows to PostgreSQL, exactly once."),
			config.Writer("file", file.Writer{}, "Writes files, local or in S3, exactly once."),
			config.Writer("stream", stream.Writer{NATS: nats}, "Publishes each item to a stream, exactly once if its retention is limits."),
			config.Writer("http", http.Writer{}, "Sends each chunk as a JSON array, at least once, with an Idempotency-Key."),
			config.Writer("stdout", stdout.Writer{Out: out}, "Prints the items, at least once."),

			config.Task("sql", postgres.SQL{}, "Runs SQL in PostgreSQL, exactly once. Results: affected, row."),
			config.Tasklet("cleanup", file.Cleanup{}, "Deletes old files. Result: deleted."),
			config.Tasklet("move", file.Move{}, "Moves files. Result: moved."),
			config.Tasklet("exec", exec.Command{}, "Runs a program in the job's folder, and fails unless its exit status is 0. A stop or a timeout ends its whole process group. Result: stdout, without its last line break; of over 192 KiB, the first 32 KiB."),
			config.Tasklet("http", http.Request{}, "Makes one HTTP request. Results: status, body."),
			config.Tasklet("publish", stream.Publish{NATS: nats}, "Publishes one message."),
			config.Tasklet("request", stream.Request{NATS: nats}, "Sends a NATS request and waits for the answer. Result: reply."),
			config.Tasklet("await", stream.Await{NATS: nats}, "Waits for a message, also across a restart. Result: message."),
			config.Tasklet("await", file.Await{}, "Waits for a file. Result: message."),
			config.Tasklet("purge", stream.Purge{NATS: nats}, "Removes messages from a stream."),

			config.Streams(func(ctx context.Context, name string, spec stream.Spec) error {
				return stream.Declare(ctx, nats, name, spec)
			}),
		},
		Forward: func(subject string) (config.ForwardFunc, error) {
			return stream.Forward(nats, subject), stream.Publish{Subject: subject}.Validate()
		},
	}
}
