package stream

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// The metadata of a stream that was restored from a snapshot of another.
const (
	originalCreatedKey = "batchd.original_created"
	copiedKey          = "batchd.copied"
)

// MarkAsCopy lets the steps that read a stream go on in its restored copy. They know a stream by its time of
// creation, which a restore changes, or by the last message read, which may have been deleted.
func MarkAsCopy(ctx context.Context, js jetstream.JetStream, original *jetstream.StreamInfo) error {
	restored, err := js.Stream(ctx, original.Config.Name)
	if err == nil {
		info := restored.CachedInfo()
		marks := map[string]string{}
		maps.Copy(marks, info.Config.Metadata)
		marks[originalCreatedKey], marks[copiedKey] = createdOf(original).Format(time.RFC3339Nano), info.TimeStamp.Format(time.RFC3339Nano)
		info.Config.Metadata = marks
		_, err = js.UpdateStream(ctx, info.Config)
	}
	if err != nil {
		return fmt.Errorf("mark stream %s as a copy: %w", original.Config.Name, err)
	}
	return nil
}

// createdOf returns when a stream, or its original, was created. One that was created later from the settings
// of a copy has the marks too, but is younger than they are.
func createdOf(info *jetstream.StreamInfo) time.Time {
	copied, _ := time.Parse(time.RFC3339Nano, info.Config.Metadata[copiedKey])
	if original, err := time.Parse(time.RFC3339Nano, info.Config.Metadata[originalCreatedKey]); err == nil && !info.Created.After(copied) {
		return original
	}
	return info.Created
}
