package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/batchd/batchd/kv"
	"github.com/batchd/batchd/step"
	"github.com/batchd/batchd/stream"
)

func (a *app) publishCommand() *cobra.Command {
	var ref string
	cmd := &cobra.Command{
		Use:   "publish SUBJECT [FILE]",
		Short: "Store one message per line in a stream",
		Long: `Store one message per line of a file, or of standard input, in order. Blank lines are passed over.

A stream must store the subject. A job creates those under its streams: key when it is run or served,
and --job does that here. With nothing running, the embedded server is started on the data folder.`,
		Example: a.examples("publish orders.new orders.jsonl --job orders.yaml", `publish orders.new <<< '{"id": 7}'`),
		Args:    takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			lines := a.opts.Stdin
			if len(args) == 2 && args[1] != "-" {
				file, err := os.Open(args[1])
				if err != nil {
					return wrongCall("%w", err)
				}
				defer file.Close()
				lines = file
			}
			return a.publish(cmd.Context(), args[0], lines, ref)
		},
	}
	cmd.Flags().StringVar(&ref, "job", "", "first create the streams and consumers of this job `file`")
	_ = cmd.MarkFlagFilename("job", "yaml", "yml") // The flag exists.
	return cmd
}

func (a *app) publish(ctx context.Context, subject string, lines io.Reader, ref string) error {
	own, err := a.findStreams(ctx)
	if err != nil {
		return err
	}
	noStream := fmt.Errorf("no stream stores subject %s: list one under streams: in a job file, "+
		"and give that file here with --job, or run or serve it first", subject)
	if own && ref == "" && !a.folder.HasStreams() {
		return noStream
	}
	if own {
		if err := a.hold(ctx, "publish"); err != nil {
			return err
		}
		if err := a.refuseMigrated(); err != nil {
			return err
		}
	}
	if ref != "" {
		if err := a.prepare(ctx, ref); err != nil {
			return err
		}
	}
	js, err := a.nats.JetStream(ctx)
	if err != nil {
		return err
	}
	if _, err := js.StreamNameBySubject(ctx, subject); errors.Is(err, jetstream.ErrStreamNotFound) {
		return noStream
	}
	stored, err := stream.PublishLines(ctx, a.nats, subject, lines)
	if a.settings.json {
		return errors.Join(err, a.screen.JSON(struct {
			Subject   string `json:"subject"`
			Published int    `json:"published"`
		}{subject, stored}))
	}
	if err == nil || stored > 0 {
		a.screen.Print("published %s to %s", plural(stored, "message"), subject)
	}
	return err
}

// findStreams points the client at the streams that the flags mean: those of --nats, of the folder's
// holder, or of a --listen that was given. With none of these it reports that they are the folder's own.
func (a *app) findStreams(ctx context.Context) (own bool, _ error) {
	if a.settings.server.URL != "" {
		return false, nil
	}
	h, err := a.holdOrFind(ctx)
	if err != nil {
		return false, err
	}
	if h != nil {
		a.settings.namespace = h.Namespace
		a.useServer(*h.Server)
		return false, nil
	}
	if a.settings.listenGiven {
		a.useServer(a.settings.listener())
		if _, err := a.nats.Conn(ctx); step.ClassOf(err) != step.ClassOutage {
			return false, err
		}
		a.useServer(a.settings.server)
	}
	return true, nil
}

// prepare creates a job's streams, and its consumers too: an Interest stream drops what none waits for.
func (a *app) prepare(ctx context.Context, ref string) error {
	jobs, err := a.load(ref)
	if err != nil {
		return err
	}
	opts := a.runnerOptions()
	opts.Shared = false
	runner, err := a.newRunner(ctx, kv.Memory(), opts, jobs...)
	for i := 0; i < len(jobs) && err == nil; i++ {
		err = runner.Prepare(ctx, jobs[i].Name)
	}
	return err
}
