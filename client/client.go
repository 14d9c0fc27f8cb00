// Package client sends commands to Dashback Sandbox workers through Redis, and waits for their replies.
//
// A call returns a reply or an error, never both. A reply says how the request ended, which may be
// badly: look at its Status and ExitCode. An error means that there is no reply, and says whether the
// request may have run: see ErrOutcomeUnknown.
package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/dashback/sandbox/internal/protocol/redisconn"
	"github.com/dashback/sandbox/tasks"
)

// Client is safe for concurrent use, and keeps a handful of connections however many calls wait. The requests
// of one line, which is a company's own or a session's, run in the order of the calls.
type Client struct {
	settings
	rdb           *redis.Client
	ownsRedis     bool
	serverChecked atomic.Bool
	sendLocks     sendLocks
	subscriber    *subscriber
	poller        *poller
	feedReads     feedReads

	// lifetime ends at Close, which then waits for the goroutines that spawn started.
	lifetime    context.Context
	endLifetime context.CancelFunc
	mu          sync.Mutex
	goroutines  sync.WaitGroup
}

// Ticket names a request. It can be stored, and used by another process.
type Ticket struct {
	CompanyID string `json:"company_id"`
	ID        string `json:"id"`
	// Hash, when set, makes Wait refuse a reply to other work under the same id.
	Hash string `json:"hash,omitempty"`
}

// New makes a client, which connects on first use. The URL's scheme is redis, rediss, unix,
// redis+sentinel or rediss+sentinel; docs/protocol.md has the forms.
func New(redisURL string, options ...Option) (*Client, error) {
	rdb, err := redisconn.OpenProducer(redisURL)
	if err != nil {
		return nil, err
	}
	c, err := NewFromRedis(rdb, options...)
	if err != nil {
		_ = rdb.Close()
		return nil, err
	}
	c.ownsRedis = true
	return c, nil
}

// NewFromRedis makes a client on the program's own connections, which Close leaves open.
func NewFromRedis(rdb *redis.Client, options ...Option) (*Client, error) {
	c := &Client{settings: defaults, rdb: rdb, subscriber: newSubscriber(rdb)}
	for _, option := range options {
		option(&c.settings)
	}
	// A queue's name follows the same rule as a company's.
	if !tasks.ValidCompanyID(c.queue) {
		return nil, fmt.Errorf("queue %q must be 1 to 128 letters, digits, '.', '_' or '-', starting with a letter or digit", c.queue)
	}
	if c.connectTimeout <= 0 || c.outageTimeout <= 0 {
		return nil, fmt.Errorf("the connect and outage timeouts must be positive, not %v and %v", c.connectTimeout, c.outageTimeout)
	}
	c.lifetime, c.endLifetime = context.WithCancel(context.Background())
	c.feedReads.running = make(chan struct{}, concurrentFeedReads)
	c.poller = newPoller(rdb, c.queue)
	c.spawn(func() { c.subscriber.run(c.lifetime) })
	c.spawn(func() { c.poller.run(c.lifetime, c.pollInterval) })
	return c, nil
}

// Close ends the calls in progress with ErrClosed. Their requests stay queued.
func (c *Client) Close() error {
	c.mu.Lock()
	first := c.lifetime.Err() == nil
	c.endLifetime()
	c.mu.Unlock()
	defer c.goroutines.Wait()
	if first && c.ownsRedis {
		return c.rdb.Close()
	}
	return nil
}

// spawn runs f in the background, unless the client is closed.
func (c *Client) spawn(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lifetime.Err() == nil {
		c.goroutines.Go(f)
	}
}

// Run runs a command and waits for its reply. It makes an id if the request has none. A request that is
// plainly invalid, or over the workers' size limits, gets a rejected reply without being sent.
//
// When ctx ends, Run cancels the request and waits a few seconds more for the reply, which says whether
// the cancel came in time. Without one, the error matches ctx's.
func (c *Client) Run(ctx context.Context, request tasks.Request, options ...WaitOption) (*tasks.Reply, error) {
	on := newCallbacks(options)
	request.Stream = request.Stream || on.output != nil
	return c.roundTrip(ctx, prepare(tasks.TypeExecute, &request, request.CompanyID, &request.V, &request.ID), on)
}

// History lists past commands in the reply's History, newest first. Unless it is Immediate, it waits as Run does.
func (c *Client) History(ctx context.Context, request tasks.HistoryRequest, options ...WaitOption) (*tasks.Reply, error) {
	return c.look(ctx, prepare(tasks.TypeHistory, &request, request.CompanyID, &request.V, &request.ID), request.Immediate, options)
}

// Diff gives what a past command changed in the reply's Diffs. Unless it is Immediate, it waits as Run does.
func (c *Client) Diff(ctx context.Context, request tasks.DiffRequest, options ...WaitOption) (*tasks.Reply, error) {
	return c.look(ctx, prepare(tasks.TypeDiff, &request, request.CompanyID, &request.V, &request.ID), request.Immediate, options)
}

func (c *Client) look(ctx context.Context, out *outgoing, immediate bool, options []WaitOption) (*tasks.Reply, error) {
	if immediate {
		return c.read(ctx, out)
	}
	return c.roundTrip(ctx, out, newCallbacks(options))
}

// Undo reverts one command. It is rejected if the paths have changed since, unless OnConflict skips them.
// It waits as Run does.
func (c *Client) Undo(ctx context.Context, request tasks.UndoRequest, options ...WaitOption) (*tasks.Reply, error) {
	return c.roundTrip(ctx, prepare(tasks.TypeUndo, &request, request.CompanyID, &request.V, &request.ID), newCallbacks(options))
}

// Restore takes the workspace, or some of its paths, back to before a command. With BySession it reverts only that
// session's commands. It waits as Run does.
func (c *Client) Restore(ctx context.Context, request tasks.RestoreRequest, options ...WaitOption) (*tasks.Reply, error) {
	return c.roundTrip(ctx, prepare(tasks.TypeRestore, &request, request.CompanyID, &request.V, &request.ID), newCallbacks(options))
}

// Enqueue returns once the command has its place in its line. Only one with a session or a profile can fail
// for want of a worker. The error of a request that Run would reject without queueing it is a *tasks.Error.
func (c *Client) Enqueue(ctx context.Context, request tasks.Request) (Ticket, error) {
	out := prepare(tasks.TypeExecute, &request, request.CompanyID, &request.V, &request.ID)
	turn := c.sendLocks.join(out.line())
	defer turn.release()
	rejection, err := c.validate(ctx, out)
	if rejection != nil {
		return Ticket{}, rejection
	}
	if err == nil {
		_, err = c.send(ctx, out, turn)
	}
	if rejection, ok := errors.AsType[*tasks.Error](err); ok {
		return Ticket{}, rejection
	}
	return out.ticket(), out.ticket().wrap(err)
}

// Wait waits for the reply to a request that any client sent. When ctx ends, or there is no worker, the
// request stays queued.
func (c *Client) Wait(ctx context.Context, ticket Ticket, options ...WaitOption) (*tasks.Reply, error) {
	if err := ticket.check(); err != nil {
		return nil, err
	}
	w := c.newWaiter(ticket, newCallbacks(options))
	defer w.close()
	reply, err := w.wait(ctx, 0)
	return reply, ticket.wrap(err)
}

// Cancel asks for a request to be stopped and its changes discarded. The reply, which Wait gives, says
// whether that came in time. For a request that Redis doesn't know, the error is ErrOutcomeUnknown.
func (c *Client) Cancel(ctx context.Context, ticket Ticket) error {
	if err := ticket.check(); err != nil {
		return err
	}
	return ticket.wrap(c.cancel(ctx, ticket))
}

func (t Ticket) check() error {
	if !tasks.ValidCompanyID(t.CompanyID) {
		return &tasks.Error{Code: tasks.CodeInvalidRequest, Message: fmt.Sprintf("company_id %.140q can't be a company's id", t.CompanyID)}
	}
	if !tasks.ValidID(t.ID) {
		return &tasks.Error{Code: tasks.CodeInvalidRequest, Message: fmt.Sprintf("id %.140q can't be a request's id", t.ID)}
	}
	return nil
}
