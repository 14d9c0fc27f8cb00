package console

import (
	"context"
	"net/http"
	"slices"

	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

func (c *console) draft(w http.ResponseWriter, r request) error {
	session, reply, err := c.review(r.Context(), r.company, r.name, r.FormValue("cursor"))
	if err != nil {
		return err
	}
	changes := changeList{Company: r.company, Here: r.URL.RequestURI(), Draft: r.name, Next: reply.NextCursor}
	changes.fill(reply)
	return render(w, http.StatusOK, "draft", struct {
		frame
		Session tasks.SessionInfo
		Reply   tasks.Reply
		Changes changeList
	}{c.frame(r, "Draft "+r.name, ""), session, reply, changes})
}

// review gives a page of what a merge would do now.
func (c *console) review(ctx context.Context, company, name, cursor string) (session tasks.SessionInfo, reply tasks.Reply, err error) {
	err = c.read(ctx, func(ctx context.Context, store *vfs.Store) (err error) {
		if session, err = findDraft(ctx, store, company, name); err != nil {
			return err
		}
		return c.filesOf(store, company, session).Changes(ctx, &tasks.DraftChangesRequest{Cursor: cursor, Limit: filesOnPage}, &reply)
	})
	return session, reply, err
}

// findDraft gives the terms that a draft's calls must repeat.
func findDraft(ctx context.Context, store *vfs.Store, company, name string) (tasks.SessionInfo, error) {
	sessions, err := store.Sessions(ctx, company)
	if i := slices.IndexFunc(sessions, func(s tasks.SessionInfo) bool { return s.Name == name && s.Draft }); i >= 0 {
		return sessions[i], nil
	} else if err == nil {
		err = notFound("%s has no draft %.140s. It may have been closed, or have expired.", company, name)
	}
	return tasks.SessionInfo{}, err
}
