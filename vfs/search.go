package vfs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dashback/sandbox/internal/inspect"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs/internal/postgres"
)

const (
	// searchStep is how many commands Search reads between two looks at the clock.
	searchStep = 50_000
	// disorder is far more than commands' times can stray from their order in the history.
	disorder = time.Minute
)

// inspector answers the console. It is an inspect.Store.
type inspector struct{ *Store }

func init() {
	inspect.Of = func(store any) inspect.Store { return inspector{store.(*Store)} }
}

func (s inspector) Search(ctx context.Context, search inspect.Search) (found inspect.Found, err error) {
	req, deadline := search.HistoryRequest, time.Now().Add(search.Patience)
	for req.Limit = cmp.Or(req.Limit, 50); ; req.Cursor = found.Next {
		before, err := strconv.ParseInt(req.Cursor, 10, 64)
		if err != nil {
			before = math.MaxInt64 // history refuses a cursor that isn't empty.
		}
		// The other statuses have an index, and need no steps.
		var mark postgres.Command
		if search.Status == "" || search.Status == tasks.StatusCompleted {
			if mark, err = s.db.HistoryMark(ctx, req.CompanyID, before, searchStep); err != nil {
				return found, err
			}
		}
		if !req.Until.IsZero() && mark.FinishedAt.After(req.Until.Add(disorder)) {
			found.Next = strconv.FormatInt(mark.Seq, 10) // The whole step is too new.
			continue
		}
		entries, next, err := s.history(ctx, &req, postgres.Narrowing{Oldest: mark.Seq, Status: search.Status, Changed: search.Changed})
		found.Entries, found.Next = append(found.Entries, entries...), next
		if err != nil || next != "" || mark.Seq == 0 || mark.FinishedAt.Before(req.Since.Add(-disorder)) {
			return found, err
		}
		found.Next = strconv.FormatInt(mark.Seq, 10)
		if req.Limit -= len(entries); req.Limit == 0 {
			return found, nil
		}
		if time.Now().After(deadline) {
			found.StoppedAt = mark.FinishedAt.UTC()
			return found, nil
		}
	}
}

func (s inspector) Outcome(ctx context.Context, company, id string) (*inspect.Outcome, error) {
	found, err := s.decodeOutcomes(s.db.Outcome(ctx, company, id))
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

func (s inspector) Failures(ctx context.Context, age time.Duration, most int) ([]inspect.Outcome, error) {
	statuses := []string{string(tasks.StatusFailed), string(tasks.StatusInterrupted), string(tasks.StatusExpired)}
	return s.decodeOutcomes(s.db.Failures(ctx, statuses, age, most))
}

func (s inspector) decodeOutcomes(rows []postgres.Outcome, err error) ([]inspect.Outcome, error) {
	outcomes := make([]inspect.Outcome, len(rows))
	for i, row := range rows {
		o := &outcomes[i]
		withoutFiles := struct {
			*tasks.Reply
			Files json.RawMessage `json:"files"`
		}{Reply: &o.Reply}
		if err := json.Unmarshal(row.Reply, &withoutFiles); err != nil {
			return nil, fmt.Errorf("read the reply to %q: %w", row.ID, err)
		}
		if len(row.Entry) > 0 && time.Since(row.FinishedAt) <= s.keep.HistoryAge {
			if err := json.Unmarshal(row.Entry, &o.Entry); err != nil {
				return nil, fmt.Errorf("read the history: %w", err)
			}
		}
		o.Entry.ID, o.Entry.Status, o.Entry.ExitCode = row.ID, o.Reply.Status, o.Reply.ExitCode
		o.Entry.FinishedAt, o.Entry.Undoable = row.FinishedAt.UTC(), row.Versions == postgres.VersionsKept
	}
	return outcomes, err
}

func (s inspector) Companies(ctx context.Context, prefix string, most int) ([]inspect.Activity, error) {
	return activities(s.db.Companies(ctx, prefix, most))
}

func (s inspector) CompaniesWithID(ctx context.Context, id string, most int) ([]inspect.Activity, error) {
	return activities(s.db.CompaniesWithID(ctx, id, most))
}

func activities(rows []postgres.Activity, err error) (list []inspect.Activity, _ error) {
	for _, row := range rows {
		list = append(list, inspect.Activity(row))
	}
	return list, err
}

func (s inspector) DailyUsage(ctx context.Context, company, from string) (totals tasks.UsageTotals, byDay []tasks.UsageGroup, err error) {
	err = s.db.Read(ctx, func(db *postgres.Tx) error {
		return db.SumUsage(ctx, company, from, "", 1, func(kind, name string, used tasks.UsageTotals) {
			switch kind {
			case "all":
				totals = used
			case "day":
				byDay = append(byDay, tasks.UsageGroup{Name: name, Totals: used})
			}
		})
	})
	return totals, byDay, err
}

func (s inspector) Files(company string, session tasks.SessionInfo, workspaceBytes, fileBytes int64) inspect.Files {
	limits := Limits{Bytes: workspaceBytes, FileBytes: fileBytes}
	return (&Cache{store: s.Store, config: CacheConfig{Limits: limits}}).Files(company).In(session.Name, session.Draft, session.Access)
}
