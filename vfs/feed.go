package vfs

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs/internal/postgres"
)

// Changes gives a page of a company's change feed, oldest first.
func (s *Store) Changes(ctx context.Context, req *tasks.ChangesRequest) (page tasks.ChangesPage, err error) {
	const maxPage = 1000
	company, limit := req.CompanyID, int64(req.Limit)
	if limit <= 0 || limit > maxPage {
		limit = maxPage
	}
	if req.After == tasks.AfterNow {
		return s.endOfFeed(ctx, company)
	}
	var at feedCursor
	if req.After != "" {
		if at, err = parseFeedCursor(req.After, company); err != nil {
			return page, err
		}
	}
	unfilled, err := s.db.FillFeed(ctx, company)
	if err != nil {
		return page, err
	}
	err = s.db.ReadFeed(ctx, company, func(db *postgres.Tx, feed postgres.Feed) error {
		oldest := newFeedCursor(company, feed.Epoch, feed.Oldest)
		if req.After == "" {
			at = oldest
		}
		if at.Epoch != oldest.Epoch {
			return cursorExpired("is from before a break in the feed, such as a purge, a TRUNCATE or a restored backup")
		}
		if at.Number < oldest.Number {
			return cursorExpired("is older than the history, which goes back " + days(s.keep.HistoryAge))
		}
		// The event that the cursor is after comes too, as proof.
		events, err := db.Events(ctx, company, max(at.Number, oldest.Number+1), min(at.Number, feed.Newest.Number)+limit)
		if err != nil {
			return err
		}
		if len(events) > 0 && events[0].FeedPosition == at.FeedPosition {
			events = events[1:]
		} else if at != oldest {
			return cursorExpired("is after changes that the database has lost, as in a failover")
		}
		page.Events = make([]tasks.ChangeEvent, 0, len(events))
		for _, e := range events {
			at.FeedPosition = e.FeedPosition
			// A bad row is no file.
			if path, ok := db.FilePath(e.RowPath); ok {
				user, session := userAndSession(e.Labels)
				page.Events = append(page.Events, tasks.ChangeEvent{
					Path: tasks.EscapePath(path), Change: e.Change, At: e.At.UTC(), Cursor: at.String(),
					CommandID: e.CommandID, UserID: user, Session: session,
				})
			}
		}
		page.Cursor, page.More = at.String(), unfilled || at.Number < feed.Newest.Number
		return nil
	})
	return page, err
}

// endOfFeed gives a cursor that is after every change that had been committed when it was called.
func (s *Store) endOfFeed(ctx context.Context, company string) (tasks.ChangesPage, error) {
	var before, after postgres.Feed
	// The epoch is read first. After a TRUNCATE from here on, events may still come for rows that it removed.
	err := s.db.ReadFeed(ctx, company, func(_ *postgres.Tx, feed postgres.Feed) error { before = feed; return nil })
	for more := true; more && err == nil; {
		more, err = s.db.FillFeed(ctx, company)
	}
	if err == nil {
		err = s.db.ReadFeed(ctx, company, func(_ *postgres.Tx, feed postgres.Feed) error { after = feed; return nil })
	}
	if err != nil {
		return tasks.ChangesPage{}, err
	}
	return tasks.ChangesPage{Events: []tasks.ChangeEvent{}, Cursor: newFeedCursor(company, before.Epoch, after.Newest).String()}, nil
}

// AnnounceChanges gives announce the companies whose feeds have grown since any worker last did so, and an epoch that
// moves when every company's cursors may have expired.
func (s *Store) AnnounceChanges(ctx context.Context, announce func(epoch string, companies []string) error) error {
	if _, err := s.db.FillFeeds(ctx, false); err != nil {
		return err
	}
	return s.db.AnnounceFeeds(ctx, func(epoch string, companies []string) error { return announce(s.Epoch()+" "+epoch, companies) })
}

// feedCursor is a position in a feed, with digests of its company and its epoch.
type feedCursor struct {
	Company, Epoch [8]byte
	postgres.FeedPosition
}

func newFeedCursor(company, epoch string, at postgres.FeedPosition) feedCursor {
	return feedCursor{shortDigest(company), shortDigest(epoch), at}
}

func shortDigest(text string) [8]byte {
	sum := sha256.Sum256([]byte(text))
	return [8]byte(sum[:])
}

// feedCursorPrefix names the layout. It also keeps a cursor from starting with a hyphen, like a flag.
const feedCursorPrefix = "f1"

func (c feedCursor) String() string {
	data, _ := binary.Append(nil, binary.BigEndian, c)
	return feedCursorPrefix + base64.RawURLEncoding.EncodeToString(data)
}

func parseFeedCursor(text, company string) (c feedCursor, err error) {
	data, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(text, feedCursorPrefix))
	if _, err := binary.Decode(data, binary.BigEndian, &c); err != nil || c.String() != text {
		return c, refuse(tasks.CodeInvalidRequest, "after is neither %q nor a cursor that the feed gave", tasks.AfterNow)
	}
	if c.Company != shortDigest(company) {
		return c, refuse(tasks.CodeInvalidRequest, "after is a cursor of another company")
	}
	return c, nil
}

func cursorExpired(why string) error {
	return refuse(tasks.CodeCursorExpired, "the cursor %s; get a new one with after %q, and then list the files again", why, tasks.AfterNow)
}

// userAndSession picks them out of what labelsOf gave.
func userAndSession(labels []string) (user, session string) {
	for _, label := range labels {
		quoted, isSession := strings.CutPrefix(label, "session ")
		if name, err := strconv.Unquote(quoted); err == nil && isSession {
			session = name
		} else if err == nil {
			user = name
		}
	}
	return user, session
}
