package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/dashback/sandbox/executor"
	"github.com/dashback/sandbox/internal/platform/pathlist"
	"github.com/dashback/sandbox/internal/worker/memory"
	"github.com/dashback/sandbox/internal/worker/queue"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

// How long finished work waits for Postgres before its request is handed back. Work with a network or
// in a session waits longer, since it can't be done again.
const (
	storePatience     = 5 * time.Second
	longStorePatience = time.Minute
)

// attempt is one try at a request, under its line's lease.
type attempt struct {
	*request
	// profile is the command's, and reserved is its memory. Other requests have the worker's own, and none.
	profile   *profile
	reserved  *memory.Reservation
	workspace *vfs.Workspace
	sandbox   *executor.Sandbox
	// session is borrowed, with its sandbox. ranInShell says that the command has changed that, and so can't run again.
	session    *session
	ranInShell bool
	// besideJobs says that the session had jobs when the command began, and job is what it has become.
	besideJobs bool
	job        *job
	// failure is why its changes weren't kept, if that is final.
	failure *tasks.Error
}

func (w *worker) newAttempt(turn *queue.Turn) *attempt {
	w.running.Add(1)
	a := &attempt{request: w.newRequest(turn.Task, turn.Attempt, turn.Waited), profile: w.profiles[0]}
	if c := a.op.command; c != nil {
		a.profile = w.profiles.named(c.Profile)
	}
	a.turn, a.record.Patience = turn, storePatience
	return a
}

func (a *attempt) close() {
	a.releaseFolder()
	a.turn.Close()
	a.running.Add(-1)
}

func (a *attempt) releaseFolder() {
	if a.session != nil {
		a.leaveSession()
	} else if a.sandbox != nil {
		a.sandbox.Release()
	}
	a.reserved.Release()
	a.session, a.sandbox, a.reserved = nil, nil, nil
	if a.workspace != nil {
		a.workspace.Close()
		a.workspace = nil
	}
}

// hydrate readies the line's folder, and a container on it for a command. It says whether it has run that too.
func (a *attempt) hydrate(ctx context.Context) (ran bool, err error) {
	start := time.Now()
	// The container comes first, since a spare brings its own folder.
	if a.task.Session != "" {
		err = a.openSession(ctx, a.op.command)
	} else if a.workspace, err = a.cache.Open(ctx, a.task.CompanyID); err == nil && a.op.command != nil {
		bridge := a.op.command.Network == tasks.NetworkBridge
		_, err = a.acquire(ctx, executor.Options{Ephemeral: bridge || a.op.command.Isolation == tasks.IsolationEphemeral, Bridge: bridge})
	}
	if err != nil || a.stored != nil {
		return false, err
	}
	a.reply.Timings.HydrateMS = millis(time.Since(start))
	if ran, err := a.runEarly(ctx); ran {
		return true, err
	}
	prior, err := a.workspace.Hydrate(ctx, a.task.ID)
	if err == nil {
		err = a.learn(ctx, prior)
	}
	switch {
	case err != nil:
		return false, err
	case a.stored == nil && a.started:
		return false, errInterrupted
	case a.stored == nil && a.op.command != nil:
		err = a.store.CheckStorage(ctx, a.task.CompanyID)
	}
	a.reply.Timings.HydrateMS = millis(time.Since(start))
	return false, err
}

// runEarly starts a command while its folder and its id are still being checked, if nobody could tell that it ran in
// vain. It says whether that run stands.
func (a *attempt) runEarly(ctx context.Context) (stands bool, err error) {
	c := a.op.command
	if c == nil || c.Network != tasks.NetworkNone || c.Stream || c.Isolation == tasks.IsolationEphemeral || a.settings.StorageBytes > 0 {
		return false, nil
	}
	reply, record := *a.reply, a.record
	prior, right := a.workspace.Guess(ctx, a.task.ID, func(ctx context.Context) { err = a.run(ctx) })
	if !right {
		*a.reply, a.record = reply, record
		return false, nil
	}
	return true, cmp.Or(a.learn(ctx, prior), err)
}

func (a *attempt) run(ctx context.Context) error {
	start := time.Now()
	err := a.op.run(ctx, a)
	if a.op.usesFolder {
		a.reply.Timings.RunMS = millis(time.Since(start))
	}
	return err
}

// commit finds what changed, and stores the outcome with the changes or without them.
func (a *attempt) commit(ctx context.Context) (err error) {
	start, ws, reply, policy := time.Now(), a.workspace, a.reply, a.op.commit
	defer func() { a.committing = time.Since(start) }()
	if reply.Changes, err = ws.Scan(ctx); err != nil {
		return err
	}
	if c := a.op.command; c != nil && len(c.Collect) > 0 {
		if reply.Files, reply.FilesTruncated, err = ws.Collect(c.Collect, int64(a.settings.TransferBytes)); err != nil {
			return err
		}
	}
	if policy == tasks.CommitNever {
		if reply.Diffs, err = ws.Diffs(ctx); err != nil {
			return err
		}
	}
	reply.Warnings, reply.Refused = append(reply.Warnings, a.session.freshWarnings(ws)...), pathlist.Join(reply.Refused, ws.Refused())
	reply.Timings.CommitMS = millis(time.Since(start))

	succeeded := reply.Status == tasks.StatusCompleted && reply.ExitCode != nil && *reply.ExitCode == 0
	if policy == tasks.CommitNever || policy == tasks.CommitOnSuccess && !succeeded {
		return a.storeOutcome(ctx)
	}
	a.stored, err = ws.Commit(ctx, a.record)
	return err
}

func isOutage(err error) bool { return errors.Is(err, vfs.ErrUnavailable) }

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
