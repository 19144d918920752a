package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/nats-io/nats.go/jetstream"
)

// A Spec describes a stream that a job needs.
type Spec struct {
	Subjects  []string      `yaml:"subjects" as:"subject" required:"true" doc:"The subjects that the stream stores. They may have wildcards."`
	Replicas  int           `yaml:"replicas" default:"1" doc:"The number of copies in a cluster, up to 5."`
	Retention string        `yaml:"retention" enum:"limits,interest,workqueue" default:"limits" doc:"When a message is removed: at the stream's limits, once every consumer has acked it, or once one has."`
	MaxAge    time.Duration `yaml:"max_age" doc:"Messages older than this are removed. The default is no limit."`
	MaxBytes  int64         `yaml:"max_bytes" unit:"bytes" doc:"At this size a limits stream drops its oldest messages, and the other kinds refuse new ones. The default is no limit."`

	SubjectTransform *Transform `yaml:"subject_transform" doc:"Rewrites each message's subject as it is stored, for example to put its partition in it. It needs nats-server 2.10."`
}

// A Transform is a subject mapping of NATS.
type Transform struct {
	Source      string `yaml:"src" as:"subject" required:"true" doc:"The subjects to rewrite, such as orders.*."`
	Destination string `yaml:"dest" as:"subject" required:"true" doc:"What they become, such as orders.{{partition(6,1)}}.{{wildcard(1)}}."`
}

// Validate checks the settings, with no I/O.
func (s Spec) Validate() error {
	_, err := s.config("")
	return err
}

func (s Spec) config(name string) (jetstream.StreamConfig, error) {
	config := jetstream.StreamConfig{
		Name: name, Subjects: s.Subjects, Replicas: s.Replicas, MaxAge: s.MaxAge, MaxBytes: s.MaxBytes,
		AllowAtomicPublish: true, AllowBatchPublish: true,
	}
	// The oldest message of the other two kinds is one that nobody has handled yet.
	switch cmp.Or(s.Retention, "limits") {
	case "limits":
	case "interest":
		config.Retention, config.Discard = jetstream.InterestPolicy, jetstream.DiscardNew
	case "workqueue":
		config.Retention, config.Discard = jetstream.WorkQueuePolicy, jetstream.DiscardNew
	default:
		return config, fmt.Errorf("retention %q is not limits, interest or workqueue", s.Retention)
	}
	switch {
	case len(s.Subjects) == 0:
		return config, errors.New("subjects is empty: list what the stream stores, such as orders.>")
	case s.Replicas < 0 || s.Replicas > 5:
		return config, fmt.Errorf("replicas is %d: it must be from 1 to 5", s.Replicas)
	case s.MaxAge < 0 || s.MaxBytes < 0:
		return config, errors.New("max_age and max_bytes cannot be negative: leave them out for no limit")
	}
	for _, subject := range s.Subjects {
		if err := checkFilter(subject); err != nil {
			return config, err
		}
	}
	if t := s.SubjectTransform; t != nil {
		if err := checkFilter(t.Source); err != nil || t.Destination == "" {
			return config, cmp.Or(err, errors.New("subject_transform has no dest"))
		}
		config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: t.Source, Destination: t.Destination}
	}
	return config, nil
}

// Declare creates a stream if there is none of that name. An existing stream is never changed.
func Declare(ctx context.Context, client *Client, name string, spec Spec) error {
	if err := declare(ctx, client, name, spec); err != nil {
		return fmt.Errorf("stream %s: %w", name, Classify(err))
	}
	return nil
}

func declare(ctx context.Context, client *Client, name string, spec Spec) error {
	config, err := spec.config(name)
	if err != nil {
		return err
	}
	js, err := client.JetStream(ctx)
	if err != nil {
		return err
	}
	// An earlier server would create the stream without its transform, and say nothing.
	if version := js.Conn().ConnectedServerVersion(); config.SubjectTransform != nil && version != "" && !isAtLeast(version, 2, 10) {
		return fmt.Errorf("subject_transform needs nats-server 2.10 or later, and this is %s: upgrade it", version)
	}
	if _, err = js.Stream(ctx, name); errors.Is(err, jetstream.ErrStreamNotFound) {
		err = createStream(ctx, js, config)
	}
	if err != nil {
		return err
	}
	info, err := awaitLeader(ctx, js, name)
	if err != nil {
		return err
	}
	return checkTransform(info.Config.SubjectTransform, config.SubjectTransform)
}

// awaitLeader waits out the time in which the servers of a cluster may still deny that a new stream exists.
func awaitLeader(ctx context.Context, js jetstream.JetStream, name string) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	info, err := backoff.Retry(ctx, func() (*jetstream.StreamInfo, error) {
		found, err := js.Stream(ctx, name)
		switch {
		case errors.Is(err, jetstream.ErrStreamNotFound):
			return nil, err
		case err != nil:
			return nil, backoff.Permanent(err)
		case found.CachedInfo().Config.Replicas > 1 && cmp.Or(found.CachedInfo().Cluster, &jetstream.ClusterInfo{}).Leader == "":
			return nil, errors.New("it has no leader")
		}
		return found.CachedInfo(), nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)))
	return info, backoff.LastError(err)
}

func createStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) error {
	// A server may refuse a setting that it does not know, so the newest are dropped in turn.
	const unknownSetting, subjectsOverlap, notClustered = 10025, 10065, 10074
	_, err := js.CreateStream(ctx, config)
	for _, setting := range []*bool{&config.AllowBatchPublish, &config.AllowAtomicPublish} {
		if errorCodeOf(err) == unknownSetting {
			*setting = false
			_, err = js.CreateStream(ctx, config)
		}
	}
	switch errorCodeOf(err) {
	case jetstream.JSErrCodeStreamNameInUse: // Another process was quicker.
		return nil
	case subjectsOverlap:
		return fmt.Errorf("%w (a subject can be in one stream only: use that stream, or narrow the subjects)", err)
	case notClustered:
		return fmt.Errorf("%w (leave replicas out, or use a NATS cluster)", err)
	}
	return err
}

// checkTransform refuses a stream that stores other subjects than the job expects: its partitions would pass
// messages over.
func checkTransform(has, wanted *jetstream.SubjectTransformConfig) error {
	if wanted == nil || has != nil && *has == *wanted {
		return nil
	}
	found := "no subject_transform"
	if has != nil {
		found = fmt.Sprintf("the subject_transform from %s to %s", has.Source, has.Destination)
	}
	return fmt.Errorf("it exists with %s, and batchd never changes a stream: make the job file and the stream agree, "+
		"or use a new stream", found)
}

// isAtLeast counts an unknown version as old.
func isAtLeast(version string, major, minor int) bool {
	var has [2]int
	_, _ = fmt.Sscanf(version, "%d.%d", &has[0], &has[1])
	return has[0] > major || has[0] == major && has[1] >= minor
}

func errorCodeOf(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}
