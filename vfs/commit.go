package vfs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dashback/sandbox/internal/platform/pathlist"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs/internal/folder"
	"github.com/dashback/sandbox/vfs/internal/postgres"
	"github.com/dashback/sandbox/vfs/internal/tree"
)

// Commit stores the changes, their history and the outcome in one transaction, and returns the request's
// one reply. That is record.Reply with Committed, Changes, CommitMS and warnings completed; or an outcome
// that was stored first, in which case nothing is kept. After ErrUnavailable it can be called again.
func (w *Workspace) Commit(ctx context.Context, record Record) ([]byte, error) {
	began := time.Now()
	if err := w.usable(); err != nil {
		return nil, err
	}
	if !w.scanned {
		if _, err := w.Scan(ctx); err != nil {
			return nil, err
		}
	}
	if record.Reply.CompanyID != w.company {
		return nil, fmt.Errorf("the reply is for company %q, and the workspace is %q's", record.Reply.CompanyID, w.company)
	}
	stored, err := record.retry(ctx, func() ([]byte, error) { return w.tryCommit(ctx, record, began) })
	return stored, w.approval.explain(err)
}

func (w *Workspace) tryCommit(ctx context.Context, record Record, began time.Time) ([]byte, error) {
	release, err := w.cache.reserve(ctx, commitMemory(w.changes)+commitMemory(w.packages.changed()))
	if err != nil {
		return nil, err
	}
	defer release()
	if w.pending == nil {
		prepared, err := w.prepare(ctx)
		if err != nil { // Half of one must not be submitted by the next try.
			return nil, err
		}
		w.pending = prepared
	}
	commit := w.pending
	record.Reply, record.Session = w.store.committedReply(*record.Reply, commit, w.summary, began), w.session
	record.Reply.Refused = pathlist.Join(record.Reply.Refused, w.Refused())
	var stored []byte
	var ours bool
	if outdated := w.reliesOnOutdated(commit.Relied); outdated != nil {
		err = postgres.IncompleteError(outdated)
	} else {
		stored, ours, err = w.submitJoining(ctx, commit, record)
	}
	switch {
	case ours:
		w.committed, w.at.Own, w.pending = true, commit.Token, nil
		w.counter++
		w.acceptDraft(commit.Token)
	case errors.Is(err, postgres.ErrUnstaged) || !errors.Is(err, ErrUnavailable):
		w.pending, w.noRenames = nil, w.noRenames || errors.Is(err, postgres.ErrResend)
		w.store.db.Unstage(ctx, commit)
	}
	if missing, ok := errors.AsType[postgres.IncompleteError](err); ok {
		err = cmp.Or(w.complete(missing), err)
	}
	return stored, err
}

// committedReply completes a reply for a commit that has been prepared.
func (s *Store) committedReply(reply tasks.Reply, commit *postgres.Commit, changes tasks.Changes, began time.Time) *tasks.Reply {
	reply.Committed, reply.Changes = true, changes
	if commit.Versions == postgres.VersionsPartial {
		reply.Warnings = append(slices.Clip(reply.Warnings), fmt.Sprintf(
			"this is too large to undo: what it replaced is over the history's limit of %s", humanize.IBytes(uint64(s.keep.HistoryBytes))))
	}
	reply.Timings.CommitMS = math.Round(reply.Timings.CommitMS*1000+float64(time.Since(began).Microseconds())) / 1000
	return &reply
}

// restate adds paths to the commit as they are in the folder, so that they win with its changes.
func (w *Workspace) restate(paths []string) error {
	absent := map[string]bool{}
	for _, path := range paths {
		absent[path] = true
	}
	for _, c := range w.changes {
		c.Rewritten = c.Rewritten || absent[c.Path]
		delete(absent, c.Path)
	}
	return w.folder.With(func(*tree.Root) error {
		for path := range absent {
			c, err := w.folder.Restate(path)
			if err != nil {
				return err
			}
			w.changes = append(w.changes, c)
		}
		return nil
	})
}

// commitMemory estimates a commit's buffers. The arrays are held as values, as parameters and as a message.
func commitMemory(changes []*folder.Change) (size int64) {
	var content int64
	for _, c := range changes {
		size += 3 * int64(len(c.Path)+len(c.Before.Ref)+len(c.After.Ref)+128)
		if c.Rewritten {
			content += c.After.Size
		}
	}
	return size + 4*min(content, inlineBytes+postgres.StageBytes)
}

// prepare reads the new contents, and sends ahead those that don't fit in the commit's own statement.
func (w *Workspace) prepare(ctx context.Context) (*postgres.Commit, error) {
	commit := postgres.NewCommit(w.company)
	commit.Counter, commit.FailOnClash = &w.counter, w.failOnClash
	commit.Purges, w.edit = new(w.purges.Load()), nil
	if err := w.addPackages(ctx, commit); err != nil {
		return nil, err
	}
	if len(w.changes) == 0 {
		return commit, nil
	}
	if w.draft.version != 0 {
		return commit, w.holdChanges(ctx, commit)
	}
	commit.Base, commit.Room, commit.FileBytes = w.base, w.folder.Room(), w.folder.Limits.FileBytes
	if watched := w.approval.watched; len(watched) > 0 {
		commit.Since, commit.Watched = w.at.Visible, watched
	}
	needs := relied{}
	err := w.folder.With(func(root *tree.Root) error {
		databases := map[*folder.Change]bool{}
		read := func(c *folder.Change, use func([]byte) error) error {
			first := true
			return c.Read(root, func(piece []byte) error {
				if first && bytes.HasPrefix(piece, sqliteHeader) {
					databases[c] = true
				}
				first = false
				return use(piece)
			})
		}
		err := w.store.addChanges(ctx, commit, changeSet{changes: w.changes, read: read, unlistedPaths: w.unlistedPaths, noRenames: w.noRenames})
		for _, c := range w.changes {
			needs.add(root, c, databases[c])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	commit.Relied, commit.Outdated, commit.OutdatedSince = needs.paths(), w.outdatedChanges(), w.outdatedSince
	return commit, nil
}
