package vfs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/dashback/sandbox/tasks"
)

func (w worker) verify(t tester, company string) (checked int) {
	t.Helper()
	checked, damaged, err := w.store.Verify(t.Context(), company)
	check(t, err)
	same(t, "damaged", damaged, nil)
	return checked
}

func (w worker) write(t tester, company string, files map[string][]byte) tasks.Reply {
	t.Helper()
	j := w.begin(t, company)
	check(t, j.Write(files))
	return j.commit(t)
}

const copiedBytes = "SELECT coalesce(sum(length(old_content)), 0) FROM sandbox_versions"

func TestTheHistoryOfALargeFileCostsWhatChanged(t *testing.T) {
	d, w := setUp(t)
	w.write(t, "acme", map[string][]byte{"f": noise(1, 2<<20)})
	same(t, "stored for a new file", d.storedBytes(t), 0)
	want := w.picture(t, "acme")
	first := w.run(t, "acme", "echo 1 >> f")
	w.run(t, "acme", "echo 2 >> f")
	w.run(t, "acme", "echo 3 >> f")
	same(t, "only the first version is copied", scalar[int](t, d, copiedBytes), 2<<20)
	w.collect(t, d)
	same(t, "copies after pruning", scalar[int](t, d, copiedBytes), 0)
	same(t, "four versions take less than two", d.storedBytes(t) < 4<<20, true)
	same(t, "staging's size", scalar[bool](t, d, "SELECT pg_table_size('sandbox_staging') < 1 << 20"), true)
	same(t, "versions checked", w.verify(t, "acme"), 3)
	w.restore(t, "acme", first.ID)
	same(t, "after a restore", w.freshPicture(t, "acme"), want)

	for damage, count := range map[string]int{
		"UPDATE sandbox_contents SET data = set_byte(data, 99, 255 - get_byte(data, 99)) WHERE hash = (SELECT chunks[1] FROM sandbox_contents WHERE chunks IS NOT NULL LIMIT 1)": 4,
		"DELETE FROM sandbox_contents WHERE hash = (SELECT chunks[1] FROM sandbox_contents WHERE chunks IS NOT NULL LIMIT 1)":                                                    4,
		"DELETE FROM sandbox_contents WHERE size = 2 << 20": 1,
		"UPDATE sandbox_versions SET old_place = NULL":      4,
	} {
		d.exec(t, "CREATE TABLE contents AS TABLE sandbox_contents; CREATE TABLE versions AS TABLE sandbox_versions;"+damage)
		_, damaged, err := w.store.Verify(t.Context(), "acme")
		check(t, err)
		same(t, damage, len(damaged), count)
		mentions(t, damaged, `"f" before command "`+first.ID)
		j := w.begin(t, "acme")
		same(t, "an undo fails", j.Undo(t.Context(), w.history(t, tasks.HistoryRequest{CompanyID: "acme"})[0]) != nil, count == 4)
		j.Close()
		d.exec(t, `TRUNCATE sandbox_contents, sandbox_versions; INSERT INTO sandbox_contents TABLE contents;
			INSERT INTO sandbox_versions TABLE versions; DROP TABLE contents, versions`)
	}

	w.store.keep.HistoryAge = 0
	w.collect(t, d)
	same(t, "stored once the history has gone", d.storedBytes(t), 0)
}

func TestARenameMovesTheRowAndCopiesNothing(t *testing.T) {
	d, w := setUp(t)
	d.exec(t, "ALTER TABLE modelvfs ADD id serial")
	w.write(t, "acme", map[string][]byte{"d/a": noise(1, 2<<20), "d/b": noise(2, 9000), "d/c": noise(2, 9000), "d/e": noise(3, 9000)})
	const ids = "SELECT string_agg(id || right(path, 1), ' ' ORDER BY id) FROM modelvfs"
	before, want := scalar[string](t, d, ids), w.picture(t, "acme")

	moved := w.run(t, "acme", "mv d x")
	same(t, "rows", []any{d.paths(t, "acme"), scalar[string](t, d, ids)}, []any{"x/a x/b x/c x/e", before})
	w.undo(t, "acme", moved.ID)
	w.collect(t, d)
	same(t, "copied and stored", scalar[int](t, d, copiedBytes)+d.storedBytes(t), 0)
	same(t, "after an undo", w.freshPicture(t, "acme"), want)

	// The contents are found wherever they went.
	moved = w.run(t, "acme", "mv d x")
	w.run(t, "acme", "echo >> x/a; rm x/b x/c")
	d.exec(t, "UPDATE modelvfs SET path = 'elsewhere' WHERE path = 'x/e'")
	w.collect(t, d)
	w.restore(t, "acme", moved.ID)
	w.run(t, "acme", "cmp elsewhere d/e; rm elsewhere")
	same(t, "after a restore", w.freshPicture(t, "acme"), want)

	moved = w.run(t, "acme", "mv d/e e; rm d/a")
	d.put(t, "acme", "e", "host")
	restored := w.restore(t, "acme", moved.ID)
	mentions(t, restored.Warnings, "not brought back", `"d/e"`)
	same(t, "the rest is", restored.Changes.Created, []string{"d/a"})

	for name, host := range map[string]string{
		"changes the old path": "UPDATE modelvfs SET content = 'host' WHERE path = 'old'",
		"removes the old path": "DELETE FROM modelvfs WHERE path = 'old'",
		"takes the new path":   "INSERT INTO modelvfs VALUES ('acme', 'new', 'host')",
	} {
		w.run(t, "acme", "rm -rf ./*; seq 5000 > old")
		j := w.begin(t, "acme")
		j.sh(t, "mv old new")
		d.exec(t, host)
		reply := j.commit(t)
		w.another(t).run(t, "acme", "seq 5000 | cmp - new; test ! -e old")
		same(t, "warnings when the host "+name, len(reply.Warnings) > 0, name != "removes the old path")
	}
}

func TestAReplyWhoseCollectedFilesAreLostIsStillGivenAndSaysSo(t *testing.T) {
	t.Parallel()
	for _, loss := range []string{"DELETE FROM sandbox_contents", "UPDATE sandbox_contents SET data = 'x' WHERE data IS NOT NULL"} {
		d := newDatabase(t)
		store := d.store(t, Config{})
		_, err := store.Finish(t.Context(), Record{Reply: &tasks.Reply{CompanyID: "acme", ID: "a", Stdout: "hi", Files: map[string][]byte{"f": noise(1, 700_000)}}})
		check(t, err)
		d.exec(t, loss)
		prior, err := store.Lookup(t.Context(), "acme", "a")
		check(t, err)
		if reply := decode(t, prior.Reply); reply.Stdout != "hi" || reply.Files != nil || !reply.FilesTruncated || len(reply.Warnings) != 1 {
			t.Errorf("after %s, the reply is %s", loss, prior.Reply)
		}
	}
}

func TestCollectedFilesAreStoredOnceAndTheirReplyStaysWhole(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	w := newWorker(t, d.store(t, Config{StorageBytes: 1 << 20}), CacheConfig{})
	files := map[string][]byte{"<é>/" + string(bytes.Repeat([]byte("n"), 200)): noise(1, 700_000), "empty": {}}
	replies := map[string][]byte{}
	for i := range 3 {
		j := w.beginAs(t, "acme", fmt.Sprint(i))
		record := j.record()
		record.Reply.Files = files
		var err error
		if i == 0 {
			replies[j.id], err = w.store.Finish(t.Context(), record)
		} else {
			j.sh(t, "echo $RANDOM > f")
			d.put(t, "acme", "f", j.id) // The commit amends its reply.
			replies[j.id], err = j.Commit(t.Context(), record)
		}
		check(t, err)
		j.Close()
	}
	w.store.keep.HistoryAge = 0
	w.collect(t, d)
	for id, reply := range replies {
		same(t, "the files", bytes.Equal(decode(t, reply).Files["<é>/"+string(bytes.Repeat([]byte("n"), 200))], noise(1, 700_000)), true)
		prior, err := w.store.Lookup(t.Context(), "acme", id)
		check(t, err)
		again, err := w.store.Finish(t.Context(), Record{Reply: &tasks.Reply{CompanyID: "acme", ID: id}})
		check(t, err)
		ws, err := w.Open(t.Context(), "acme")
		check(t, err)
		hydrated, err := ws.Hydrate(t.Context(), id)
		check(t, err)
		ws.Close()
		same(t, "the same reply", bytes.Equal(prior.Reply, reply) && bytes.Equal(again, reply) && bytes.Equal(hydrated.Reply, reply), true)
	}
	used, err := w.store.Storage(t.Context(), "acme")
	check(t, err)
	same(t, fmt.Sprint(used, " is one copy"), used.ContentBytes/100_000 == 7 && used.ReplyBytes < 10_000, true)

	check(t, w.store.CheckStorage(t.Context(), "acme"))
	_, err = w.store.Finish(t.Context(), Record{Reply: &tasks.Reply{CompanyID: "acme", ID: "loud", Stdout: fmt.Sprintf("%x", noise(2, 400_000))}})
	check(t, err)
	recount := func() { d.exec(t, "UPDATE sandbox_storage SET counted_at = '-infinity'"); w.collect(t, d) }
	recount()
	refused(t, w.store.CheckStorage(t.Context(), "acme"), string(tasks.StatusQuotaExceeded), "SANDBOX_STORAGE_BYTES")
	check(t, w.store.CheckStorage(t.Context(), "globex"))
	w.store.keep.OutcomeAge = 0
	recount()
	recount()
	check(t, w.store.CheckStorage(t.Context(), "acme"))
	same(t, "stored once the replies have gone", d.storedBytes(t), 0)
}

func TestTheCollectorNeverTakesWhatACommitNames(t *testing.T) {
	d, w := setUpUnlisted(t, "u")
	content := noise(1, 600_000)
	begin := func() (request, *errgroup.Group) {
		j, group := w.begin(t, "acme"), new(errgroup.Group)
		check(t, os.WriteFile(filepath.Join(j.Dir(), "u"), content, 0o644))
		return j, group
	}
	commit := func(j request) func() error {
		return func() error { defer j.Close(); _, err := j.commitPatiently(t.Context()); return err }
	}
	w.run(t, "acme", "true")

	// It comes between the upload and the commit, which sends the contents again.
	j, group := begin()
	fence := d.begin(t)
	_, err := fence.Exec(t.Context(), "SELECT FROM sandbox_companies FOR NO KEY UPDATE")
	check(t, err)
	group.Go(commit(j))
	await(t, d, "SELECT EXISTS (SELECT FROM sandbox_contents WHERE chunks IS NOT NULL)")
	w.collect(t, d)
	same(t, "stored meanwhile", d.storedBytes(t), 0)
	check(t, errors.Join(fence.Rollback(t.Context()), group.Wait()))
	same(t, "checked", w.verify(t, "acme"), 1)

	// It comes while a commit that has named them is still open.
	content = noise(2, 600_000)
	d.exec(t, `CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
		'BEGIN PERFORM pg_advisory_xact_lock(hashtext(current_schema())); RETURN NULL; END';
		CREATE TRIGGER hold AFTER INSERT ON sandbox_changes EXECUTE FUNCTION hold()`)
	const waiting = "SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND objid = hashtext(current_schema())::oid)"
	hold := func() func() error {
		tx := d.begin(t)
		_, err := tx.Exec(t.Context(), "SELECT pg_advisory_xact_lock(hashtext(current_schema()))")
		check(t, err)
		return func() error { return tx.Rollback(t.Context()) }
	}
	j, group = begin()
	release := hold()
	group.Go(commit(j))
	await(t, d, waiting)
	d.exec(t, expire)
	check(t, w.store.db.Collect(t.Context()))
	check(t, errors.Join(release(), group.Wait()))
	same(t, "checked", w.verify(t, "acme"), 2)

	// A commit comes between its first look and its lock.
	ref := w.put(t, "acme", []byte("late")).ref
	d.exec(t, expire+`; ALTER FUNCTION sandbox_unused RENAME TO unused; DROP TRIGGER hold ON sandbox_changes;
		CREATE FUNCTION sandbox_unused(text, bytea[]) RETURNS bytea[] LANGUAGE plpgsql SET lock_timeout = 0 AS
		'DECLARE found bytea[] := unused($1, $2); BEGIN PERFORM pg_advisory_xact_lock(hashtext(current_schema())); RETURN found; END'`)
	release = hold()
	group.Go(func() error { return d.store(t, Config{}).db.Collect(t.Context()) })
	await(t, d, waiting)
	d.exec(t, "UPDATE sandbox_entries SET target = $1 WHERE path = 'u'", []byte(ref))
	check(t, errors.Join(release(), group.Wait()))
	same(t, "the file", w.another(t).run(t, "acme", "cat u").Stdout, "late")
}

func TestADamagedCopyStaysWhereItIsAndHoldsUpNoOther(t *testing.T) {
	d, w := setUp(t)
	w.run(t, "acme", "seq 1200000 > in-two-pieces; seq 50000 > damaged")
	w.run(t, "acme", "rm ./*")
	d.exec(t, "UPDATE sandbox_versions SET old_content = set_byte(old_content, 0, 0) WHERE path = 'damaged'")
	mentions(t, w.store.Prune(t.Context()), "wrong hash", "acme")
	same(t, "copies", scalar[[]string](t, d, "SELECT array_agg(path) FROM sandbox_versions WHERE old_content IS NOT NULL"), []string{"damaged"})
	checked, damaged, err := w.store.Verify(t.Context(), "acme")
	check(t, err)
	same(t, "checked and damaged", []int{checked, len(damaged)}, []int{2, 1})
}
