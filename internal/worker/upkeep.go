package worker

import (
	"context"
	"time"

	"github.com/dashback/sandbox/internal/backoff"
)

const (
	pruneInterval = time.Minute
	// purgeInterval bounds how long a purged company stays cached when the announcement is missed.
	purgeInterval = 10 * time.Second
)

// every runs an upkeep duty until ctx ends. A failure waits for the next round.
func (w *worker) every(ctx context.Context, interval time.Duration, what string, duty func(context.Context) error) {
	for backoff.Sleep(ctx, interval) {
		if err := duty(ctx); err != nil && ctx.Err() == nil && !isOutage(err) {
			w.log.Warn("could not "+what, "error", err)
		}
	}
}
