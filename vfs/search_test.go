package vfs

import (
	"fmt"
	"testing"
	"time"

	"github.com/dashback/sandbox/internal/inspect"
	"github.com/dashback/sandbox/tasks"
)

func (w worker) end(t *testing.T, company, id string, status tasks.Status, record Record) {
	t.Helper()
	// What only looks like a status must not pass for one.
	record.Type, record.Reply = tasks.TypeExecute, &tasks.Reply{CompanyID: company, ID: id, Status: status, Stdout: `"status":"completed"`}
	_, err := w.store.Finish(t.Context(), record)
	check(t, err)
}

func idsOf(entries []tasks.HistoryEntry) (ids []string) {
	for _, entry := range entries {
		ids = append(ids, entry.ID)
	}
	return ids
}

func TestASearchOfALongHistoryStopsInTimeAndMissesNothing(t *testing.T) {
	d, w := setUp(t)
	w.end(t, "acme", "oldest", tasks.StatusFailed, Record{UserID: "rare"})
	w.end(t, "acme", "last-of-step", tasks.StatusCompleted, Record{UserID: "rare"})
	d.exec(t, `INSERT INTO sandbox_outcomes (kept_bytes, company, id, versions, labels, entry, reply, token)
		SELECT 0, 'acme', n, 'none', '{}', '{}', '{"status":"completed"}', 0 FROM generate_series(1, $1) n`, searchStep-3)
	w.end(t, "acme", "newest", tasks.StatusTimedOut, Record{UserID: "rare"})
	writer := w.run(t, "acme", "touch a").ID
	w.end(t, "globex", "other", tasks.StatusFailed, Record{UserID: "rare"})

	search := func(s inspect.Search) inspect.Found {
		s.CompanyID = "acme"
		found, err := inspect.Of(w.store).Search(t.Context(), s)
		check(t, err)
		return found
	}
	rare := inspect.Search{HistoryRequest: tasks.HistoryRequest{ByUser: "rare"}}
	first := search(rare)
	same(t, "without patience", idsOf(first.Entries), []string{"newest", "last-of-step"})
	same(t, "where it stopped", first.StoppedAt, first.Entries[1].FinishedAt)
	rare.Cursor = first.Next
	rest := search(rare)
	same(t, "the rest", fmt.Sprint(idsOf(rest.Entries), rest.Next, rest.StoppedAt.IsZero()), "[oldest]true")
	rare.Cursor, rare.Patience = "", time.Hour
	same(t, "with patience", idsOf(search(rare).Entries), []string{"newest", "last-of-step", "oldest"})

	for status, id := range map[tasks.Status]string{tasks.StatusFailed: "oldest", tasks.StatusTimedOut: "newest", tasks.StatusCompleted: "last-of-step"} {
		rare.Status = status
		same(t, string(status), idsOf(search(rare).Entries), []string{id})
	}
	same(t, "with changes", idsOf(search(inspect.Search{Changed: true, Patience: time.Hour}).Entries), []string{writer})

	d.exec(t, `UPDATE sandbox_outcomes SET finished_at = now() - CASE id WHEN 'oldest' THEN interval '4 hours' ELSE '2 hours' END
		WHERE id IN ('oldest', 'last-of-step')`)
	hoursAgo := func(n time.Duration) time.Time { return time.Now().Add(-n * time.Hour) }
	early := search(inspect.Search{HistoryRequest: tasks.HistoryRequest{Until: hoursAgo(3)}})
	same(t, "a step that is too new costs no patience", idsOf(early.Entries), []string{"oldest"})
	late := search(inspect.Search{HistoryRequest: tasks.HistoryRequest{ByUser: "rare", Since: hoursAgo(1)}})
	same(t, "it ends where the commands are too old", fmt.Sprint(idsOf(late.Entries), late.Next), "[newest]")
}

func TestFailuresAndIDsAreFoundAcrossCompanies(t *testing.T) {
	d, w := setUp(t)
	w.end(t, "acme", "stale", tasks.StatusFailed, Record{})
	d.exec(t, `UPDATE sandbox_outcomes SET finished_at = now() - interval '2 hours'`)
	w.end(t, "acme", "one", tasks.StatusExpired, Record{Command: "ls"})
	w.end(t, "acme-labs", "two", tasks.StatusTimedOut, Record{})
	w.end(t, "globex", "one", tasks.StatusFailed, Record{Session: "chat", Draft: true, Command: "a draft's"})

	failures, err := inspect.Of(w.store).Failures(t.Context(), time.Hour, 10)
	check(t, err)
	var got []string
	for _, f := range failures {
		got = append(got, fmt.Sprint(f.Reply.CompanyID, " ", f.Entry.ID, " ", f.Entry.Status, " ", f.Entry.Command))
	}
	same(t, "failures", got, []string{"globex one failed ", "acme one expired ls"})

	names := func(list []inspect.Activity, err error) (names []string) {
		check(t, err)
		for _, a := range list {
			names = append(names, a.CompanyID)
		}
		return names
	}
	same(t, "with the id", names(inspect.Of(w.store).CompaniesWithID(t.Context(), "one", 10)), []string{"acme", "globex"})
	same(t, "by prefix", names(inspect.Of(w.store).Companies(t.Context(), "acme", 10)), []string{"acme", "acme-labs"})
	same(t, "lately", names(inspect.Of(w.store).Companies(t.Context(), "", 2)), []string{"globex", "acme-labs"})
}
