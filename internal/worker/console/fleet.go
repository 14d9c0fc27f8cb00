package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dashback/sandbox/internal/inspect"
	"github.com/dashback/sandbox/internal/worker/queue"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

const (
	failureAge   = 24 * time.Hour
	mostFailures = 20
	mostFound    = 100
	// liveSeconds is how often a page that follows events loads again.
	liveSeconds = "2"
)

type fleetPage struct {
	frame
	queue.Fleet
	Stats                 queue.Stats
	Ready, Running, Slots int
	Requests              requestTable
	Failures              []inspect.Outcome
	Companies             []inspect.Activity
	RedisErr, PostgresErr error
	Obstacle              string
	Live, MoreFailures    bool
}

// requestTable lists unfinished requests: one company's, or if that is empty the fleet's.
type requestTable struct {
	Company  string
	Writable bool
	Rows     []queue.Unfinished
}

func (c *console) home(w http.ResponseWriter, r request) error {
	if text := strings.TrimSpace(r.FormValue("q")); text != "" {
		return c.search(w, r, text)
	}
	p := fleetPage{frame: c.frame(r, "Fleet", ""), Live: r.FormValue("live") != ""}
	if p.Fleet, p.RedisErr = c.fleet(r.Context()); p.RedisErr == nil {
		p.Requests, p.RedisErr = c.unfinished(r.Context(), "", "")
	}
	if p.RedisErr == nil {
		p.Stats, p.RedisErr = c.Queue.Stats(r.Context())
	}
	p.Obstacle = obstacle(p.Fleet)
	for _, worker := range p.Workers {
		if p.Running += worker.Running; worker.Fault == "" {
			p.Ready, p.Slots = p.Ready+1, p.Slots+worker.Slots
		}
	}
	p.PostgresErr = c.readAside(r.Context(), func(ctx context.Context, store *vfs.Store) (err error) {
		if p.Failures, err = inspect.Of(store).Failures(ctx, failureAge, mostFailures+1); err == nil {
			p.Companies, err = inspect.Of(store).Companies(ctx, "", 15)
		}
		return err
	})
	if p.MoreFailures = len(p.Failures) > mostFailures; p.MoreFailures {
		p.Failures = p.Failures[:mostFailures]
	}
	if p.Live {
		w.Header().Set("Refresh", liveSeconds)
	}
	return render(w, http.StatusOK, "fleet", p)
}

func (c *console) fleet(ctx context.Context) (queue.Fleet, error) {
	ctx, cancel := context.WithTimeout(ctx, asideTimeout)
	defer cancel()
	fleet, err := c.Queue.Fleet(ctx)
	if err != nil {
		return fleet, down("Redis", err)
	}
	return fleet, nil
}

func (c *console) unfinished(ctx context.Context, company, id string) (requestTable, error) {
	ctx, cancel := context.WithTimeout(ctx, asideTimeout)
	defer cancel()
	rows, err := c.Queue.Unfinished(ctx, company, id)
	if err != nil {
		err = down("Redis", err)
	}
	return requestTable{company, c.Writable, rows}, err
}

// obstacle says why no request can start, or is empty.
func obstacle(fleet queue.Fleet) string {
	switch {
	case len(fleet.Workers) == 0:
		return "No worker is running, so nothing can start."
	case !slices.ContainsFunc(fleet.Workers, func(w queue.Worker) bool { return w.Fault == "" }):
		return "No worker is ready, so nothing can start: " + fleet.Workers[0].Fault
	case fleet.Paused:
		return "The queue is paused, so nothing can start until it is resumed."
	}
	return ""
}

func titleOf(u queue.Unfinished) string {
	if command, ok := u.Task.Body.(*tasks.Request); ok {
		return command.Command
	}
	return u.Type
}

type searchPage struct {
	frame
	// Companies begin with the text, and Commands are those that have a command with it as its id.
	Companies, Commands   []inspect.Activity
	Requests              requestTable
	RedisErr, PostgresErr error
	// CouldBeCompany offers its page all the same, since one may have files and no history.
	CouldBeCompany bool
}

// search goes straight to the only match.
func (c *console) search(w http.ResponseWriter, r request, text string) error {
	// This is how asynqmon names a task.
	if parts := strings.Split(text, ":"); len(parts) > 1 && tasks.ValidCompanyID(parts[0]) && tasks.ValidID(parts[1]) {
		return redirect(w, r, commandURL(parts[0], parts[1]))
	}
	p := searchPage{frame: c.frame(r, "Search", ""), CouldBeCompany: tasks.ValidCompanyID(text)}
	if p.Search = text; !tasks.ValidID(text) {
		return render(w, http.StatusOK, "search", p)
	}
	p.Requests, p.RedisErr = c.unfinished(r.Context(), "", text)
	p.PostgresErr = c.read(r.Context(), func(ctx context.Context, store *vfs.Store) (err error) {
		if p.Companies, err = inspect.Of(store).Companies(ctx, text, mostFound); err == nil {
			p.Commands, err = inspect.Of(store).CompaniesWithID(ctx, text, mostFound)
		}
		return err
	})
	var links []string
	for _, found := range p.Companies {
		links = append(links, companyURL(found.CompanyID))
	}
	for _, found := range p.Commands {
		links = append(links, commandURL(found.CompanyID, text))
	}
	for _, found := range p.Requests.Rows {
		links = append(links, commandURL(found.Company, text))
	}
	// A longer name is another company's, and is only offered.
	exact := len(p.Companies) == 0 || p.Companies[0].CompanyID == text
	if len(links) == 1 && exact && cmp.Or(p.RedisErr, p.PostgresErr) == nil {
		return redirect(w, r, links[0])
	}
	return render(w, http.StatusOK, "search", p)
}

func redirect(w http.ResponseWriter, r request, link string) error {
	http.Redirect(w, r.Request, link, http.StatusSeeOther)
	return nil
}
