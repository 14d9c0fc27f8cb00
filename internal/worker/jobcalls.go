package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/dashback/sandbox/executor"
	"github.com/dashback/sandbox/internal/protocol"
	"github.com/dashback/sandbox/internal/worker/queue"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

func (w *worker) findJob(company, session, id string) *job {
	for _, j := range w.sessions.jobs(onLine(queue.Line{Company: company, Session: session})) {
		if j.task.ID == id {
			return j
		}
	}
	return nil
}

// locateJob gives one of the session's jobs if it is here, or else its stored end.
func (r *request) locateJob(ctx context.Context, id string) (here *job, end *tasks.Reply, err error) {
	company, session := r.task.CompanyID, r.task.Session
	if j := r.findJob(company, session, id); j != nil && j.process.Load() != nil {
		if err := (vfs.Terms{Access: r.task.Access}).Mismatch(session, vfs.Terms{Access: j.task.Access}); err != nil {
			return nil, nil, err
		}
		return j, nil, nil
	}
	if err := r.store.CheckSessionAccess(ctx, company, session, r.task.Access); err != nil {
		return nil, nil, err
	}
	// In this order, since a job is removed after its end is stored.
	jobs, err := r.store.Jobs(ctx, company, session)
	if err != nil {
		return nil, nil, err
	}
	if slices.ContainsFunc(jobs, func(j vfs.Job) bool { return j.ID == id }) {
		return nil, nil, queue.ErrNotYet // Its worker is another, or is lost.
	}
	prior, err := r.store.Lookup(ctx, company, tasks.JobEndID(id))
	if err == nil && (json.Unmarshal(prior.Reply, &end) != nil || !r.mayRead(end, id)) {
		err = &tasks.Error{Code: tasks.CodeNotFound, Message: fmt.Sprintf("session %q has no job %q; a job's id is in the reply of the command that left it", session, id)}
	}
	return nil, end, err
}

// mayRead says whether a stored reply is the end of that job of this session. A lost job's has neither access nor output.
func (r *request) mayRead(end *tasks.Reply, job string) bool {
	return end.Hash == jobEndHash(r.task.Session, r.task.Access, job) ||
		end.Hash == jobEndHash(r.task.Session, tasks.Access{}, job) && end.Status == tasks.StatusInterrupted && end.Stdout+end.Stderr == ""
}

func (r *request) listJobs(ctx context.Context) error {
	jobs, err := r.store.Jobs(ctx, r.task.CompanyID, r.task.Session)
	r.reply.Jobs = make([]tasks.JobInfo, len(jobs))
	for i, j := range jobs {
		r.reply.Jobs[i] = j.JobInfo
	}
	return err
}

func (r *request) readJob(ctx context.Context, call *tasks.JobOutputRequest) error {
	j, end, err := r.locateJob(ctx, call.Job)
	switch reply := r.reply; {
	case err != nil:
		return err
	case end != nil:
		*reply = *end
	default:
		// Until its end is stored, it hasn't ended.
		r.describeJob(reply, j)
		if reply.ExitCode != nil && !j.ended() {
			reply.Warnings = append(reply.Warnings, fmt.Sprintf("the job's main process has exited with code %d, and others that it started still run", *reply.ExitCode))
		}
		reply.Status, reply.Error, reply.ExitCode = tasks.StatusYielded, nil, nil
		reply.Warnings = append(reply.Warnings, j.access.Warnings()...)
	}
	protocol.OutputFrom(r.reply, call.From)
	return nil
}

func (r *request) writeJob(ctx context.Context, call *tasks.JobWriteRequest) error {
	j, _, err := r.locateJob(ctx, call.Job)
	if err != nil {
		return err
	}
	if j == nil || j.ended() {
		return &tasks.Error{Code: tasks.CodeInputClosed, Message: "the job has ended, so nothing was written"}
	}
	if first, err := r.store.MarkStarted(ctx, r.task.CompanyID, r.task.ID); err != nil || !first {
		return cmp.Or[error](err, errWriteCutOff)
	}
	switch err := j.process.Load().Write([]byte(call.Stdin), call.EOF); {
	case errors.Is(err, executor.ErrInputClosed):
		return &tasks.Error{Code: tasks.CodeInputClosed, Message: "the job's input is not open, so nothing was written; " +
			"it stays open for a command that has tty, or yield_ms and no stdin"}
	case errors.Is(err, executor.ErrInputFull):
		return &tasks.Error{Code: tasks.CodeInputFull, Message: "the job has not read its earlier input, so nothing was written; send this again later, with a new id"}
	case err != nil:
		return err
	}
	r.reply.Job = call.Job
	return nil
}

var errWriteCutOff = &tasks.Error{Code: string(tasks.StatusInterrupted), Message: "the write was cut off, and is not made again; the job may have had it"}

func (r *request) killJob(ctx context.Context, call *tasks.JobKillRequest) error {
	j, _, err := r.locateJob(ctx, call.Job)
	if j != nil {
		j.terminate(endedByKill)
	}
	if err == nil {
		r.reply.Job = call.Job
	}
	return err
}

// callOnce answers a job call from its stored outcome, or makes the call and stores that. A client that asks again
// meanwhile gets the same answer.
func (r *request) callOnce(ctx context.Context) ([]byte, error) {
	r.outOfLine, r.record.Patience = true, storePatience
	stored, err, _ := r.calls.Do(r.task.CompanyID+":"+r.task.ID, func() (any, error) {
		if err := r.lookUp(ctx); err != nil || r.stored != nil {
			return r.stored, err
		}
		var err error = errWriteCutOff
		if !r.started {
			err = r.op.run(ctx, &attempt{request: r})
		}
		if refusal, ok := errors.AsType[*tasks.Error](err); ok {
			r.reply.Status, r.reply.Error = statusOf(refusal), refusal
		} else if err != nil {
			return nil, err
		}
		r.metrics.Ended(r.task.Type, r.reply.Status, r.reply.Timings)
		err = r.storeOutcome(ctx)
		return r.stored, err
	})
	if r.stored, _ = stored.([]byte); err == nil {
		err = r.explainForgotten()
	}
	return r.stored, err
}
