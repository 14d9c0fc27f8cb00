package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/dashback/sandbox/internal/producer"
	"github.com/dashback/sandbox/internal/redisconn"
	"github.com/dashback/sandbox/tasks"
)

const (
	// firstCheck spares a quick command any status check: its reply is announced before then.
	firstCheck = 100 * time.Millisecond
	// A lost worker's command is run again, so a request can take its timeout this many times.
	mostAttempts = 4
	// largeReply is the size that fetching a reply allows time for.
	largeReply = 32 << 20
)

// waiter follows one request to its reply. Announcements make that quick, and checks make it sure.
type waiter struct {
	*Client
	ticket   Ticket
	inbox    *inbox
	output   *outputReader
	progress func(Progress)
	// sender says that this call sent the request, and so may take it back.
	sender bool

	reached    bool
	down       outage
	aloneSince time.Time
	// bulky says that the next check may bring a large reply.
	bulky bool
}

func (c *Client) newWaiter(t Ticket, watch observer) *waiter {
	w := &waiter{Client: c, ticket: t, progress: watch.progress}
	outputKey := ""
	if watch.output != nil {
		outputKey = producer.Key(c.queue, "output:"+t.CompanyID+":"+t.ID)
		w.output = &outputReader{key: outputKey, emit: watch.output}
	}
	w.inbox = c.subscriber.open(tasks.ReplyKey(c.queue, t.CompanyID, t.ID), outputKey)
	return w
}

func (w *waiter) close() { w.subscriber.close(w.inbox) }

// wait makes its first check after the given delay.
func (w *waiter) wait(ctx context.Context, delay time.Duration) (*tasks.Reply, error) {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	// Until the first check, there is no need to hear that the subscription has begun.
	var subscribed <-chan struct{}
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-w.life.Done():
			return nil, ErrClosed
		case <-w.inbox.output:
			w.output.read(ctx, w.Client)
			continue
		case text := <-w.inbox.reply:
			if text != "" {
				return w.finish(text)
			}
			w.bulky = true
		case <-subscribed:
		case <-timer.C:
		}
		subscribed = w.inbox.subscribed
		select {
		case <-subscribed:
		default:
		}
		reply, next, err := w.check(ctx)
		if reply != nil || err != nil {
			return reply, err
		}
		timer.Reset(next)
	}
}

func (w *waiter) finish(text string) (*tasks.Reply, error) {
	reply, err := w.ticket.decode(text)
	if err == nil {
		w.output.finish(reply)
	}
	return reply, err
}

func (t Ticket) decode(text string) (*tasks.Reply, error) {
	var reply tasks.Reply
	if err := json.Unmarshal([]byte(text), &reply); err != nil {
		return nil, t.unknown(fmt.Errorf("the reply can't be read: %w", err))
	}
	if t.Hash != "" && reply.Hash != t.Hash {
		return nil, t.reused()
	}
	return &reply, nil
}

// status is what status.lua says.
type status struct {
	state     string
	reply     string
	expiresIn time.Duration
	Progress
}

func (w *waiter) status(ctx context.Context) (status, error) {
	rdb := w.rdb
	if w.bulky {
		rdb = w.withTimeFor(largeReply)
	}
	answer, err := interruptible(ctx, w.Client, func(ctx context.Context) ([]any, error) {
		if err := w.checkServer(ctx); err != nil {
			return nil, err
		}
		return producer.Status.Run(ctx, rdb, nil, w.queue, w.ticket.CompanyID, w.ticket.ID).Slice()
	})
	var fields [4]any
	copy(fields[:], answer)
	number := func(i int) int64 { n, _ := fields[i].(int64); return n }
	var s status
	s.state, _ = fields[0].(string)
	s.reply, _ = fields[1].(string)
	s.Progress = Progress{Running: s.state == "running", Workers: int(number(1)), Ahead: int(number(2))}
	s.expiresIn = time.Duration(max(number(3), math.MinInt32)) * time.Millisecond
	return s, err
}

// check asks Redis where the request stands. Unless that ends the wait, it says when to ask again.
func (w *waiter) check(ctx context.Context) (*tasks.Reply, time.Duration, error) {
	start := time.Now()
	s, err := w.status(ctx)
	if err != nil {
		if err := w.rideOut(ctx, start, err); err != nil {
			return nil, 0, err
		}
		return nil, w.down.pause(), nil
	}
	w.reached, w.down, w.bulky = true, outage{}, false
	switch {
	case s.state == "finished":
		reply, err := w.finish(s.reply)
		return reply, 0, err
	case s.state != "waiting" && s.state != "running":
		return nil, 0, w.ticket.unknown(errNotInRedis)
	case w.overdue(ctx, s):
		return nil, 0, w.ticket.unknown(errors.New("no worker has answered, long after the request expired"))
	}
	if w.progress != nil {
		w.progress(s.Progress)
	}
	if s.Running {
		w.output.read(ctx, w.Client)
	}
	if s.Running || s.Workers > 0 {
		w.aloneSince = time.Time{}
		// Those far back in a long line ask less often.
		return nil, w.pollInterval + min(time.Duration(s.Ahead)*w.pollInterval/100, 4*w.pollInterval), nil
	}
	return nil, w.pollInterval / 2, w.withoutWorkers(ctx)
}

// overdue says whether a reply should have come long ago, even with the workers' longest timeout.
func (w *waiter) overdue(ctx context.Context, s status) bool {
	// A request may be sent long after its expiry, so the call's own age counts too.
	late := min(-s.expiresIn, time.Since(w.inbox.opened)) - w.lateMargin
	if late < 0 {
		return false
	}
	data, err := interruptible(ctx, w.Client, func(ctx context.Context) ([]byte, error) {
		return w.rdb.Get(ctx, producer.Key(w.queue, "info")).Bytes()
	})
	var info producer.Info
	if err != nil || json.Unmarshal(data, &info) != nil {
		info.Limits.MaxTimeoutMS = 120_000
	}
	return late.Milliseconds() > mostAttempts*info.Limits.MaxTimeoutMS
}

// rideOut returns an error when a failed check should end the wait.
func (w *waiter) rideOut(ctx context.Context, start time.Time, err error) error {
	if err := w.ended(ctx); err != nil {
		return err
	}
	// Workers will need time to announce themselves again.
	w.aloneSince = time.Time{}
	if !w.bulky && errors.Is(err, os.ErrDeadlineExceeded) && w.checked.Load() && w.replyExists(ctx) {
		// Redis is fine, and the reply too large to read in the usual time.
		w.bulky = true
		w.down.note(time.Now(), redisconn.Explain(w.rdb, err))
		return nil
	}
	w.down.note(start, redisconn.Explain(w.rdb, err))
	switch known := w.sender || w.reached; {
	case known && w.down.exceeds(w.outageTimeout):
		return w.ticket.unknown(unreachable{w.down.last})
	case !known && (w.down.last.Lasting || w.down.exceeds(w.connectTimeout)):
		return unreachable{w.down.last}
	}
	return nil
}

func (w *waiter) replyExists(ctx context.Context) bool {
	n, _ := interruptible(ctx, w.Client, func(ctx context.Context) (int64, error) {
		return w.rdb.Exists(ctx, w.inbox.replyChannel).Result()
	})
	return n == 1
}

// withoutWorkers returns an error once the queue has had no worker for long enough.
func (w *waiter) withoutWorkers(ctx context.Context) error {
	if w.aloneSince.IsZero() {
		w.aloneSince = time.Now()
	}
	switch alone := time.Since(w.aloneSince); {
	case alone < w.noWorkerTimeout:
		return nil
	case !w.sender:
		return fmt.Errorf("%w on queue %q; the request stays queued until one starts", ErrNoWorker, w.queue)
	case w.withdraw(ctx):
		return fmt.Errorf("%w on queue %q, so nothing ran; start one, or check the queue's name", ErrNoWorker, w.queue)
	case alone > w.outageTimeout:
		return w.ticket.unknown(errors.New("the request's worker was lost, and no other is running"))
	}
	return nil
}

// withdraw takes the request back, if no worker is alive and none ever took it up.
func (w *waiter) withdraw(ctx context.Context) bool {
	done, err := interruptible(ctx, w.Client, func(ctx context.Context) (bool, error) {
		return producer.Withdraw.Run(ctx, w.rdb, nil, w.queue, w.ticket.CompanyID, w.ticket.ID).Bool()
	})
	return err == nil && done
}

// abort cancels the request of a call whose context has ended, and waits briefly for the reply.
func (w *waiter) abort(ended context.Context) (*tasks.Reply, error) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ended), w.cancelGrace)
	defer stop()
	if w.withdraw(ctx) {
		return nil, fmt.Errorf("nothing ran: %w", ended.Err())
	}
	if w.cancel(ctx, w.ticket) != nil {
		return nil, w.ticket.unknown(fmt.Errorf("%w, and the request could not be cancelled", ended.Err()))
	}
	reply, err := w.wait(ctx, 0)
	if err == nil || errors.Is(err, ErrIDReused) {
		return reply, err
	}
	return nil, w.ticket.unknown(fmt.Errorf("%w, and no worker has confirmed the cancel yet", ended.Err()))
}
