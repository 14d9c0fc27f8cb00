package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dashback/sandbox/executor"
	"github.com/dashback/sandbox/internal/worker/gateway"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

// Why a job was ended, with its changes kept.
const (
	endedByKill    = "it was killed"
	endedByRestart = "the session was restarted"
	endedByClose   = "the session was closed"
	endedByDrain   = "its worker was stopped"
	endedForRoom   = "its worker needed room for other sessions (SANDBOX_LIVE_SESSIONS)"
	endedForMemory = "its worker needed the memory for another command (SANDBOX_WORKER_MEMORY_BYTES)"
	endedForDisk   = "its worker needed room on its disk (SANDBOX_CACHE_BYTES)"
)

var errJobLost = &tasks.Error{
	Code:    string(tasks.StatusInterrupted),
	Message: "the job was lost with its session's processes; what it wrote since the session's last commit was not kept",
}

// commandPatience is how long a job's end waits for a command that is running in its session.
const commandPatience = time.Second

// job is what a session's command left running, from its admission until its end is stored.
type job struct {
	session *session
	// task and record are its command's.
	task    tasks.Task
	record  vfs.Record
	profile *profile
	access  *gateway.Access
	// process is set when the command returns.
	process atomic.Pointer[executor.Job]
	// announced says that the command's reply was stored, with the job in it.
	announced bool

	// endedBy is why the worker stopped it, and failure why its last changes weren't kept.
	endedBy atomic.Pointer[string]
	failure atomic.Pointer[tasks.Error]
	// claimed says that someone is storing its end, and done is closed when they have.
	claimed atomic.Bool
	done    chan struct{}
}

func (j *job) ended() bool {
	process := j.process.Load()
	return process != nil && process.Ended()
}

func (j *job) terminate(why string) {
	if process := j.process.Load(); process != nil && j.endedBy.CompareAndSwap(nil, &why) {
		process.Terminate()
	}
}

// jobTerms lets the command become a job, if its session and its company have room for one.
func (a *attempt) jobTerms(ctx context.Context, r *tasks.Request, access *gateway.Access) *executor.JobTerms {
	s := a.settings
	if !commitsAlways(r) {
		return &executor.JobTerms{Admit: func() error { return fmt.Errorf("a command with commit %q leaves no job", r.Commit) }}
	}
	admit := func() error {
		if a.job != nil { // Its first shell ended before it began.
			return nil
		}
		j := &job{session: a.session, task: a.task, record: a.record, profile: a.profile, access: access, done: make(chan struct{})}
		j.task.Body, j.record.Reply, j.record.Patience = nil, &tasks.Reply{ID: a.task.ID}, longStorePatience
		err := a.sessions.addJob(j, s.SessionJobs)
		if err == nil {
			err = a.workspace.StartJob(ctx, j.record, s.Queue, a.queue.Holder(), s.CompanyJobs)
		}
		if a.job = j; err == nil {
			a.heardAt.Store(time.Now().UnixNano())
		} else {
			a.job = nil
			a.sessions.removeJob(j)
		}
		return err
	}
	return &executor.JobTerms{
		Admit: admit, Yield: time.Duration(r.YieldMS) * time.Millisecond, Lifetime: s.JobLifetime, MaxOutput: executor.Size(s.JobOutputBytes),
	}
}

// adoptJob takes what the command left running. One that was admitted may have ended before it could yield.
func (a *attempt) adoptJob(ctx context.Context, process *executor.Job) {
	switch j := a.job; {
	case process != nil:
		j.process.Store(process)
		a.reply.Job, a.session.unmentioned = a.task.ID, append(a.session.unmentioned, j)
	case j != nil:
		_ = a.store.RemoveJob(ctx, a.task.CompanyID, a.task.ID) // Otherwise checkJobs does.
		a.job = nil
		a.sessions.removeJob(j)
	}
}

// mentionEndedJobs lists those that have ended since the session's last reply.
func (a *attempt) mentionEndedJobs() (ended []tasks.EndedJob) {
	a.session.unmentioned = slices.DeleteFunc(a.session.unmentioned, func(j *job) bool {
		if j == a.job || !j.ended() {
			return false
		}
		if j.announced {
			var end tasks.Reply
			a.describeJob(&end, j)
			ended = append(ended, tasks.EndedJob{ID: j.task.ID, Status: end.Status, ExitCode: end.ExitCode})
		}
		return true
	})
	return ended
}

// watch sees to it that a job's end is stored, with its changes if the session's folder can be had.
func (w *worker) watch(j *job) {
	j.process.Load().Wait()
	j.access.Close()
	ctx, cancel := context.WithTimeout(context.Background(), longestSync)
	defer cancel()
	for !j.claimed.Load() {
		v, err := w.visitSession(ctx, j.session, commandPatience)
		switch {
		case err == nil:
			_ = v.checkpoint(ctx) // It has told the jobs' hosts.
			v.leave()
			v.workspace.Close()
		case !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil:
			j.failure.CompareAndSwap(nil, errJobLost)
			w.sessions.drop(func(s *session) bool { return s == j.session })
			w.storeEnd(ctx, j, false)
		case j.session.running.Load():
			w.storeEnd(ctx, j, false)
		}
	}
	<-j.done
}

// storeEnd stores a job's end without changes, unless someone else is at it. committed says that those are stored.
func (w *worker) storeEnd(ctx context.Context, j *job, committed bool) {
	if j.claimed.CompareAndSwap(false, true) {
		end := w.endOf(j)
		kept := end.reply.Status != tasks.StatusInterrupted && end.reply.Status != tasks.StatusQuotaExceeded
		if end.reply.Committed = kept && committed; kept && !committed {
			end.reply.Warnings = append(end.reply.Warnings, "a command was running in the session, so what the job wrote last is committed with that")
		}
		w.finishJob(ctx, j, end)
	}
}

// finishJob lets go of a job that the caller has claimed. After a failure, checkJobs ends it.
func (w *worker) finishJob(ctx context.Context, j *job, end *request) {
	defer close(j.done)
	defer w.sessions.removeJob(j)
	if !j.announced {
		return
	}
	if err := end.endJob(ctx); err != nil && !errors.Is(err, vfs.ErrConflict) {
		w.log.Warn("could not store a job's end", "company_id", j.task.CompanyID, "id", j.task.ID, "error", err)
	}
}

// endOf puts together the outcome of a job that has ended.
func (w *worker) endOf(j *job) *request {
	end := w.newJobEnd(j.task, j.record)
	w.describeJob(end.reply, j)
	end.record.Destinations, end.record.NetworkBytes, end.record.Profile = j.access.Destinations(), j.access.Bytes(), j.record.Profile
	end.reply.Warnings = append(end.reply.Warnings, j.access.Warnings()...)
	return end
}

// newJobEnd starts the outcome of a command's job.
func (w *worker) newJobEnd(command tasks.Task, record vfs.Record) *request {
	task := command
	task.Type, task.ID, task.Hash = tasks.TypeJobEnd, tasks.JobEndID(command.ID), jobEndHash(command.Session, command.Access, command.ID)
	end := w.newRequest(task, 1, 0)
	end.outOfLine, end.op.title, end.reply.Job, end.reply.Next = true, record.Command, command.ID, &tasks.Offsets{}
	r := &end.record
	r.Command, r.Image, r.Network, r.Purges, r.Patience = record.Command, record.Image, record.Network, record.Purges, record.Patience
	return end
}

// jobEndHash shows that a stored reply is a job's end, and in which session, whose name may be used again with other rights.
func jobEndHash(session string, access tasks.Access, job string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %s %q %s", tasks.TypeJobEnd, session, access, job)))
}

// endJob is end for a job. By the time that a host hears of it, the job is no longer listed.
func (r *request) endJob(ctx context.Context) error {
	if r.stored == nil {
		if err := r.storeOutcome(ctx); err != nil {
			return err
		}
	}
	if err := r.store.RemoveJob(ctx, r.task.CompanyID, r.reply.Job); err != nil {
		return err
	}
	return r.end(ctx, nil)
}

// describeJob fills in a reply with a job's state, and all of its output that is kept.
func (w *worker) describeJob(reply *tasks.Reply, j *job) {
	result := j.process.Load().Result()
	putResult(reply, result)
	reply.Job, reply.Next = j.task.ID, &tasks.Offsets{Stdout: result.StdoutBytes, Stderr: result.StderrBytes}
	reply.Status, reply.Timings.RunMS = tasks.StatusCompleted, millis(result.Duration)
	switch failure, by := j.failure.Load(), j.endedBy.Load(); {
	case failure != nil:
		reply.Status, reply.Error = statusOf(failure), failure
	case result.End == executor.Lost:
		reply.Status, reply.Error = tasks.StatusInterrupted, errJobLost
	case result.End == executor.DiskLimit:
		setStatus(reply, tasks.StatusQuotaExceeded, w.diskLimitPassed("the session's processes were").Message)
	case result.End == executor.OutOfMemory:
		j.profile.setOutOfMemory(reply, "job's session")
	case result.End == executor.TimedOut:
		setStatus(reply, tasks.StatusTimedOut, fmt.Sprintf("the job was stopped after its lifetime of %v (SANDBOX_JOB_LIFETIME)", w.settings.JobLifetime))
	case result.End == executor.Cancelled && by != nil:
		setStatus(reply, tasks.StatusCancelled, "the job ended because "+*by)
	case result.End == executor.Cancelled:
		setStatus(reply, tasks.StatusCancelled, "the job ended because its command was cancelled")
	}
	if reply.Status == tasks.StatusInterrupted {
		reply.ExitCode = nil
	}
}
