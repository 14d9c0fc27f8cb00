package worker

import (
	"context"
	"log/slog"
	"time"

	"github.com/dashback/sandbox/internal/backoff"
	"github.com/dashback/sandbox/internal/settings"
)

// settleTime lets a worker finish a write that it had begun when the first pass took its lease.
const settleTime = 1500 * time.Millisecond

// Purge erases every copy of a company's data, and returns how many requests it cancelled.
func Purge(ctx context.Context, s settings.Settings, company string, log *slog.Logger) (cancelled int, err error) {
	q, err := openQueue(ctx, s, log)
	if err != nil {
		return 0, err
	}
	defer q.Close()
	store, err := openStore(ctx, s, log)
	if err != nil {
		return 0, err
	}
	defer store.Close()

	// Redis goes first, so that nothing is left to run on the emptied workspace.
	pass := func() error {
		n, err := q.Purge(ctx, company)
		cancelled += n
		if err != nil {
			return err
		}
		return store.Purge(ctx, company)
	}
	if err := pass(); err != nil {
		return cancelled, err
	}
	if !backoff.Sleep(ctx, settleTime) {
		return cancelled, ctx.Err()
	}
	err = pass()
	return cancelled, err
}
