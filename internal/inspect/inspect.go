// Package inspect declares what the console asks of the database. Package vfs answers, but keeps these calls out of its
// API, where they could never change. Some look across companies, so none may answer a request.
package inspect

import (
	"context"
	"time"

	"github.com/dashback/sandbox/tasks"
)

// Of gives the Store of a *vfs.Store. Package vfs sets it, since this one can't import that.
var Of func(store any) Store

// Store only reads.
type Store interface {
	// Search is a page of history within a bounded time, however long the history is and however few commands match.
	Search(context.Context, Search) (Found, error)
	// Outcome gives nil for an id that has none.
	Outcome(ctx context.Context, company, id string) (*Outcome, error)
	// Failures lists all companies' newest requests that failed, were interrupted or expired, as far back as age.
	Failures(ctx context.Context, age time.Duration, most int) ([]Outcome, error)
	// Companies lists those with a history whose ids begin with prefix. Without one, it lists those that were active last.
	Companies(ctx context.Context, prefix string, most int) ([]Activity, error)
	// CompaniesWithID lists those that have an outcome with this id.
	CompaniesWithID(ctx context.Context, id string, most int) ([]Activity, error)
	// DailyUsage adds up a company's usage from a day on. It doesn't measure what is stored, which reads the whole history.
	DailyUsage(ctx context.Context, company, from string) (totals tasks.UsageTotals, byDay []tasks.UsageGroup, err error)
	// Files sees what the session sees, or with the zero session all of the company's files. It takes the workers' limits
	// on a workspace's size and on a file's.
	Files(company string, session tasks.SessionInfo, workspaceBytes, fileBytes int64) Files
}

// Files is the part of vfs.Files that changes nothing.
type Files interface {
	List(context.Context, *tasks.FileListRequest) (entries []tasks.FileEntry, next string, err error)
	Stat(context.Context, *tasks.FileStatRequest) (*tasks.FileEntry, error)
	Read(context.Context, *tasks.FileReadRequest) (entry *tasks.FileEntry, content []byte, next string, err error)
	Changes(context.Context, *tasks.DraftChangesRequest, *tasks.Reply) error
}

// Search is a request for history, with further filters.
type Search struct {
	tasks.HistoryRequest
	Status tasks.Status
	// Changed keeps the commands that kept changes.
	Changed bool
	// Patience is how long to go on looking for a full page.
	Patience time.Duration
}

// Found is a page of a Search.
type Found struct {
	Entries []tasks.HistoryEntry
	// Next is the cursor that goes on from here, and is empty at the history's end.
	Next string
	// StoppedAt is how far back the search had come, if its patience ran out.
	StoppedAt time.Time
}

// Outcome is a stored reply, without its collected files.
type Outcome struct {
	Reply tasks.Reply
	// Entry is what the history has of it. For one that isn't there, such as a draft's command, it has no Type.
	Entry tasks.HistoryEntry
}

// Activity is a company, and when a request of its ended.
type Activity struct {
	CompanyID  string
	FinishedAt time.Time
}
