package vfs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dashback/sandbox/internal/platform/backoff"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs/internal/postgres"
)

// Job is a job whose end is yet to be stored.
type Job struct {
	tasks.JobInfo
	Company, Session string
	// Holder names the process that runs it. It is empty once that can no longer commit.
	Holder string
	Meta   map[string]string
	Draft  bool
	// Purges counts its company's purges so far.
	Purges int64
}

// jobDetails is what the history will need, if the job's worker is lost.
type jobDetails struct {
	Command string            `json:"command"`
	UserID  string            `json:"user_id,omitempty"`
	Meta    map[string]string `json:"meta,omitempty"`
	Draft   bool              `json:"draft,omitempty"`
}

// StartJob records that the command of a hydrated session goes on as a job, unless the company has most already, which
// is a *tasks.Error. It is as patient as Commit.
func (w *Workspace) StartJob(ctx context.Context, record Record, queue, holder string, most int) error {
	details, _ := json.Marshal(jobDetails{shortCommand(record.Command), record.UserID, record.Meta, record.Draft})
	job := postgres.Job{Company: w.company, Session: w.session, ID: record.Reply.ID, Queue: queue, Holder: holder, Details: details}
	unavailable := func(err error) bool { return postgres.Locked(err) || errors.Is(err, ErrUnavailable) }
	return backoff.Retry(ctx, backoff.While(unavailable, cmp.Or(record.Patience, time.Second)), func() error {
		return w.store.db.StartJob(ctx, job, w.counter, most)
	})
}

// RemoveJob follows the storing of a job's end.
func (s *Store) RemoveJob(ctx context.Context, company, id string) error {
	return s.db.RemoveJob(ctx, company, id)
}

// FenceJobs makes sure that a job's holder commits nothing more to its session.
func (s *Store) FenceJobs(ctx context.Context, job Job) error {
	return s.db.FenceJobs(ctx, job.Company, job.Session, job.Holder)
}

// Jobs lists a session's, or without one all of the company's, oldest first.
func (s *Store) Jobs(ctx context.Context, company, session string) ([]Job, error) {
	return decodeJobs(s.db.Jobs(ctx, company, session))
}

// RenewJobs gives a sign of life for a holder's jobs. It lists those, and the queue's jobs that have no holder, or have
// had no sign of life for a time.
func (s *Store) RenewJobs(ctx context.Context, queue, holder string, silence time.Duration) ([]Job, error) {
	return decodeJobs(s.db.RenewJobs(ctx, queue, holder, silence))
}

func decodeJobs(rows []postgres.Job, err error) ([]Job, error) {
	jobs := make([]Job, len(rows))
	for i, row := range rows {
		var details jobDetails
		if err := json.Unmarshal(row.Details, &details); err != nil {
			return nil, fmt.Errorf("read job %q: %w", row.ID, err)
		}
		jobs[i] = Job{
			JobInfo: tasks.JobInfo{ID: row.ID, Command: details.Command, UserID: details.UserID, StartedAt: row.StartedAt.UTC()},
			Company: row.Company, Session: row.Session, Holder: row.Holder, Meta: details.Meta, Draft: details.Draft, Purges: row.Purges,
		}
	}
	return jobs, err
}
