package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/job"
	"github.com/batchd/batchd/step"
)

const dryRunItems = 100

// Skipped returns a page of skipped items.
func (l Local) Skipped(ctx context.Context, name string, req SkippedRequest) (SkippedPage, error) {
	if err := l.mustSelect(ctx, name, req.Filter); err != nil {
		return SkippedPage{}, err
	}
	items, next, err := paged(ctx, l, name, req.Page, func(item job.SkippedItem) string { return item.ID },
		func(page job.Page) ([]job.SkippedItem, error) { return l.Runner.Skipped(ctx, name, req.Filter, page) })
	page := SkippedPage{Items: []SkippedItem{}, Next: next}
	for _, stored := range items {
		item := skippedItem(stored)
		if req.Patterns {
			item.Pattern = stored.Pattern()
		}
		page.Items = append(page.Items, item)
	}
	return page, err
}

// mustSelect refuses a filter with a misspelt run or step, which would look like good news. A step that has
// left the job still counts while it has items.
func (l Local) mustSelect(ctx context.Context, name string, filter job.Filter) error {
	if filter.Run != "" {
		if _, err := l.Runner.Status(ctx, name, filter.Run); err != nil {
			return err
		}
	}
	j, undefined := l.Runner.Job(name)
	if steps := stepNames(slices.Concat(j.Steps, j.OnFailure)); undefined == nil && filter.Step != "" && !slices.Contains(steps, filter.Step) {
		left, err := l.Runner.Skipped(ctx, name, job.Filter{Step: filter.Step, Resolved: true}, job.Page{Limit: 1})
		if err != nil || len(left) > 0 {
			return err
		}
		return fmt.Errorf("%w: job %s has no step %q%s", job.ErrInvalid, name, filter.Step, suggest.Hint(filter.Step, steps))
	}
	return nil
}

func stepNames(steps []step.Step) (names []string) {
	for _, s := range steps {
		names = append(append(names, s.Name), stepNames(slices.Concat(s.Parallel...))...)
	}
	return names
}

// Replay replays, previews or dismisses skipped items.
func (l Local) Replay(ctx context.Context, name string, req ReplayRequest) (reply ReplayReply, err error) {
	if err := l.mustSelect(ctx, name, req.Filter); err != nil {
		return reply, err
	}
	switch {
	case req.DryRun && req.Dismiss:
		return reply, fmt.Errorf("%w: list what would be dismissed with skipped, and not with a dry run", job.ErrInvalid)
	case req.DryRun:
		reply.Previews, err = l.Runner.PreviewReplay(ctx, name, req.Filter, dryRunItems)
	case req.Dismiss:
		if err = l.mustKnow(ctx, name); err == nil {
			reply.Dismissed, err = l.Runner.Dismiss(ctx, name, req.Filter)
		}
	default:
		var run job.Run
		if run, err = l.Runner.Replay(ctx, name, req.Filter, req.By); err == nil && req.Wait {
			run, err = l.Runner.Wait(ctx, name, run.ID)
		}
		reply.Run = &run
	}
	return reply, err
}
