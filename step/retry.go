package step

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"
)

const defaultRetryFor = 5 * time.Minute

// A retrier paces the tries of one outage.
type retrier struct {
	Retry
	x        *Execution
	patience time.Duration
	pauses   backoff.ExponentialBackOff
	since    time.Time
	tries    int
}

func (e *engine) newRetrier() *retrier {
	r := &retrier{Retry: e.opts.Retry, x: e.x, patience: e.Patience}
	if r.For == 0 && !e.cursor.Follow {
		r.For = defaultRetryFor
	}
	r.pauses = backoff.ExponentialBackOff{
		InitialInterval: r.Backoff, MaxInterval: r.MaxBackoff, Multiplier: 2, RandomizationFactor: 0.2,
	}
	return r
}

func (r *retrier) elapsed() time.Duration {
	if r.since.IsZero() {
		return 0
	}
	return time.Since(r.since)
}

// wait pauses before the next try, or returns the outage if there is to be none.
func (r *retrier) wait(ctx context.Context, outage error) error {
	if r.tries++; r.tries == 1 {
		r.since = time.Now()
	}
	elapsed := r.elapsed()
	if r.Attempts > 0 && r.tries >= r.Attempts || r.For > 0 && elapsed >= r.For {
		if r.tries == 1 {
			return outage
		}
		return fmt.Errorf("%w (gave up after %d tries in %s)", outage, r.tries, elapsed.Round(time.Millisecond))
	}
	pause := r.pauses.NextBackOff()
	for _, limit := range []time.Duration{r.For, r.patience} {
		if limit > elapsed {
			pause = min(pause, limit-elapsed)
		}
	}
	asked := markOf(outage).retryAfter
	if r.For > 0 && asked > r.For {
		return fmt.Errorf("%w (asked to wait %s, which is longer than retry.for)", outage, asked)
	}
	pause = max(pause, asked)
	r.x.event(Event{Kind: Retrying, Err: outage, Duration: pause})
	return sleep(ctx, pause)
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
