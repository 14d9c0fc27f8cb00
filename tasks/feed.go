package tasks

import (
	"cmp"
	"time"
)

// TypeChanges reads a company's change feed. It takes no place in a line, and stores no outcome.
const TypeChanges = "workspace:changes"

// AfterNow asks for no events, but for a cursor that is after every change committed so far.
const AfterNow = "now"

// CodeCursorExpired rejects a cursor after which the feed can't give every change.
const CodeCursorExpired = "cursor_expired"

const maxChangesPage = 1000

// ChangesRequest is the payload of TypeChanges.
type ChangesRequest struct {
	V         int               `json:"v,omitempty"`
	CompanyID string            `json:"company_id"`
	ID        string            `json:"id,omitempty"`
	UserID    string            `json:"user_id,omitempty"`
	Meta      map[string]string `json:"meta,omitempty"`
	ExpiresAt time.Time         `json:"expires_at,omitzero"`
	// Traceparent is as in Request.
	Traceparent string `json:"traceparent,omitempty"`

	// After is a page's or an event's Cursor, or AfterNow. Without it the feed starts at the oldest event that is kept.
	After string `json:"after,omitempty"`
	// Limit is the page size: 1,000 by default, and at most.
	Limit int `json:"limit,omitempty"`
}

// ChangesPage is a part of the feed.
type ChangesPage struct {
	// Events are oldest first.
	Events []ChangeEvent
	// Cursor is the After of the next page. There always is one.
	Cursor string
	// More says that the next page is worth asking for at once.
	More bool
}

// ChangeEvent is one change to a file or a link.
type ChangeEvent struct {
	Path string `json:"path"`
	// Change is "created", "modified" or "deleted".
	Change string `json:"change"`
	// At is when it was written, which may be long before the host's transaction commits.
	At time.Time `json:"at"`
	// Cursor is the After that goes on with the next event.
	Cursor string `json:"cursor"`
	// CommandID is the history's id for what made the change. The host's own writes have none.
	CommandID string `json:"command_id,omitempty"`
	UserID    string `json:"user_id,omitempty"`
	Session   string `json:"session,omitempty"`
}

func (r *ChangesRequest) check() *Error {
	return cmp.Or(checkText("after", r.After, maxCursorBytes), checkLimit(r.Limit, maxChangesPage))
}
