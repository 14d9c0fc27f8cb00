// Package backoff paces retries, so that an outage is waited out without spinning.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	first   = 25 * time.Millisecond
	longest = time.Second
)

// Pause waits longer each time. Its zero value is ready, and assigning that starts it over.
type Pause struct{ last time.Duration }

// Wait sleeps for the next interval, and says whether ctx is still live.
func (p *Pause) Wait(ctx context.Context) bool {
	p.last = min(max(2*p.last, first), longest)
	return Sleep(ctx, p.last/2+rand.N(p.last/2))
}

// Sleep waits for d, and says whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Retry calls try until it succeeds, fails with an error that isn't transient, or patience runs out.
// It returns try's last error.
func Retry(ctx context.Context, patience time.Duration, transient func(error) bool, try func() error) error {
	var pause Pause
	for start := time.Now(); ; {
		err := try()
		if err == nil || !transient(err) || time.Since(start) > patience || !pause.Wait(ctx) {
			return err
		}
	}
}
