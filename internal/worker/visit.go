package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dashback/sandbox/executor"
	"github.com/dashback/sandbox/internal/platform/pathlist"
	"github.com/dashback/sandbox/internal/protocol"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

// errSessionLost is no fault of the request that finds it out, which can run once the session has started again.
var errSessionLost = fmt.Errorf("the session has lost its jobs: %w", vfs.ErrConflict)

// visit is a hold on a live session and its folder, for a command or for a job's end. With jobs it goes: freeze,
// commit, hydrate, thaw.
type visit struct {
	*worker
	session   *session
	workspace *vfs.Workspace
}

// visitSession waits for no longer than patience. The caller must leave, and then close the workspace.
func (w *worker) visitSession(ctx context.Context, s *session, patience time.Duration) (visit, error) {
	if w.sessions.lines(func(other *session) bool { return other == s }) == nil {
		return visit{}, errSessionLost
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ws, err := w.cache.OpenSession(ctx, s.line.Company, s.line.Session)
	if err == nil && !w.sessions.borrowAgain(s) {
		ws.Close()
		err = errSessionLost
	}
	return visit{w, s, ws}, err
}

func (v visit) jobs() []*job {
	return v.sessions.jobs(func(s *session) bool { return s == v.session })
}

// mayHaveWritten says whether jobs may have changed the folder since its last commit.
func (v visit) mayHaveWritten() bool { return v.session.hasProcesses || len(v.jobs()) > 0 }

// freeze holds the jobs still, so that the folder can be committed.
func (v visit) freeze() error {
	if !v.mayHaveWritten() {
		return nil
	}
	open, err := v.session.sandbox.Freeze()
	if err == nil && slices.ContainsFunc(v.jobs(), endedAs(executor.Lost)) {
		err = errors.New("the session's container was lost")
	}
	if err == nil {
		v.session.hasProcesses = open != nil
		v.workspace.Resume((*vfs.OpenFiles)(open))
	}
	return err
}

func endedAs(end executor.End) func(*job) bool {
	return func(j *job) bool { return j.ended() && j.process.Load().Result().End == end }
}

// checkpoint freezes the jobs, commits what they have written, and stores the ends of those that are over.
func (v visit) checkpoint(ctx context.Context) error {
	if !v.mayHaveWritten() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, longestSync)
	defer cancel()
	err := v.freeze()
	if err == nil {
		err = v.commitJobs(ctx)
	}
	if refusal, ok := errors.AsType[*tasks.Error](err); ok {
		v.killJobs(refusal)
		err = nil
	}
	if err != nil {
		v.log.Warn("a session has lost its jobs", "company_id", v.session.line.Company, "session", v.session.line.Session, "error", err)
		v.abandon()
		err = errSessionLost
	}
	for _, j := range v.jobs() {
		if j.ended() || err != nil {
			v.storeEnd(ctx, j, true)
		}
	}
	return err
}

// commitJobs puts the changes in the history: with the end of a job if there is one, or else by themselves.
func (v visit) commitJobs(ctx context.Context) (err error) {
	ws, jobs := v.workspace, v.jobs()
	if slices.ContainsFunc(jobs, endedAs(executor.DiskLimit)) {
		return v.overQuota(ctx, ws, "the session's processes were")
	}
	changes, err := ws.Scan(ctx)
	if err != nil {
		return err
	}
	first := slices.IndexFunc(jobs, func(j *job) bool {
		return j.ended() && j.announced && j.failure.Load() == nil && j.claimed.CompareAndSwap(false, true)
	})
	v.session.refused = pathlist.Join(v.session.refused, ws.Refused())
	var outcome *request
	switch {
	case first >= 0:
		outcome = v.endOf(jobs[first])
		outcome.reply.Warnings = append(outcome.reply.Warnings, v.session.untold(ws.Warnings())...)
	case ws.Changed():
		outcome = v.newJobChanges(jobs, changes)
	default:
		return nil
	}
	if outcome.stored, err = ws.Commit(ctx, outcome.record); err == nil && !ws.Committed() {
		err = errors.New("the job was ended elsewhere")
	}
	switch {
	case first >= 0 && err == nil:
		v.finishJob(ctx, jobs[first], outcome)
	case first >= 0:
		jobs[first].claimed.Store(false)
	case err == nil:
		v.passOnWarnings(outcome.stored)
	}
	return err
}

// passOnWarnings keeps those of a reply that nobody waits for, for the session's next.
func (v visit) passOnWarnings(stored []byte) {
	const most = 10
	var reply tasks.Reply
	_ = json.Unmarshal(stored, &reply) // We have just written it.
	for _, warning := range reply.Warnings[:min(len(reply.Warnings), most-len(v.session.warnings))] {
		v.session.warnings = append(v.session.warnings, fmt.Sprintf("of what the jobs wrote before this command (%s): %s", reply.ID, warning))
	}
}

// newJobChanges starts the outcome for what jobs wrote between commands. A change to folders alone isn't listed.
func (v visit) newJobChanges(jobs []*job, changes tasks.Changes) *request {
	task := tasks.Task{CompanyID: v.session.line.Company, Session: v.session.line.Session, Draft: v.session.terms.Draft, ID: "jobs-" + protocol.NewID()}
	if len(changes.Created)+len(changes.Modified)+len(changes.Deleted) > 0 {
		task.Type = tasks.TypeJobChanges
	}
	var ids []string
	for i, j := range jobs {
		if ids = append(ids, j.task.ID); i == 0 {
			task.UserID, task.Meta = j.task.UserID, j.task.Meta
		} else if task.Meta = nil; j.task.UserID != task.UserID {
			task.UserID = ""
		}
	}
	r := v.newRequest(task, 1, 0)
	r.record.Command, r.record.Image, r.record.Patience = "written by "+strings.Join(ids, ", "), v.session.sandbox.Image(), longStorePatience
	if len(ids) == 1 {
		r.reply.Job = ids[0]
	}
	return r
}

// killJobs ends them all, because the folder must go back to its last commit.
func (v visit) killJobs(cause *tasks.Error) {
	if !v.mayHaveWritten() {
		return
	}
	failure := errJobLost
	if cause != nil {
		failure = &tasks.Error{Code: errJobLost.Code, Message: "the session's jobs were ended, and its files are as at its last commit: " + cause.Message}
		if statusOf(cause) == tasks.StatusQuotaExceeded {
			failure.Code = cause.Code
		}
	}
	jobs := v.jobs()
	for _, j := range jobs {
		j.failure.CompareAndSwap(nil, failure)
		j.process.Load().Kill()
	}
	for _, j := range jobs {
		j.process.Load().Wait()
	}
	if v.freeze() != nil || v.session.hasProcesses {
		v.abandon()
	}
}

// abandon gives up the session's container, its jobs and its folder.
func (v visit) abandon() {
	for _, j := range v.jobs() {
		j.failure.CompareAndSwap(nil, errJobLost)
	}
	v.session.hasProcesses = false
	v.workspace.Discard()
	v.sessions.drop(func(s *session) bool { return s == v.session })
}

// leave brings the folder up to date for the jobs, and lets them go on.
func (v visit) leave() {
	defer v.sessions.giveBack(v.session)
	if !v.session.hasProcesses {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestSync)
	defer cancel()
	if errors.Is(v.workspace.Refresh(ctx), vfs.ErrConflict) {
		v.abandon()
		return
	}
	v.session.sandbox.Thaw(v.disk(v.workspace))
}
