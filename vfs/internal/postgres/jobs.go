package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/dashback/sandbox/tasks"
)

// Job is a row of sandbox_jobs, with its company's count of purges.
type Job struct {
	Company, Session, ID, Queue, Holder string
	Details                             []byte
	StartedAt                           time.Time
	Purges                              int64
}

// StartJob adds a job, if its session's fence is at counter and its company has fewer than most.
func (db *DB) StartJob(ctx context.Context, j Job, counter int64, most int) error {
	var verdict string
	err := db.Pool.QueryRow(ctx, `SELECT sandbox_start_job(
		p_company => $1, p_session => $2, p_id => $3, p_holder => $4, p_details => $5, p_counter => $6, p_most => $7, p_queue => $8)`,
		j.Company, j.Session, j.ID, j.Holder, j.Details, counter, most, j.Queue).Scan(&verdict)
	switch verdict {
	case "overtaken":
		return ErrConflict
	case "full":
		return &tasks.Error{Code: tasks.CodeJobsRunning, Message: fmt.Sprintf(
			"the company has %d jobs, which is its limit (SANDBOX_COMPANY_JOBS); kill one, or wait for one to end", most)}
	}
	return db.classify(ctx, "record the job", err)
}

// RemoveJob removes a job.
func (db *DB) RemoveJob(ctx context.Context, company, id string) error {
	_, err := db.Pool.Exec(ctx, "DELETE FROM sandbox_jobs WHERE company = $1 AND id = $2", company, id)
	return db.classify(ctx, "forget the job", err)
}

// FenceJobs moves a session's fence, if a holder still has jobs in it.
func (db *DB) FenceJobs(ctx context.Context, company, session, holder string) error {
	_, err := db.Pool.Exec(ctx, "SELECT sandbox_fence_jobs($1, $2, $3)", company, session, holder)
	return db.classify(ctx, "fence off a lost worker's jobs", err)
}

// Jobs lists a session's, or with ” the company's.
func (db *DB) Jobs(ctx context.Context, company, session string) ([]Job, error) {
	return db.jobs(ctx, "", "j.company = $1 AND $2 IN ('', j.session)", company, session)
}

// RenewJobs gives a sign of life for a holder's jobs. It lists those, and the queue's jobs that have had none for a time.
func (db *DB) RenewJobs(ctx context.Context, queue, holder string, silence time.Duration) ([]Job, error) {
	const renew = `WITH renewed AS (
		UPDATE sandbox_jobs SET seen_at = now() WHERE ctid = ANY (ARRAY(SELECT ctid FROM sandbox_jobs WHERE holder = $2 FOR UPDATE SKIP LOCKED)))`
	return db.jobs(ctx, renew, "j.queue = $1 AND (j.holder IN ($2, '') OR j.seen_at < now() - $3::interval)", queue, holder, silence)
}

func (db *DB) jobs(ctx context.Context, with, where string, args ...any) (jobs []Job, err error) {
	var j Job
	err = db.each(ctx, db.Pool, "list the jobs", with+`
		SELECT j.company, j.session, j.id, j.holder, j.details, j.started_at,
		       coalesce((SELECT c.purges + c.forgets FROM sandbox_companies c WHERE c.company = j.company), 0)
		FROM sandbox_jobs j WHERE `+where+` ORDER BY j.started_at`,
		args, []any{&j.Company, &j.Session, &j.ID, &j.Holder, &j.Details, &j.StartedAt, &j.Purges},
		func() error { jobs = append(jobs, j); return nil })
	return jobs, err
}
