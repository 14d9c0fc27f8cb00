package console

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/dashback/sandbox/internal/inspect"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

const (
	// searchPatience is how long a page looks for matches before it shows what it has, and offers to go on.
	searchPatience = 1500 * time.Millisecond
	mostSessions   = 10
)

var statuses = []tasks.Status{
	tasks.StatusCompleted, tasks.StatusYielded, tasks.StatusTimedOut, tasks.StatusOutOfMemory, tasks.StatusCancelled,
	tasks.StatusQuotaExceeded, tasks.StatusRejected, tasks.StatusExpired, tasks.StatusInterrupted, tasks.StatusFailed,
}

type companyPage struct {
	frame
	history
	// Filter is the query, as it was typed.
	Filter   url.Values
	Filtered bool
	Statuses []tasks.Status
	Requests requestTable
	// Sessions are the last used, and MoreSessions counts the rest.
	Drafts, Sessions []tasks.SessionInfo
	MoreSessions     int
	Jobs             []vfs.Job
	Usage            usageChart

	FilterErr, RedisErr, SessionsErr, UsageErr error
}

// history is a page of commands, with the link that it is at.
type history struct {
	inspect.Found
	Here string
}

func (c *console) company(w http.ResponseWriter, r request) error {
	p := companyPage{frame: c.frame(r, r.company, "history"), Filter: r.URL.Query(), Statuses: statuses}
	search, err := searchOf(r)
	if err == nil {
		p.history, err = c.history(r, search)
	}
	status := http.StatusOK
	if err != nil {
		if status, p.FilterErr = statusOf(err), err; status != http.StatusBadRequest {
			return err
		}
	}
	for name := range p.Filter {
		p.Filtered = p.Filtered || name != "sessions" && p.Filter.Get(name) != ""
	}
	p.Requests, p.RedisErr = c.unfinished(r.Context(), r.company, "")
	p.SessionsErr = c.readAside(r.Context(), func(ctx context.Context, store *vfs.Store) error {
		sessions, err := store.Sessions(ctx, r.company)
		if err == nil {
			p.Jobs, err = store.Jobs(ctx, r.company, "")
		}
		p.arrange(sessions, r.FormValue("sessions") == "all")
		return err
	})
	p.UsageErr = c.readAside(r.Context(), func(ctx context.Context, store *vfs.Store) (err error) {
		p.Usage, err = readUsage(ctx, store, r.company)
		return err
	})
	return render(w, status, "company", p)
}

// arrange puts first the drafts that wait for someone's decision, and shows all of those.
func (p *companyPage) arrange(sessions []tasks.SessionInfo, all bool) {
	slices.SortFunc(sessions, func(a, b tasks.SessionInfo) int { return b.UsedAt.Compare(a.UsedAt) })
	for _, s := range sessions {
		switch {
		case s.ChangedFiles > 0:
			p.Drafts = append(p.Drafts, s)
		case all || len(p.Sessions) < mostSessions:
			p.Sessions = append(p.Sessions, s)
		default:
			p.MoreSessions++
		}
	}
}

func (c *console) history(r request, search inspect.Search) (h history, err error) {
	search.CompanyID, search.Cursor, search.Patience = r.company, r.FormValue("cursor"), searchPatience
	h.Here = r.URL.RequestURI()
	err = c.read(r.Context(), func(ctx context.Context, store *vfs.Store) (err error) {
		h.Found, err = inspect.Of(store).Search(ctx, search)
		return err
	})
	return h, err
}

func searchOf(r request) (search inspect.Search, err error) {
	search.ByUser, search.BySession, search.Path = r.FormValue("user"), r.FormValue("session"), r.FormValue("path")
	search.Status, search.Changed = tasks.Status(r.FormValue("status")), r.FormValue("changed") != ""
	if search.Status != "" && !slices.Contains(statuses, search.Status) {
		return search, problem{http.StatusBadRequest, fmt.Sprintf("%.50q is not a status.", search.Status)}
	}
	var errSince, errUntil error
	search.Since, errSince = timeOf(r.FormValue("since"))
	search.Until, errUntil = timeOf(r.FormValue("until"))
	return search, cmp.Or(errSince, errUntil)
}

// timeOf reads what a browser's field gives, as UTC, and what a person would put in a link.
func timeOf(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05", time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, problem{http.StatusBadRequest, fmt.Sprintf("%.50q is not a time such as 2030-01-31T09:30.", text)}
}
