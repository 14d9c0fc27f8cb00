package worker

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

const (
	// sharedOutage is how long the other workers may take to meet an outage that this one has. Until then they only
	// seem ready, and a shell would be given up for nothing.
	sharedOutage = healthInterval + healthTimeout + time.Second
	// timeToReturn is how long a worker may take to show itself again, after an outage.
	timeToReturn = 3 * time.Second
)

// renewSessions evicts the sessions that have been idle too long, renews the others' leases, and drops those
// that are lost. A worker that is leaving gives up each, once its jobs have ended.
func (w *worker) renewSessions(ctx context.Context, leaving bool) error {
	t, s := w.sessions, w.settings
	t.evict("it was idle", func(one *session) bool {
		return !one.borrowed && !hasJobs(one) && time.Since(one.returnedAt) > s.SessionIdle
	})
	if leaving {
		t.evict(endedByDrain, hasJobs)
	}
	// By now the others have ended these jobs, and may have started their sessions again.
	if time.Since(time.Unix(0, w.heardAt.Load())) > s.Lease+timeToReturn {
		t.drop(hasJobs)
	}
	ctx, cancel := context.WithTimeout(ctx, s.Lease/2)
	defer cancel()
	ready, busy := !w.health.unfitFor(sharedOutage), t.lines(hasJobs)
	lost, err := w.queue.RenewSessions(ctx, busy, ready || leaving, false)
	if err == nil {
		w.heardAt.Store(time.Now().UnixNano())
	}
	others := t.lines(func(one *session) bool { return !hasJobs(one) })
	alsoLost, otherErr := w.queue.RenewSessions(ctx, others, ready, leaving)
	t.drop(func(one *session) bool { return slices.Contains(lost, one.line) || slices.Contains(alsoLost, one.line) })
	return errors.Join(err, otherErr)
}

// checkJobs gives a sign of life for the jobs here, and drops the sessions whose jobs are no longer this worker's. It
// ends the jobs that no worker has.
func (w *worker) checkJobs(ctx context.Context) error {
	if w.store.Format() < 2 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	own := slices.DeleteFunc(w.sessions.jobs(nil), func(j *job) bool { return j.process.Load() == nil })
	rows, err := w.store.RenewJobs(ctx, w.settings.Queue, w.queue.Holder(), w.settings.Lease+timeToReturn)
	now := time.Now()
	if err != nil || now.Sub(w.checkedAt) > timeToReturn {
		w.steadySince = now // The others may have been kept from Postgres too.
	}
	if w.checkedAt = now; err != nil {
		return err
	}
	w.heardAt.Store(now.UnixNano())

	type name struct{ company, id string }
	held := map[name]bool{}
	var lost []vfs.Job
	for _, row := range rows {
		if row.Holder == w.queue.Holder() {
			if held[name{row.Company, row.ID}] = true; w.findJob(row.Company, row.Session, row.ID) != nil {
				continue
			}
			row.Holder = "" // It needs no fence, and the session may be going on here.
		}
		if row.Holder == "" || now.Sub(w.steadySince) > timeToReturn {
			lost = append(lost, row)
		}
	}
	for _, j := range own {
		if !held[name{j.task.CompanyID, j.task.ID}] && !j.ended() {
			w.sessions.drop(func(s *session) bool { return s == j.session })
		}
	}
	// The rest are found again, so that the next sign of life isn't late.
	ctx, cancel = context.WithTimeout(ctx, jobsInterval)
	defer cancel()
	for _, row := range lost {
		if err := w.endLostJob(ctx, row); err != nil {
			return err
		}
	}
	return nil
}

// endLostJob gives a job that no worker has its one outcome, unless no reply has told of the job.
func (w *worker) endLostJob(ctx context.Context, lost vfs.Job) error {
	if err := w.store.FenceJobs(ctx, lost); err != nil {
		return err
	}
	command, err := w.store.Lookup(ctx, lost.Company, lost.ID)
	if err != nil {
		return err
	}
	var told struct{ Job string }
	if json.Unmarshal(command.Reply, &told) != nil || told.Job == "" {
		return w.store.RemoveJob(ctx, lost.Company, lost.ID)
	}
	task := tasks.Task{CompanyID: lost.Company, Session: lost.Session, Draft: lost.Draft, ID: lost.ID, UserID: lost.UserID, Meta: lost.Meta}
	end := w.newJobEnd(task, vfs.Record{Command: lost.Command, Purges: &lost.Purges})
	end.reply.Status, end.reply.Error = tasks.StatusInterrupted, errJobLost
	if err := end.endJob(ctx); !errors.Is(err, vfs.ErrConflict) { // That is a purge.
		return err
	}
	return nil
}
