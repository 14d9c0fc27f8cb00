package queue

import (
	"context"
	"encoding/json"
	"time"

	"github.com/dashback/sandbox/internal/backoff"
)

const (
	sweepInterval = 500 * time.Millisecond
	// aliveFor is how long clients count on a worker after its last sweep.
	aliveFor = 5 * time.Second
)

// sweeper keeps this worker registered, and takes over from those that are lost.
func (q *Queue) sweeper(ctx context.Context, s Service) {
	failing := false
	for backoff.Sleep(ctx, sweepInterval) {
		err := q.sweep(ctx, s, false)
		switch {
		case err != nil && !failing && ctx.Err() == nil:
			q.cfg.Logger.Warn("Redis is away; waiting for it", "error", err)
		case err == nil && failing:
			q.cfg.Logger.Info("Redis is back")
		}
		failing = err != nil
	}
}

// sweep also publishes the worker's settings: always if announce is set, and otherwise when Redis lacks them.
func (q *Queue) sweep(ctx context.Context, s Service, announce bool) error {
	ctx, cancel := context.WithTimeout(ctx, aliveFor/2)
	defer cancel()
	info, _ := json.Marshal(s.Info)
	round := sweepInterval * 4 / 5
	n, err := q.run(ctx, sweepScript, q.cfg.Worker, aliveFor.Milliseconds(), round.Milliseconds(), announce, info,
		q.cfg.BacklogRequests, q.cfg.BacklogBytes, q.cfg.MaxStrikes).Int64Slice()
	if err != nil {
		return err
	}
	takeovers, due, workers := n[0], n[1], n[2]
	if takeovers > 0 {
		q.cfg.Logger.Warn("took over from a lost worker", "tasks", takeovers)
		s.TookOver(int(takeovers))
	}
	if due > 0 {
		poke(q.due)
	}
	q.peers.Store(workers - 1)
	return nil
}

// unregister is a courtesy: the entry would lapse by itself.
func (q *Queue) unregister(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	q.rdb.ZRem(ctx, q.key("workers"), q.cfg.Worker)
}
