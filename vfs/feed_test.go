package vfs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dashback/sandbox/internal/testkit/testenv"
	"github.com/dashback/sandbox/tasks"
)

// follower keeps a cursor in a company's feed.
type follower struct {
	t     tester
	store *Store
	tasks.ChangesRequest
}

func follow(t tester, store *Store, company string) *follower {
	t.Helper()
	f := &follower{t, store, tasks.ChangesRequest{CompanyID: company, After: tasks.AfterNow}}
	f.sees("")
	return f
}

func (f *follower) events() (events []tasks.ChangeEvent) {
	f.t.Helper()
	for more := true; more; {
		page, err := f.store.Changes(f.t.Context(), &f.ChangesRequest)
		check(f.t, err)
		events, f.After, more = append(events, page.Events...), page.Cursor, page.More
	}
	return events
}

// sees takes the next events, written like "+new ~changed -gone".
func (f *follower) sees(want string) []tasks.ChangeEvent {
	f.t.Helper()
	events := f.events()
	var got []string
	for _, e := range events {
		got = append(got, map[string]string{created: "+", modified: "~", deleted: "-"}[e.Change]+e.Path)
	}
	same(f.t, "events", strings.Join(got, " "), want)
	return events
}

// hasExpired also starts again.
func (f *follower) hasExpired(why string) {
	f.t.Helper()
	_, err := f.store.Changes(f.t.Context(), &f.ChangesRequest)
	refused(f.t, err, tasks.CodeCursorExpired, why)
	f.After = tasks.AfterNow
	f.sees("")
}

func TestTheFeedHasEveryKindOfHostWrite(t *testing.T) {
	d, w := setUp(t)
	d.put(t, "acme", "earlier", "1")
	acme, other := follow(t, w.store, "acme"), follow(t, w.store, "other")
	for _, step := range [][3]string{
		{"INSERT INTO modelvfs VALUES ('acme', 'a', '1'), ('acme', '../bad', '1'), ('acme', repeat('x', 3000), '1')", "+a"},
		{"UPDATE modelvfs SET content = '2' WHERE path = 'a'", "~a"},
		{"UPDATE modelvfs SET content = content", ""},
		{"UPDATE modelvfs SET path = 'b' WHERE path = 'a'", "-a +b"},
		{"UPDATE modelvfs SET company_id = 'other' WHERE path = 'b'", "-b", "+b"},
		{"SAVEPOINT s; DELETE FROM modelvfs; ROLLBACK TO s; DELETE FROM modelvfs WHERE path = 'b'", "", "-b"},
		{"INSERT INTO modelvfs VALUES ('acme', 'c', '1'); DELETE FROM modelvfs WHERE path = 'c'", "+c -c"},
		{deferKey, ""},
		{"INSERT INTO modelvfs VALUES ('other', 'x', '1'), ('other', 'y', '2')", "", "+x +y"},
		{"UPDATE modelvfs SET path = translate(path, 'xy', 'yx') WHERE company_id = 'other'", "", "-x +y ~y +x"},
	} {
		d.exec(t, "BEGIN;"+step[0]+"; COMMIT")
		for _, e := range acme.sees(step[1]) {
			same(t, "author", e.CommandID+e.UserID+e.Session, "")
			same(t, "is recent", time.Since(e.At).Abs() < time.Hour, true)
		}
		other.sees(step[2])
	}
	acme.After = ""
	acme.sees("+earlier +a ~a -a +b -b +c -c")
}

func TestTheFeedHasWhatCommitsDidAndNothingOfADraft(t *testing.T) {
	d, w := setUpUnlisted(t, "*.db")
	f := follow(t, w.store, "acme")
	const user = "a \"b\"=\"c\x00"
	j := w.beginIn(t, "chat")
	j.sh(t, "mkdir dir empty; echo 1 | tee a dir/b x.db $'\\xff'; ln -s a link")
	record := j.record()
	record.UserID, record.Meta = user, map[string]string{"key": "value"}
	_, err := j.Commit(t.Context(), record)
	check(t, err)
	j.Close()
	e := f.sees("+a +dir/b +link +x.db +\ufffdFF")[1]
	same(t, "author", []string{e.CommandID, e.UserID, e.Session}, []string{j.id, user, "chat"})
	same(t, "labels kept", scalar[int](t, d, "SELECT cardinality(labels) FROM sandbox_events"), 2)

	edit := w.run(t, "acme", "chmod 600 a; echo 2 > x.db; mv dir/b c; rmdir dir; touch dir")
	f.sees("-dir/b ~a +c +dir ~x.db")
	undo := w.undo(t, "acme", edit.ID)
	same(t, "an undo's id", f.sees("-c -dir ~a +dir/b ~x.db")[0].CommandID, undo.ID)
	write := w.files(t, "acme").must(writing("upload", "1"))
	same(t, "a write's id", f.sees("+upload")[0].CommandID, write)
	w.run(t, "acme", "true")
	draft := w.drafter(t, "acme", "draft")
	draft.run("rm a; touch merged dropped")
	draft.discard("dropped")
	f.sees("")
	merge := draft.merge()
	same(t, "a merge's id", f.sees("-a +merged")[0].CommandID, merge.ID)
}

func TestTheFeedSaysWhatACommitReallyReplaced(t *testing.T) {
	d, w := setUp(t)
	w.run(t, "acme", "touch again deleted touched")
	f := follow(t, w.store, "acme")
	j := w.begin(t, "acme")
	j.sh(t, "echo 1 | tee deleted created; chmod 600 touched; mkdir folder")
	for _, path := range []string{"again", "deleted", "touched"} {
		d.exec(t, "DELETE FROM modelvfs WHERE path = $1", path)
	}
	d.put(t, "acme", "created", "host")
	d.put(t, "acme", "folder", "host")
	j.commit(t)
	w.run(t, "acme", "touch again")
	w.run(t, "acme", "chmod 600 again")
	f.sees("-again -deleted -touched +created +folder -folder ~created +deleted +again ~again")
	same(t, "rows", d.paths(t, "acme"), "again created deleted")
}

const deferKey = "ALTER TABLE modelvfs DROP CONSTRAINT modelvfs_pkey, ADD PRIMARY KEY (company_id, path) DEFERRABLE"

func TestASwappedFileStaysInTheFeedWhenItIsTouched(t *testing.T) {
	d, w := setUp(t)
	d.exec(t, deferKey)
	d.exec(t, "INSERT INTO modelvfs VALUES ('acme', 'x', '1'), ('acme', 'y', '2')")
	f := follow(t, w.store, "acme")
	d.exec(t, "UPDATE modelvfs SET path = translate(path, 'xy', 'yx')")
	w.run(t, "acme", "chmod 600 y")
	f.sees("-x +y ~y +x ~y")
	w.run(t, "acme", "chmod 700 y")
	f.sees("~y")

	d.exec(t, "INSERT INTO modelvfs VALUES ('acme', 'z', '3'); DELETE FROM modelvfs WHERE path = 'z'")
	w.run(t, "acme", "touch z")
	f.sees("+z -z +z")

	d.exec(t, "ALTER TABLE modelvfs DROP CONSTRAINT modelvfs_pkey; DELETE FROM modelvfs")
	d.exec(t, "INSERT INTO modelvfs VALUES ('acme', 'x', '1'), ('acme', 'y', '2')")
	f.events()
	d.exec(t, "UPDATE modelvfs SET path = translate(path, 'xy', 'yx')")
	f.sees("-x +y ~y +x")
}

func TestAnOpenTransactionIsNeitherMissedNorWaitedFor(t *testing.T) {
	d, w := setUp(t)
	early := d.begin(t)
	_, err := early.Exec(t.Context(), upsert, "acme", "early", "1")
	check(t, err)
	f := follow(t, w.store, "acme")
	d.put(t, "acme", "late", "2")
	w.run(t, "acme", "touch own")
	f.sees("+late +own")
	d.put(t, "acme", "both", "1")
	_, err = early.Exec(t.Context(), "DELETE FROM modelvfs WHERE path = 'both'")
	check(t, err)
	check(t, early.Commit(t.Context()))
	w.store.keep.LogAge = 0
	check(t, w.store.Prune(t.Context()))
	f.sees("+early +both -both")
	f.sees("")
}

func TestFollowersOfRacingWritersGetEveryChangeOnceAndInOrder(t *testing.T) {
	d, w := setUp(t)
	const writers, rounds = 3, 60
	followers := []*follower{follow(t, w.store, "acme"), follow(t, w.store, "acme")}
	followers[1].Limit = 7
	var group errgroup.Group
	done := make(chan error, 1)
	for writer := range writers {
		group.Go(func() (err error) {
			for i := 0; i < rounds && err == nil; i++ {
				// Each toggles a shared path, under a lock that it takes after its transaction has an id.
				_, err = d.host.Exec(t.Context(), fmt.Sprintf(`
					INSERT INTO modelvfs VALUES ('acme', '%d-%d', ''); SELECT pg_advisory_xact_lock(hashtext(current_schema()));
					WITH gone AS (DELETE FROM modelvfs WHERE path = 'shared' RETURNING 1)
					INSERT INTO modelvfs SELECT 'acme', 'shared', '' WHERE NOT EXISTS (SELECT FROM gone)`, writer, i))
				if err == nil {
					err = w.store.AnnounceChanges(t.Context(), func(string, []string) error { return nil })
				}
			}
			return err
		})
	}
	go func() { done <- group.Wait() }()
	var seen [2][]tasks.ChangeEvent
	for finished := false; !finished; {
		finished = len(done) > 0
		for i, f := range followers {
			seen[i] = append(seen[i], f.events()...)
		}
	}
	check(t, <-done)
	same(t, "the two followers' events", seen[1], seen[0])
	same(t, "events", len(seen[0]), 2*writers*rounds)
	paths := map[string]bool{}
	for _, e := range seen[0] {
		same(t, e.Path+" existed when "+e.Change, paths[e.Path], e.Change == deleted)
		if paths[e.Path] = true; e.Change == deleted {
			delete(paths, e.Path)
		}
	}
	same(t, "paths", strings.Join(slices.Sorted(maps.Keys(paths)), " "), d.paths(t, "acme"))
}

func TestALargeChangeComesInPagesAndAnyEventsCursorGoesOn(t *testing.T) {
	d, w := setUp(t)
	const count = 2500 // More than a batch of the log, and than two rows of the feed.
	f := follow(t, w.store, "acme")
	d.exec(t, "INSERT INTO modelvfs SELECT 'acme', 'dir/' || to_char(n, 'FM0000'), '' FROM generate_series(0, $1 - 1) n", count)
	follow(t, w.store, "acme").sees("")
	w.files(t, "acme").must(tasks.FileRemoveRequest{Path: "dir"})
	f.Limit = 999
	events := f.events()
	same(t, "events", len(events), 2*count)
	for i, e := range events {
		same(t, "event", e.Change+e.Path, fmt.Sprintf("%sdir/%04d", []string{created, deleted}[i/count], i%count))
	}
	for _, i := range []int{0, count - 1, count, count + 999, count + 1000, 2*count - 2} {
		page, err := w.store.Changes(t.Context(), &tasks.ChangesRequest{CompanyID: "acme", After: events[i].Cursor, Limit: 1})
		check(t, err)
		same(t, "the next event", page.Events, events[i+1:i+2])
	}
}

func TestACursorExpiresOnlyOnceEventsAfterItArePruned(t *testing.T) {
	d, w := setUp(t)
	behind, current := follow(t, w.store, "acme"), follow(t, w.store, "acme")
	w.run(t, "acme", "touch a b")
	within := &follower{t, w.store, tasks.ChangesRequest{CompanyID: "acme", After: current.sees("+a +b")[0].Cursor}}
	w.store.keep.HistoryAge, w.store.keep.LogAge = 0, 0
	check(t, w.store.Prune(t.Context()))
	same(t, "rows left", scalar[int](t, d, "SELECT count(*) FROM sandbox_events"), 0)
	behind.hasExpired("older than the history")
	within.hasExpired("older than the history")
	d.put(t, "acme", "c", "")
	current.sees("+c")
	behind.sees("+c")
}

func TestTheHistorysBudgetTakesNothingFromTheFeed(t *testing.T) {
	d, w := setUp(t)
	f := follow(t, w.store, "acme")
	w.store.keep.HistoryBytes = 1
	for range 3 {
		w.run(t, "acme", "echo more >> a")
	}
	d.exec(t, "UPDATE sandbox_outcomes SET finished_at = finished_at - interval '1 hour'")
	check(t, w.store.Prune(t.Context()))
	same(t, "versions", scalar[int](t, d, "SELECT count(*) FROM sandbox_versions"), 1)
	f.sees("+a ~a ~a")
}

func TestABreakExpiresCursorsAndMaintenanceDoesNot(t *testing.T) {
	d, w := setUp(t)
	f, other := follow(t, w.store, "acme"), follow(t, w.store, "other")
	d.put(t, "acme", "a", "")
	d.exec(t, "VACUUM FULL modelvfs, sandbox_events, sandbox_changes")
	f.sees("+a")
	d.put(t, "acme", "unread", "")
	d.exec(t, "SELECT sandbox_forget_feed('acme')")
	f.hasExpired("break")
	f.After = ""
	f.sees("")
	w.run(t, "acme", "touch b")
	check(t, w.store.Purge(t.Context(), "acme"))
	f.hasExpired("break")
	other.sees("")
	same(t, "rows left", scalar[int](t, d, "SELECT (SELECT count(*) FROM sandbox_events) + (SELECT count(*) FROM sandbox_feeds)"), 0)

	for _, sql := range []string{
		"TRUNCATE modelvfs",
		"ALTER TABLE modelvfs DISABLE TRIGGER USER; DELETE FROM modelvfs; ALTER TABLE modelvfs ENABLE TRIGGER USER",
		// As a restored dump does.
		"ALTER TABLE sandbox_events RENAME TO old; CREATE TABLE sandbox_events (LIKE old INCLUDING ALL); INSERT INTO sandbox_events TABLE old",
	} {
		d.put(t, "acme", "a", "")
		f.sees("+a")
		d.exec(t, sql)
		f.hasExpired("break")
	}
}

func TestTheFeedCoversPartitions(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	d.exec(t, `CREATE TABLE files (company_id int, path text, content bytea, PRIMARY KEY (company_id, path)) PARTITION BY LIST (company_id);
		CREATE TABLE one PARTITION OF files FOR VALUES IN (1); CREATE TABLE two PARTITION OF files FOR VALUES IN (2)`)
	store := d.connect(t, Config{Table: Table{Name: "files", PathPrefix: "/"}})
	check(t, store.Adopt(t.Context()))
	one, two := follow(t, store, "1"), follow(t, store, "2")
	d.exec(t, "INSERT INTO one VALUES (1, '/a', ''), (1, 'no prefix', ''); UPDATE files SET company_id = 2")
	newWorker(t, store, CacheConfig{}).run(t, "2", "mv a b")
	one.sees("+a -a")
	two.sees("+a -a +b")
	for _, sql := range []string{"TRUNCATE two", "ALTER TABLE files DETACH PARTITION two", "ALTER TABLE files ATTACH PARTITION two FOR VALUES IN (2)"} {
		d.exec(t, sql)
		two.hasExpired("break")
	}
}

func TestACursorOutlivesACrashUnlessThatLostWhatItHasSeen(t *testing.T) {
	t.Parallel()
	server := testenv.OwnPostgres(t)
	d := openDatabase(t, server.URL)
	store := d.store(t, Config{})
	f := follow(t, store, "acme")
	d.put(t, "acme", "a", "")
	f.sees("+a")
	d.put(t, "acme", "unread", "")
	server.Stop()
	server.Restart()
	d.host.Reset()
	testenv.Await(t, "a new connection", func() bool { return store.Check(t.Context()) == nil })
	f.sees("+unread")

	// A replica that was behind takes over, and gives the lost event's number to another.
	careful, ahead := *f, f
	d.put(t, "acme", "lost", "")
	ahead.sees("+lost")
	beyond := *ahead
	d.exec(t, "DELETE FROM sandbox_events WHERE last = 3; UPDATE sandbox_feeds SET last = 2")
	beyond.hasExpired("lost")
	d.put(t, "acme", "other", "")
	ahead.hasExpired("lost")
	careful.sees("+other")
}

func TestOnlyTheCompanysOwnCursorsAreTaken(t *testing.T) {
	_, w := setUp(t)
	own := follow(t, w.store, "acme").After
	for after, why := range map[string]string{
		follow(t, w.store, "other").After: "another company", "12": "neither", own[:len(own)-1]: "neither", own + "AAAA": "neither",
	} {
		_, err := w.store.Changes(t.Context(), &tasks.ChangesRequest{CompanyID: "acme", After: after})
		refused(t, err, tasks.CodeInvalidRequest, why)
	}
}

func TestAChangeIsAnnouncedUntilThatSucceeds(t *testing.T) {
	d, w := setUp(t)
	announced := func(failure error) (epoch string, companies []string) {
		err := w.store.AnnounceChanges(t.Context(), func(e string, c []string) error { epoch, companies = e, c; return failure })
		same(t, "failed", err != nil, failure != nil)
		return epoch, slices.Sorted(slices.Values(companies))
	}
	d.put(t, "read", "a", "")
	follow(t, w.store, "read")
	w.run(t, "unread", "touch a")
	announced(ErrUnavailable)
	before, companies := announced(nil)
	same(t, "companies", companies, []string{"read", "unread"})
	d.exec(t, "TRUNCATE modelvfs")
	after, companies := announced(nil)
	same(t, "companies the next time", companies, nil)
	same(t, "the epoch moved", after != before, true)
}

func TestHistoryIsFilteredByTime(t *testing.T) {
	_, w := setUp(t)
	ids := []string{w.run(t, "acme", "true").ID, w.run(t, "acme", "true").ID, w.run(t, "acme", "true").ID}
	slices.Reverse(ids)
	all, _, err := w.store.History(t.Context(), &tasks.HistoryRequest{CompanyID: "acme"})
	check(t, err)
	last, middle := all[0].FinishedAt, all[1].FinishedAt
	same(t, "since", w.history(t, tasks.HistoryRequest{CompanyID: "acme", Since: middle}), ids[:2])
	same(t, "until", w.history(t, tasks.HistoryRequest{CompanyID: "acme", Until: middle}), ids[2:])
	same(t, "both", w.history(t, tasks.HistoryRequest{CompanyID: "acme", Since: middle, Until: last}), ids[1:2])
}
