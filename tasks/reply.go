package tasks

import (
	"bytes"
	"encoding/json"
	"time"
)

// Status is how a request ended.
type Status string

// The statuses. Only the first four can keep changes, and StatusCancelled in a session that has jobs.
const (
	StatusCompleted     Status = "completed"
	StatusYielded       Status = "yielded"
	StatusTimedOut      Status = "timed_out"
	StatusOutOfMemory   Status = "out_of_memory"
	StatusCancelled     Status = "cancelled"
	StatusQuotaExceeded Status = "quota_exceeded"
	StatusRejected      Status = "rejected"
	StatusExpired       Status = "expired"
	StatusInterrupted   Status = "interrupted"
	StatusFailed        Status = "failed"
)

// The error codes of StatusRejected and StatusFailed. Every other status is its own code.
const (
	CodeInvalidRequest     = "invalid_request"
	CodeUnknownField       = "unknown_field"
	CodeUnsupportedVersion = "unsupported_version"
	CodeTooLarge           = "too_large"
	CodeNetworkDisabled    = "network_disabled"
	CodeUnknownProfile     = "unknown_profile"
	CodeBacklogFull        = "backlog_full"
	CodeEraseDisabled      = "erase_disabled"
	CodeForgotten          = "forgotten"
	CodeNotFound           = "not_found"
	CodeNotUndoable        = "not_undoable"
	CodeUndoConflict       = "undo_conflict"
	CodeUnsupported        = "unsupported"
	CodeSessionMismatch    = "session_mismatch"
	CodeTooManySessions    = "too_many_sessions"
	CodeJobsRunning        = "jobs_running"
	CodeInputClosed        = "input_closed"
	CodeInputFull          = "input_full"
	CodeMergeConflict      = "merge_conflict"
	CodeHasChanges         = "has_changes"
	CodeRefused            = "refused"
	CodeIsFolder           = "is_folder"
	CodeIsLink             = "is_link"
	CodeNotFolder          = "not_folder"
	CodeExists             = "exists"
	CodeChanged            = "changed"
	CodeUploadIncomplete   = "upload_incomplete"
	CodeNoMatch            = "no_match"
	CodeManyMatches        = "many_matches"

	CodeSandboxFailed = "sandbox_failed"
	CodeStorageFailed = "storage_failed"
	CodeWorkerLost    = "worker_lost"
)

// NoCompany takes the company's place in the reply to a request whose own company or id is unusable.
// The id is then the asynq task's.
const NoCompany = "_"

// ReplyKey names the Redis string that holds a reply, and the channel that announces it.
func ReplyKey(queue, companyID, id string) string {
	return "sandbox:{" + queue + "}:reply:" + companyID + ":" + id
}

// Reply is the one final answer to a request of any type.
type Reply struct {
	V         int    `json:"v"`
	CompanyID string `json:"company_id"`
	ID        string `json:"id"`
	// Hash identifies the work that was asked for. Another than the sender's means a reused id.
	Hash   string `json:"hash"`
	Worker string `json:"worker"`
	// Attempts counts the times that a worker took the request up.
	Attempts int    `json:"attempts"`
	Status   Status `json:"status"`
	// ExitCode is the shell's, 128+n for signal n, or nil when there is none.
	ExitCode    *int   `json:"exit_code"`
	Stdout      string `json:"stdout"`
	Stderr      string `json:"stderr"`
	StdoutBytes int64  `json:"stdout_bytes"`
	StderrBytes int64  `json:"stderr_bytes"`
	Truncated   bool   `json:"truncated"`
	// Committed says whether the workspace now holds what the command did.
	Committed bool              `json:"committed"`
	Changes   Changes           `json:"changes"`
	Files     map[string][]byte `json:"files,omitzero"`
	// FilesTruncated says that a limit kept some of the files to collect out of Files.
	FilesTruncated bool `json:"files_truncated,omitempty"`
	// Diffs come with a dry run, and with TypeDiff.
	Diffs []FileDiff `json:"diffs,omitzero"`
	// History answers TypeHistory. NextCursor asks for the next page of any answer that has pages, and is empty on the last.
	History    []HistoryEntry `json:"history,omitzero"`
	NextCursor string         `json:"next_cursor,omitempty"`
	Usage      Usage          `json:"usage"`
	Timings    Timings        `json:"timings"`
	Warnings   []string       `json:"warnings"`
	// Error is set unless Status is StatusCompleted or StatusYielded.
	Error *Error `json:"error,omitempty"`
	// Overwrote lists the first 100 paths at which this replaced what another line had committed while it ran.
	Overwrote []Overwrite `json:"overwrote,omitempty"`
	// Refused lists the first 1,000 paths whose changes were not kept, because of the session's access.
	Refused []string `json:"refused,omitempty"`
	// SessionRestarted says that the session had lost its processes and temporary files before this command.
	SessionRestarted bool `json:"session_restarted,omitempty"`
	// Sessions answers TypeSessionList, by name.
	Sessions []SessionInfo `json:"sessions,omitzero"`
	// Job is the id of the job that the command left, or that the reply is about.
	Job string `json:"job,omitempty"`
	// Next is where a job's output ends so far, and where to read it from the next time.
	Next *Offsets `json:"next,omitempty"`
	// JobsEnded lists the session's jobs that have ended since its last command's reply.
	JobsEnded []EndedJob `json:"jobs_ended,omitempty"`
	// Jobs answers TypeJobList, oldest first.
	Jobs []JobInfo `json:"jobs,omitzero"`
	// These answer TypeUsage. With Truncated, ByUser has only the 10,000 users with the most commands.
	Totals    *UsageTotals `json:"totals,omitempty"`
	ByDay     []UsageGroup `json:"by_day,omitzero"`
	ByUser    []UsageGroup `json:"by_user,omitzero"`
	ByProfile []UsageGroup `json:"by_profile,omitzero"`
	Stored    *Stored      `json:"stored,omitempty"`
	// Erased answers TypePurge and TypeForget.
	Erased *Erased `json:"erased,omitempty"`
	// Revision names all that a draft's changes or a preview show, for the request that is to do just that.
	Revision string `json:"revision,omitempty"`
	// Conflicts lists the first 1,000 paths at which a draft can't be merged by itself.
	Conflicts []string `json:"conflicts,omitempty"`
	// Skipped lists the first 1,000 paths that an undo or a restore left, because they had changed since.
	Skipped []string `json:"skipped,omitempty"`
	// Events, Cursor and More answer TypeChanges, as in ChangesPage.
	Events []ChangeEvent `json:"events,omitzero"`
	Cursor string        `json:"cursor,omitempty"`
	More   bool          `json:"more,omitempty"`
	// Entries answers TypeFileList, and Entry TypeFileStat. Entry and Content answer TypeFileRead.
	Entries []FileEntry `json:"entries,omitzero"`
	Entry   *FileEntry  `json:"entry,omitempty"`
	Content []byte      `json:"content,omitzero"`
}

// MarshalJSON writes absent lists as empty ones, so that readers need no null checks.
func (r Reply) MarshalJSON() ([]byte, error) {
	type plain Reply
	r.Warnings = orEmpty(r.Warnings)
	return marshal(plain(r))
}

// Changes lists the files and links that a command changed, sorted.
type Changes struct {
	Created  []string `json:"created"`
	Modified []string `json:"modified"`
	Deleted  []string `json:"deleted"`
	// Totals is set when a list was cut short.
	Totals *ChangeTotals `json:"totals,omitempty"`
}

// MarshalJSON writes absent lists as empty ones.
func (c Changes) MarshalJSON() ([]byte, error) {
	type plain Changes
	return marshal(plain{orEmpty(c.Created), orEmpty(c.Modified), orEmpty(c.Deleted), c.Totals})
}

// ChangeTotals holds the full lengths of the lists in Changes.
type ChangeTotals struct {
	Created  int `json:"created"`
	Modified int `json:"modified"`
	Deleted  int `json:"deleted"`
}

// FileDiff shows the change to one path.
type FileDiff struct {
	Path string `json:"path"`
	// Change is "created", "modified" or "deleted".
	Change string `json:"change"`
	// Diff is a unified diff, for small text files.
	Diff string `json:"diff,omitempty"`
	// Note says what a unified diff can't, such as that the file is binary or its mode changed.
	Note string `json:"note,omitempty"`
}

// HistoryEntry describes one past command, undo or restore.
type HistoryEntry struct {
	ID     string            `json:"id"`
	Type   string            `json:"type"`
	UserID string            `json:"user_id,omitempty"`
	Meta   map[string]string `json:"meta,omitempty"`
	// Command is the bash source, cut short when long, or says what was undone or restored.
	Command    string    `json:"command"`
	FinishedAt time.Time `json:"finished_at"`
	Image      string    `json:"image,omitempty"`
	Status     Status    `json:"status"`
	ExitCode   *int      `json:"exit_code"`
	Committed  bool      `json:"committed"`
	Changes    Changes   `json:"changes"`
	// Undoable says whether the contents that it replaced are still kept.
	Undoable bool    `json:"undoable"`
	Network  Network `json:"network,omitempty"`
	// Destinations lists what it reached, or was refused, through the gateway.
	Destinations []string `json:"destinations,omitempty"`
	Session      string   `json:"session,omitempty"`
	// Job is the id of the job that the command left, or that ended.
	Job string `json:"job,omitempty"`
}

// Usage is what a command consumed.
type Usage struct {
	CPUMS           float64 `json:"cpu_ms"`
	PeakMemoryBytes int64   `json:"peak_memory_bytes"`
}

// Timings splits a request's life into stages. A reply is stored by the commit that it describes, so
// CommitMS ends before that transaction does.
type Timings struct {
	QueueMS   float64 `json:"queue_ms"`
	HydrateMS float64 `json:"hydrate_ms"`
	RunMS     float64 `json:"run_ms"`
	CommitMS  float64 `json:"commit_ms"`
}

// Error says why a request did not complete, and what to do about it.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Chunk is a piece of a streamed command's output. The chunks of one attempt and stream, joined, are
// the start of that stream in the reply.
type Chunk struct {
	// Attempt rises when a lost worker's command is run again, and its output starts over.
	Attempt int `json:"attempt"`
	// Stream is "stdout" or "stderr".
	Stream string `json:"stream"`
	Text   string `json:"text"`
}

func orEmpty(list []string) []string {
	if list == nil {
		return []string{}
	}
	return list
}

// marshal leaves <, > and & alone, which would otherwise take six bytes each.
func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}
