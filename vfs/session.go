package vfs

import (
	"cmp"
	"context"
	"errors"

	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs/internal/postgres"
)

// Format is 1 while release 1's workers may share the database, and 2 from Finalize on. Sessions need 2. It is
// what Migrate or the last successful Check found.
func (s *Store) Format() int { return s.db.Format() }

// Finalize moves the database to format 2, for good. Release 1's workers can then neither start nor commit.
func (s *Store) Finalize(ctx context.Context) error { return s.db.Finalize(ctx) }

// Sessions lists a company's sessions by name.
func (s *Store) Sessions(ctx context.Context, company string) ([]tasks.SessionInfo, error) {
	return s.db.Sessions(ctx, company, "")
}

// CheckClose refuses to close a draft that has changes.
func (s *Store) CheckClose(ctx context.Context, company, name string) error {
	found, err := s.db.Sessions(ctx, company, name)
	if len(found) > 0 && found[0].ChangedFiles > 0 {
		return refuse(tasks.CodeHasChanges, "draft %q has changes that would be lost; merge or discard them first", name)
	}
	return err
}

// OpenSession is Open for the folder of one of a company's sessions. Hydrate fails with ErrConflict unless this
// cache is the last to have called TakeOver, and has made every commit since.
func (c *Cache) OpenSession(ctx context.Context, company, name string) (*Workspace, error) {
	if !tasks.ValidID(name) {
		return nil, refuse(tasks.CodeInvalidRequest, "session %q is not valid", name)
	}
	return c.open(ctx, line{company, name})
}

// Terms are what a session's first request sets, and the others repeat.
type Terms struct {
	Network tasks.Network
	Profile string
	Draft   bool
	Access  tasks.Access
}

// Mismatch refuses a request whose terms are not the session's own, or gives nil.
func (t Terms) Mismatch(session string, own Terms) error {
	return postgres.Terms(t).Mismatch(session, postgres.Terms(own))
}

// CheckSessionAccess refuses an access that isn't the session's, if that is there.
func (s *Store) CheckSessionAccess(ctx context.Context, company, name string, access tasks.Access) error {
	found, err := s.db.Sessions(ctx, company, name)
	if len(found) == 0 {
		return err
	}
	return Terms{Access: access}.Mismatch(name, Terms{Access: found[0].Access})
}

// TakeOver makes the session, or moves its fence so that no earlier holder can commit. Its folder is then kept
// for it until LeaveSession. TakeOver returns the shell's last snapshot, and whether the session has had a holder.
// purges is from the request's Prior.
func (w *Workspace) TakeOver(ctx context.Context, terms Terms, purges int64) (snapshot []byte, existed bool, err error) {
	b, err := w.store.db.Binding()
	if err == nil {
		err = b.CheckCompany(w.company)
	}
	if err == nil && w.session == "" {
		err = errors.New("only a session can be taken over")
	}
	rights, errAccess := rightsOf(terms.Access)
	if err = cmp.Or(err, errAccess); err != nil {
		return nil, false, err
	}
	session, err := w.store.db.TakeSession(ctx, w.company, w.session, postgres.Terms(terms), purges, w.store.maxSessions)
	if err != nil {
		return nil, false, err
	}
	w.counter, w.packages, w.rights = session.Counter, w.packages.close(), rights
	w.purges.Store(purges)
	w.live.Store(true)
	return session.Snapshot, session.Existed, nil
}

// LeaveSession lets another of the company's lines have a session's folder. Its container must have been released.
func (c *Cache) LeaveSession(company, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.lines[line{company, name}]; e != nil {
		e.live.Store(false)
		if e.busy == nil && e.packages != nil { // Otherwise its holder does this.
			e.packages = e.packages.close()
			c.account(e, e.usage())
		}
	}
}

// sessionEndings says what an outcome that completes does to its session, in the same transaction.
var sessionEndings = map[string]string{tasks.TypeSessionRestart: "restart", tasks.TypeSessionClose: "close"}

func (r Record) fillSession(c *postgres.Commit) {
	c.Session, c.Snapshot = r.Session, r.Snapshot
	if r.Reply.Status == tasks.StatusCompleted {
		c.Ending = sessionEndings[r.Type]
	}
}
