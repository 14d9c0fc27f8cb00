package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/dashback/sandbox/internal/platform/backoff"
	"github.com/dashback/sandbox/internal/protocol"
	"github.com/dashback/sandbox/tasks"
)

// feedCheckInterval is the longest that a watcher goes without reading, in case its subscription has died unnoticed.
const feedCheckInterval = 5 * time.Minute

// Changes gives a page of a company's change feed. It is a read, and gives a value or an error. Where a worker has
// refused it, errors.As finds a *tasks.Error, whose Code may be tasks.CodeCursorExpired.
func (c *Client) Changes(ctx context.Context, request tasks.ChangesRequest) (tasks.ChangesPage, error) {
	reply, err := orRefusal(c.read(ctx, prepare(tasks.TypeChanges, &request, request.CompanyID, &request.V, &request.ID)))
	if err != nil {
		return tasks.ChangesPage{}, err
	}
	return tasks.ChangesPage{Events: reply.Events, Cursor: reply.Cursor, More: reply.More}, nil
}

// Watch gives the events that Changes would, and then each as it happens. Once it has been answered, it waits out any
// outage of Redis or the workers. It ends with an error: ctx's, ErrClosed, or one that Changes gave.
func (c *Client) Watch(ctx context.Context, request tasks.ChangesRequest) iter.Seq2[tasks.ChangeEvent, error] {
	return func(yield func(tasks.ChangeEvent, error) bool) {
		w := watcher{Client: c, request: request}
		w.inbox = c.subscriber.open(protocol.FeedChannel(c.queue, request.CompanyID), protocol.WatchersChannel(c.queue))
		defer c.subscriber.close(w.inbox)
		for {
			page, err := w.nextPage(ctx)
			if err != nil {
				yield(tasks.ChangeEvent{}, err)
				return
			}
			for _, event := range page.Events {
				if !yield(event, nil) {
					return
				}
			}
			if !page.More {
				w.awaitNews(ctx)
			}
		}
	}
}

// watcher follows one feed. An announcement is only a reason to read, so one that is repeated does no harm.
type watcher struct {
	*Client
	request  tasks.ChangesRequest
	inbox    *inbox
	answered bool
}

func (w *watcher) nextPage(ctx context.Context) (tasks.ChangesPage, error) {
	for pause := (backoff.Pause{}); ; pause.Wait(ctx) {
		page, err := w.sharedChanges(ctx, w.request)
		if err == nil {
			w.request.After, w.answered = page.Cursor, true
		}
		outage := errors.Is(err, ErrUnreachable) || errors.Is(err, ErrNoWorker)
		if again := errors.Is(err, ErrBacklogFull) || outage && w.answered; !again {
			return page, err
		}
	}
}

func (w *watcher) awaitNews(ctx context.Context) {
	select {
	case <-w.inbox.unmarked:
	case <-w.inbox.output:
	case <-w.inbox.subscribed:
	case <-time.After(feedCheckInterval - rand.N(feedCheckInterval/2)):
	case <-ctx.Done():
	case <-w.lifetime.Done():
	}
}

// feedReads keeps many watchers from crowding out other reads.
type feedReads struct {
	waiting singleflight.Group
	running chan struct{}
}

const concurrentFeedReads = 8

// sharedChanges lets watchers at one cursor share a read that has yet to start. One that has started may be too early.
func (c *Client) sharedChanges(ctx context.Context, request tasks.ChangesRequest) (tasks.ChangesPage, error) {
	if err := c.stopCause(ctx); err != nil {
		return tasks.ChangesPage{}, err
	}
	key := fmt.Sprintf("%q %q %d", request.CompanyID, request.After, request.Limit)
	shared := c.feedReads.waiting.DoChan(key, func() (any, error) {
		c.feedReads.running <- struct{}{}
		defer func() { <-c.feedReads.running }()
		c.feedReads.waiting.Forget(key)
		return c.Changes(context.WithoutCancel(ctx), request) // It ends with the client.
	})
	select {
	case result := <-shared:
		return result.Val.(tasks.ChangesPage), result.Err
	case <-ctx.Done():
		return tasks.ChangesPage{}, ctx.Err()
	}
}
