package postgres

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs/internal/folder"
	"github.com/dashback/sandbox/vfs/internal/tree"
)

// How much of an outcome's changes the history holds.
const (
	VersionsNone    = "none"
	VersionsKept    = "kept"
	VersionsPartial = "partial"
	VersionsPruned  = "pruned"
)

// Commit is an outcome and its changes, as sandbox_submit takes them.
type Commit struct {
	Company, ID string
	Reply       []byte
	// Entry is what the history shows, and Labels and Listed what it is filtered by. All are nil for a read.
	Entry          []byte
	Labels, Listed []string

	// Session names its line. Snapshot replaces that session's, and Ending is "restart" or "close".
	Session, Ending string
	Snapshot        []byte

	// Counter is the line's at hydration. An outcome that doesn't depend on the files has Purges instead.
	Counter, Purges *int64
	Versions        string
	KeptBytes       int64
	// FailOnClash gives up, instead of winning, where the host or another line has changed the same path.
	FailOnClash bool
	// Base is the newest commit that was hydrated, Room what the quota left free then, and FileBytes the limit on one file.
	Base      Base
	Room      folder.Usage
	FileBytes int64
	// Relied lists the paths that the changes make no sense without.
	Relied []string
	// Outdated lists, escaped, those of its paths that hydration has held back since the commit with the seq OutdatedSince. It is nil for none.
	Outdated      []string
	OutdatedSince int64
	// Since is the Position of a commit that has no folder, and no Counter. It is overtaken if anything at or below
	// Watched has changed after that.
	Since   string
	Watched []string

	// Files refers to the collected files that were taken out of the reply.
	Files []byte
	// packages is the changes to the session's ~/.local, as JSON.
	packages []byte
	// draft is the edit of its rows, as JSON.
	draft []byte
	// Fork names a copy to make of the session, if the company has fewer than MostSessions.
	Fork         string
	MostSessions int
	// These are set by Count.
	used    []int64
	user    []byte
	profile string

	// Token tells this commit from all others, in the outcome, the change log and the staging table.
	Token int64
	// The changes are parallel arrays. pieces counts the staged rows.
	paths         []string
	rewritten     []bool
	contents      [][]byte
	before, after states
	oldSizes      []int64
	grown         folder.Usage
	pieces        int
	// These are nil until a change needs them.
	unlisted, joinable []bool
	renamedTo          []int32
}

type states struct {
	kinds  []string
	modes  []int32
	mtimes []int64
	refs   [][]byte
}

var kindNames = [...]string{tree.None: "none", tree.File: "file", tree.Dir: "dir", tree.Link: "link"}

func kindNamed(name string) tree.Kind { return tree.Kind(max(slices.Index(kindNames[:], name), 0)) }

// NewCommit starts one with no changes.
func NewCommit(company string) *Commit {
	return &Commit{Company: company, Versions: VersionsNone, Token: newToken()}
}

// Expect sizes the arrays for n changes, because growing them would leave several times their size as garbage.
func (c *Commit) Expect(n int) {
	newStates := func() states {
		return states{make([]string, 0, n), make([]int32, 0, n), make([]int64, 0, n), make([][]byte, 0, n)}
	}
	c.paths, c.rewritten, c.contents = make([]string, 0, n), make([]bool, 0, n), make([][]byte, 0, n)
	c.before, c.after, c.oldSizes = newStates(), newStates(), make([]int64, 0, n)
}

func newToken() int64 { return 1 + rand.Int64N(1<<62) }

// Add appends a change. A rewritten file's content is nil if it has been staged.
func (c *Commit) Add(change *folder.Change, content []byte) {
	c.paths, c.rewritten = append(c.paths, tasks.EscapePath(change.Path)), append(c.rewritten, change.Rewritten)
	c.contents = append(c.contents, content)
	c.before.add(change.Before)
	c.after.add(change.After)
	c.oldSizes = append(c.oldSizes, change.Before.Size)
	c.grown.Add(-1, change.Path, change.Before)
	c.grown.Add(+1, change.Path, change.After)
}

// Unlist says that the new content of change i is in the store, and gets no row. If it is joinable, Submit gives an
// AppendedError where another line has changed that file too. This and Rename are called after the last Add.
func (c *Commit) Unlist(i int, joinable bool) {
	if c.unlisted == nil {
		c.unlisted, c.joinable = make([]bool, len(c.paths)), make([]bool, len(c.paths))
	}
	c.unlisted[i], c.joinable[i] = true, joinable
}

// Rebase makes change i one between these contents, which differ in size as its own did.
func (c *Commit) Rebase(i int, before folder.State, after string) {
	c.before.refs[i], c.oldSizes[i], c.after.refs[i] = []byte(before.Ref), before.Size, []byte(after)
}

// Rename says that the row which one change removes is the one that another creates.
func (c *Commit) Rename(from, to int) {
	if c.renamedTo == nil {
		c.renamedTo = make([]int32, len(c.paths))
	}
	c.renamedTo[from] = int32(to + 1)
}

func (s *states) add(state folder.State) {
	s.kinds, s.modes = append(s.kinds, kindNames[state.Kind]), append(s.modes, int32(state.Mode))
	s.mtimes, s.refs = append(s.mtimes, state.MTime), append(s.refs, append([]byte{}, state.Ref...))
}

// ErrUnstaged means that staged contents have gone, as they do when Postgres crashes.
var ErrUnstaged = fmt.Errorf("%w: it lost the files that were sent ahead of the commit", ErrUnavailable)

// ErrResend means that contents which a commit names have been collected, or that the table's rows have changed
// under a rename or an unlisted file. It is prepared again, without renames.
var ErrResend = errors.New("the files that this commit depends on keep changing")

// AppendedError lists the joinable changes whose files other lines have changed, with their contents.
type AppendedError []struct {
	Index int
	Ref   []byte
}

func (AppendedError) Error() string {
	return "other sessions keep adding to a file that this commit adds to"
}

// IncompleteError lists paths whose state the commit must hold too, because other lines have changed them.
type IncompleteError []string

func (IncompleteError) Error() string {
	return "other sessions keep changing files that this commit depends on"
}

// Submit tries a commit once. It returns the request's one reply, and whether it is this commit's.
func (db *DB) Submit(ctx context.Context, c *Commit) (reply []byte, ours bool, err error) {
	verdict, detail, err := db.call(ctx, c)
	switch {
	case err != nil:
		return nil, false, err
	case verdict == "stored" && detail != nil:
		return detail, true, nil
	case verdict == "stored":
		return c.Reply, true, nil
	case verdict == "unstaged":
		return nil, false, ErrUnstaged
	case verdict == "resend":
		return nil, false, ErrResend
	case verdict == "appended":
		var appended AppendedError
		err := json.Unmarshal(detail, &appended)
		return nil, false, cmp.Or[error](err, appended)
	case verdict == "incomplete":
		var paths []string
		err := json.Unmarshal(detail, &paths)
		return nil, false, cmp.Or[error](err, IncompleteError(convert(paths, tasks.UnescapePath)))
	case verdict == "over_quota":
		return nil, false, &tasks.Error{Code: string(tasks.StatusQuotaExceeded), Message: fmt.Sprintf(
			"with what other sessions added while this ran, the workspace would pass its limit of %s (SANDBOX_WORKSPACE_%s); "+
				"none of the changes were kept", detail, bytes.ToUpper(detail))}
	case verdict == "exists":
		return nil, false, &tasks.Error{Code: tasks.CodeExists, Message: fmt.Sprintf("name: there is a session %q already", c.Fork)}
	case verdict == "full":
		return nil, false, tooManySessions(c.MostSessions)
	case verdict == "raced":
		return nil, false, &tasks.Error{Code: tasks.CodeUndoConflict, Message: fmt.Sprintf("can't undo: %s changed while the undo ran", detail)}
	}
	// Whoever got there first may be this very commit, sent before a connection broke.
	prior, token, err := db.Lookup(ctx, c.Company, c.ID)
	switch {
	case err != nil || prior.Reply != nil:
		return prior.Reply, token == c.Token, err
	case verdict == "answered" && c.Counter == nil:
		return nil, false, errors.Join(ErrUnavailable, errors.New("the request's outcome was removed while it was read"))
	}
	return nil, false, ErrConflict
}

// outcomeOnly says that it sets nothing which sandbox_submit_outcome lacks.
func (c *Commit) outcomeOnly() bool {
	return c.paths == nil && c.Versions == VersionsNone && c.Files == nil && c.packages == nil && c.draft == nil &&
		c.Fork == "" && c.Since == "" && c.Ending == ""
}

func (c *Commit) statement(ctx context.Context, b *Binding) (sql string, args []any, err error) {
	if c.outcomeOnly() {
		return b.sql["commit_outcome"], []any{
			c.Company, c.ID, c.Counter, c.Purges, c.Token, c.Reply, c.Entry, c.Labels, c.Listed, c.Session, c.Snapshot, c.used, c.user, c.profile,
		}, nil
	}
	return pgx.StrictNamedArgs{
		"company": c.Company, "id": c.ID, "counter": c.Counter, "purges": c.Purges, "token": c.Token,
		"reply": c.Reply, "entry": c.Entry, "labels": c.Labels, "listed": c.Listed,
		"versions": c.Versions, "kept": c.KeptBytes, "fail_on_clash": c.FailOnClash, "pieces": c.pieces,
		"paths": c.paths, "rewritten": c.rewritten, "contents": c.contents,
		"old_kinds": c.before.kinds, "old_modes": c.before.modes, "old_mtimes": c.before.mtimes, "old_refs": c.before.refs,
		"new_kinds": c.after.kinds, "new_modes": c.after.modes, "new_mtimes": c.after.mtimes, "new_refs": c.after.refs,
		"session": c.Session, "snapshot": c.Snapshot, "ending": c.Ending,
		"last_seq": c.Base.Seq, "last_token": c.Base.Token, "file_bytes": c.FileBytes,
		"unlisted": c.unlisted, "joinable": c.joinable, "renamed_to": c.renamedTo, "files": c.Files, "packages": c.packages,
		"old_sizes": c.oldSizes, "relied": convert(c.Relied, tasks.EscapePath),
		"outdated": c.Outdated, "outdated_since": c.OutdatedSince,
		"used": c.used, "user": c.user, "profile": c.profile,
		"grown_bytes": c.grown.Bytes, "grown_entries": c.grown.Entries, "room_bytes": c.Room.Bytes, "room_entries": c.Room.Entries,
		"since": c.Since, "watched": convert(c.Watched, tasks.EscapePath),
		"draft": c.draft, "fork": c.Fork, "most_sessions": c.MostSessions,
	}.RewriteQuery(ctx, nil, b.sql["commit"], nil)
}

func (db *DB) call(ctx context.Context, c *Commit) (verdict string, detail []byte, err error) {
	b, err := db.Binding()
	if err != nil {
		return "", nil, err
	}
	sql, args, err := c.statement(ctx, b)
	if err != nil {
		return "", nil, err
	}
	if len(c.paths) > 1000 {
		verdict, detail, err = db.callLarge(ctx, sql, args)
	} else {
		err = db.Pool.QueryRow(ctx, sql, args...).Scan(&verdict, &detail)
	}
	switch {
	case ctx.Err() != nil:
	case len(c.paths) > 0 && hasCode(err, codeDiskFull, codeOutOfMemory, codeTimeout):
		// Waiting won't make these changes fit, and a reply that says so still might.
		return "", nil, fmt.Errorf("store the changes: %w", err)
	case Locked(err) && db.tableLock(ctx) == "":
		// A locked row stops this request alone, and may stay locked for good.
		return "", nil, fmt.Errorf("store the outcome: %w: %w", lockedError(""), lineError{err})
	}
	return verdict, detail, db.classify(ctx, "store the outcome", err)
}

// callLarge gives each argument a buffer of its own. pgx appends them all to one, and keeps every copy that
// it outgrows, which for a full workspace is several times their size.
func (db *DB) callLarge(ctx context.Context, sql string, args []any) (verdict string, detail []byte, err error) {
	err = db.Pool.AcquireFunc(ctx, func(pooled *pgxpool.Conn) error {
		conn, binary := pooled.Conn(), []int16{pgx.BinaryFormatCode}
		statement, err := conn.PgConn().Prepare(ctx, "", sql, nil)
		if err != nil {
			return err
		}
		values := make([][]byte, len(args))
		for i, arg := range args {
			if values[i], err = conn.TypeMap().Encode(statement.ParamOIDs[i], pgx.BinaryFormatCode, arg, []byte{}); err != nil {
				return err
			}
		}
		result := conn.PgConn().ExecParams(ctx, sql, values, statement.ParamOIDs, binary, binary)
		for result.NextRow() {
			verdict, detail = string(result.Values()[0]), slices.Clone(result.Values()[1])
		}
		_, err = result.Close()
		return err
	})
	return verdict, detail, err
}
