package console

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"

	"github.com/dashback/sandbox/internal/inspect"
	"github.com/dashback/sandbox/internal/worker/queue"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

type commandPage struct {
	frame
	inspect.Outcome
	Here    string
	Stages  []stage
	Changes changeList
	// Action is the console's action that it was, if any. Again repeats that, with the same arguments.
	Action, Again string
	Preview       bool
	// RunningJob is the job that it left, until that ends.
	RunningJob *vfs.Job
}

// stage is a part of the bar of timings. Start and Width are percentages.
type stage struct {
	Name             string
	MS, Start, Width float64
}

func (c *console) command(w http.ResponseWriter, r request) error {
	// Redis goes first, or a request that ends between the two reads would be in neither.
	waiting, errRedis := c.unfinished(r.Context(), r.company, r.name)
	outcome, err := c.outcome(r)
	switch {
	case outcome == nil && len(waiting.Rows) > 0:
		return c.renderUnfinished(w, r, waiting)
	case outcome == nil && statusOf(err) == http.StatusNotFound:
		return cmp.Or(errRedis, err)
	case err != nil:
		return err
	}
	entry, reply := outcome.Entry, outcome.Reply
	p := commandPage{frame: c.frame(r, r.name, "history"), Outcome: *outcome, Here: commandURL(r.company, r.name), Stages: stagesOf(reply.Timings)}
	p.Action, p.Again = repeat(r.company, entry)
	p.Preview = isPreview(entry)
	if reply.Job == r.name {
		if p.RunningJob, err = c.runningJob(r); err != nil {
			return err
		}
	}
	p.Changes = changeList{Company: r.company, Here: r.URL.RequestURI()}
	if reply.Committed && entry.Type != "" && changedFiles(reply.Changes).Total > 0 {
		req := tasks.DiffRequest{CompanyID: r.company, CommandID: r.name, Limit: filesOnPage, Cursor: r.FormValue("cursor")}
		if p.Changes.Path = r.FormValue("path"); p.Changes.Path != "" {
			req.Paths = []string{p.Changes.Path}
		}
		p.Changes.Command = r.name
		err = c.read(r.Context(), func(ctx context.Context, store *vfs.Store) (err error) {
			reply.Changes, reply.Diffs, p.Changes.Next, err = store.DiffPage(ctx, &req)
			return err
		})
		if err != nil {
			return err
		}
	}
	p.Changes.fill(reply)
	return render(w, http.StatusOK, "command", p)
}

func (c *console) outcome(r request) (outcome *inspect.Outcome, err error) {
	err = c.read(r.Context(), func(ctx context.Context, store *vfs.Store) (err error) {
		outcome, err = inspect.Of(store).Outcome(ctx, r.company, r.name)
		return err
	})
	if err == nil && outcome == nil {
		err = notFound("%s has no command %s. It was never sent, or is no longer kept.", r.company, r.name)
	}
	return outcome, err
}

// runningJob gives nil if the command's job has ended.
func (c *console) runningJob(r request) (job *vfs.Job, err error) {
	err = c.read(r.Context(), func(ctx context.Context, store *vfs.Store) error {
		jobs, err := store.Jobs(ctx, r.company, "")
		if i := slices.IndexFunc(jobs, func(j vfs.Job) bool { return j.ID == r.name }); i >= 0 {
			job = &jobs[i]
		}
		return err
	})
	return job, err
}

// renderUnfinished gives a page that loads itself again until the request has ended.
func (c *console) renderUnfinished(w http.ResponseWriter, r request, table requestTable) error {
	fleet, err := c.fleet(r.Context())
	if err != nil {
		return err
	}
	w.Header().Set("Refresh", liveSeconds)
	return render(w, http.StatusOK, "unfinished", struct {
		frame
		Request  queue.Unfinished
		Table    requestTable
		Obstacle string
	}{c.frame(r, r.name, "history"), table.Rows[0], table, obstacle(fleet)})
}

func stagesOf(t tasks.Timings) []stage {
	stages := []stage{{Name: "queue", MS: t.QueueMS}, {Name: "hydrate", MS: t.HydrateMS}, {Name: "run", MS: t.RunMS}, {Name: "commit", MS: t.CommitMS}}
	total, start := cmp.Or(t.QueueMS+t.HydrateMS+t.RunMS+t.CommitMS, 1), 0.0
	for i := range stages {
		stages[i].Start, stages[i].Width = start, 100*stages[i].MS/total
		start += stages[i].Width
	}
	return stages
}

func (c *console) downloadOutput(w http.ResponseWriter, r request) error {
	outcome, err := c.outcome(r)
	if err != nil {
		return err
	}
	stream := r.FormValue("stream")
	text, ok := map[string]string{"stdout": outcome.Reply.Stdout, "stderr": outcome.Reply.Stderr}[stream]
	if !ok {
		return notFound("The streams are stdout and stderr.")
	}
	attach(w, r.name+"."+stream+".txt", int64(len(text)))
	_, _ = io.WriteString(w, text)
	return nil
}
