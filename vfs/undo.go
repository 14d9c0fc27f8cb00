package vfs

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dashback/sandbox/internal/platform/pathlist"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs/internal/postgres"
	"github.com/dashback/sandbox/vfs/internal/tree"
)

// Reverted is what an undo or a restore has to say, besides its changes.
type Reverted struct {
	// Revision names the changes, for a request that is to make just those.
	Revision string
	// Skipped lists the first of the paths that didn't go back, escaped and sorted.
	Skipped []string
}

// Undo reverts one command in the hydrated folder, for Scan and Commit to take from there. It refuses if
// the command's paths have changed since, and so does Commit if the host changes one meanwhile.
func (w *Workspace) Undo(ctx context.Context, commandID string) error {
	_, err := w.UndoWith(ctx, &tasks.UndoRequest{CommandID: commandID})
	return err
}

// UndoWith is Undo with a request's Paths, OnConflict and Revision.
func (w *Workspace) UndoWith(ctx context.Context, req *tasks.UndoRequest) (Reverted, error) {
	skip := req.OnConflict == tasks.OnConflictSkip
	return w.reverse(ctx, skip, req.Revision, func(db *postgres.Tx, r *reversal) (pastCommand, error) {
		p, err := w.store.findCommand(ctx, db, w.company, req.CommandID)
		if err != nil {
			return p, err
		}
		switch p.Versions {
		case postgres.VersionsNone:
			return p, refuse(tasks.CodeNotUndoable, "command %q kept no changes, so there is nothing to undo", p.ID)
		case postgres.VersionsPartial:
			return p, refuse(tasks.CodeNotUndoable, "command %q replaced more than the history can hold, so it can't be undone", p.ID)
		case postgres.VersionsPruned:
			return p, refuse(tasks.CodeNotUndoable, "%s", noLongerKept(p.Command))
		}
		w.failOnClash = true
		if skip || req.Paths != nil {
			err = r.undoCommands(ctx, p, map[int64]bool{p.Seq: true}, req.Paths)
		} else {
			err = r.undoWhole(ctx, p)
		}
		if err == nil && !skip {
			err = r.refuseSkipped(fmt.Sprintf("command %q", p.ID))
		}
		return p, err
	})
}

func (r *reversal) refuseSkipped(what string) error {
	if len(r.skipped) == 0 {
		return nil
	}
	return refuse(tasks.CodeUndoConflict,
		`can't undo %s, because these have changed since: %s; set on_conflict to "skip" to revert the rest, or undo the later commands first`,
		what, nameSome(slices.Collect(maps.Keys(r.skipped))))
}

// noLongerKept names the limit of the worker that pruned, which may not be this one's.
func noLongerKept(c *postgres.Command) string {
	message := fmt.Sprintf("what command %q replaced is no longer kept", c.ID)
	if c.PrunedBy != "" {
		message += ": a worker pruned it by its " + c.PrunedBy
	}
	return message
}

// reverse gives each of the paths that plan chooses the state that it had before. plan returns the oldest command
// that it reverts.
func (w *Workspace) reverse(ctx context.Context, skip bool, revision string, plan func(*postgres.Tx, *reversal) (pastCommand, error)) (Reverted, error) {
	if err := w.usable(); err != nil {
		return Reverted{}, err
	}
	w.scanned, w.approval = false, approval{revision: revision}
	r := &reversal{folder: w.folder, targets: map[string]*postgres.Version{}, needed: map[string]bool{}, skipped: map[string]bool{}}
	var done Reverted
	err := w.store.db.Read(ctx, func(db *postgres.Tx) error {
		p, err := plan(db, r)
		if err != nil {
			return err
		}
		if err := r.check(ctx, p, skip); err != nil {
			return err
		}
		if done.Revision = r.revision(); revision != "" && revision != done.Revision {
			return errOutdatedPreview
		}
		if revision != "" || r.sets != nil {
			w.failOnClash, w.approval.watched = true, r.watched()
		}
		return w.cache.explainFull(w.folder.With(func(root *tree.Root) error { return r.apply(ctx, p, root) }))
	})
	if err != nil {
		return Reverted{}, w.approval.explain(err)
	}
	if skip {
		done.Skipped = r.listSkipped()
	}
	w.warnings = append(w.warnings, r.warnings...)
	return done, nil
}

// check finds what can't be done, before anything is.
func (r *reversal) check(ctx context.Context, p pastCommand, skip bool) error {
	gone, err := r.followRenames(ctx, p)
	if err != nil {
		return err
	}
	if len(gone) > 0 {
		r.warnings = append(r.warnings, "these were not brought back, because they were renamed, and then replaced "+
			"or removed with no copy in the history, as by the host: "+nameSome(gone))
		r.leave(gone)
	}
	if lost := r.findContents(); len(lost) > 0 {
		return refuse(tasks.CodeNotUndoable, "the earlier contents of these were too large for the history: %s", nameSome(lost))
	}
	// What is left may be in the way of more.
	for {
		blocked, obstacles := r.findObstacles()
		if len(blocked) > 0 && !skip {
			return refuse(tasks.CodeUndoConflict, "these have changed since, and are in the way: %s; move or delete them first", nameSome(obstacles))
		}
		if blocked = append(blocked, r.stranded()...); len(blocked) == 0 {
			return nil
		}
		r.leave(blocked)
	}
}

func (r *reversal) listSkipped() (listed []string) {
	for path := range r.skipped {
		listed = append(listed, tasks.EscapePath(path))
	}
	slices.Sort(listed)
	if listed = pathlist.First(listed, maxListed, maxListedBytes); len(listed) < len(r.skipped) {
		r.warnings = append(r.warnings, fmt.Sprintf("%d paths were skipped, of which the first %d are listed", len(r.skipped), len(listed)))
	}
	return listed
}
