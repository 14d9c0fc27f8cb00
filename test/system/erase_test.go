package system

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/klauspost/compress/zstd"

	"github.com/dashback/sandbox/client"
	"github.com/dashback/sandbox/internal/testkit/testenv"
	"github.com/dashback/sandbox/tasks"
)

const allowErase = "SANDBOX_ALLOW_ERASE=true"

type eraseCall func(context.Context, tasks.EraseRequest, ...client.WaitOption) (*tasks.Reply, error)

func (f *fleet) erase(call eraseCall, company, id string) tasks.Erased {
	f.t.Helper()
	reply, err := call(f.ctx(), tasks.EraseRequest{CompanyID: company, ID: id})
	f.must(err)
	f.expect(reply, tasks.StatusCompleted)
	return *reply.Erased
}

// inPostgres names the tables that have the marker in a dump, or in a chunk once that is expanded.
func (f *fleet) inPostgres(marker string) (found []string) {
	f.t.Helper()
	url, schema, _ := strings.Cut(f.site.DatabaseURL, "&search_path=")
	dump, err := exec.Command("pg_dump", "--data-only", "--schema", schema, url).Output()
	f.must(err)
	for table := range strings.SplitSeq(string(dump), "\nCOPY ") {
		if strings.Contains(table, marker) || strings.Contains(table, hex.EncodeToString([]byte(marker))) {
			_, name, _ := strings.Cut(strings.Fields(table)[0], ".")
			found = append(found, name)
		}
	}
	decoder, err := zstd.NewReader(nil)
	f.must(err)
	defer decoder.Close()
	for text := range strings.FieldsSeq(f.sql("SELECT encode(data, 'hex') FROM sandbox_contents WHERE data IS NOT NULL")) {
		frame, _ := hex.DecodeString(text)
		chunk, err := decoder.DecodeAll(frame, nil)
		if f.must(err); bytes.Contains(chunk, []byte(marker)) {
			return append(found, "a chunk")
		}
	}
	return found
}

// inRedis names the queue's keys that hold the marker.
func (f *fleet) inRedis(marker string) (found []string) {
	readers := map[string][]any{"string": {"GET"}, "hash": {"HGETALL"}, "list": {"LRANGE", 0, -1}, "zset": {"ZRANGE", 0, -1}, "set": {"SMEMBERS"}}
	for _, key := range f.keys("*{" + f.site.Queue + "}*") {
		read := readers[f.rdb.Type(f.t.Context(), key).Val()]
		if read != nil && strings.Contains(fmt.Sprint(key, f.rdb.Do(f.t.Context(), append([]any{read[0], key}, read[1:]...)...).Val()), marker) {
			found = append(found, key)
		}
	}
	return found
}

// onDisk names the workers' files that have the marker in their contents or their name.
func (f *fleet) onDisk(marker string) (found []string) {
	for _, w := range f.workers {
		out, _ := exec.Command("sh", "-c", `grep -rlsD skip "$1" "$2"; find "$2" -name "*$1*"`, "sh", marker, w.Root).Output()
		found = append(found, strings.Fields(string(out))...)
	}
	return found
}

// leaveTraces puts the marker in every kind of the company's past, and in none of its files. It returns a job that still runs.
func (f *fleet) leaveTraces(company, marker string) job {
	f.t.Helper()
	run := func(r tasks.Request) {
		f.t.Helper()
		r.CompanyID, r.Command = company, strings.ReplaceAll(r.Command, "MARK", marker)
		if reply := f.run(r, tasks.StatusCompleted); *reply.ExitCode != 0 {
			f.t.Fatalf("%s: %s", r.Command, reply.Stderr)
		}
	}
	f.sql(`INSERT INTO modelvfs VALUES ($1, $2, 'x')`, company, "host-"+marker)
	run(tasks.Request{ID: "first", Meta: map[string]string{"k": marker}, Collect: []string{"large"},
		Command: "echo MARK | tee small MARK; yes MARK | head -c 300000 | tee large > large.bin; echo mine > kept"})
	f.sql(`DELETE FROM modelvfs WHERE path LIKE '%' || $1`, marker)
	run(tasks.Request{Session: "draft", Draft: true, Command: "echo MARK > d"})
	run(tasks.Request{Session: "draft", Draft: true, Command: "echo drafted > d"})
	run(tasks.Request{Session: "chat", Command: "secret=MARK; echo MARK > /tmp/scratch; mkdir -p ~/.local; echo installed > ~/.local/tool"})
	running := f.yield(company, "chat", "echo "+marker+"; read -r")
	running.printed(marker)
	f.stock(fmt.Sprintf(`{"company_id": %q, "id": "stock", "command": "echo %s"}`, company, marker), asynq.Retention(time.Hour))
	f.replyAt(company, "stock", tasks.StatusCompleted)
	run(tasks.Request{Command: "rm small large large.bin"})
	f.drained()
	_, err := f.client.Changes(f.ctx(), tasks.ChangesRequest{CompanyID: company}) // It fills the feed.
	f.must(err)

	places := fmt.Sprint(f.inPostgres(marker), f.inRedis(marker), f.onDisk(marker))
	for _, place := range []string{
		"sandbox_outcomes", "sandbox_versions", "sandbox_sessions", "sandbox_jobs", "sandbox_changes", "sandbox_entries", "sandbox_events", "a chunk",
		":reply:" + company + ":first", ":t:" + company + ":first", "/small",
	} {
		if !strings.Contains(places, place) {
			f.t.Fatalf("the search finds no marker in %s, only in %s", place, places)
		}
	}
	return running
}

func (f *fleet) hasNoTrace(marker string) {
	f.t.Helper()
	if found := append(f.inPostgres(marker), f.inRedis(marker)...); len(found) > 0 {
		f.t.Errorf("the marker is still in %q", found)
	}
	testenv.Await(f.t, "the workers' disks to lose the marker", func() bool { return len(f.onDisk(marker)) == 0 })
}

func TestErasing(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	w := f.start(allowErase, "SANDBOX_UNLISTED_PATHS=*.bin")
	spared := f.prints("spared", "echo mine > f", "")

	t.Run("a forget leaves the files, and no trace of the past", func(t *testing.T) {
		f, marker := f.in(t), testenv.Name("marker")
		running := f.leaveTraces("acme", marker)
		erased := f.erase(f.client.Forget, "acme", "forget-1")
		if erased.Outcomes != 8 || erased.Versions == 0 || erased.Files != 0 {
			t.Errorf("it erased %+v", erased)
		}
		f.hasNoTrace(marker)

		f.answers(tasks.CodeNotFound)(running.read(tasks.Offsets{}), nil)
		f.answers(tasks.CodeForgotten)(f.client.Run(f.ctx(), tasks.Request{CompanyID: "acme", ID: "first", Command: "touch " + marker}))
		f.hasNoTrace(marker)
		f.holds("acme", "kept=mine\n")
		f.printsInDraft("acme", "draft", "cat *", "drafted\nmine\n")
		newer := f.printsIn("acme", "chat", "echo $secret; cat ~/.local/tool; ls /tmp", "\ninstalled\n", true)
		if again := f.erase(f.client.Forget, "acme", "forget-1"); again != erased {
			t.Errorf("a repeat gave %+v", again)
		}
		f.replyAt("acme", newer.ID, tasks.StatusCompleted)
	})

	t.Run("a command that a forget overtakes runs again, and counts once", func(t *testing.T) {
		f := f.in(t)
		ticket := f.send("busy", gated+"echo once >> log")
		open := f.running(w, "busy")
		f.erase(f.client.Forget, "busy", "")
		open()
		testenv.Await(t, "the second attempt", func() bool { return strings.Contains(w.Logs(), `"id":"`+ticket.ID+`","attempt":1`) })
		f.running(w, "busy")()
		reply := f.wait(ticket, tasks.StatusCompleted)
		f.holds("busy", "log=once\n")
		f.yield("busy", "chat", "true").ends(tasks.StatusCompleted, "")
		usage, err := f.client.Usage(f.ctx(), tasks.UsageRequest{CompanyID: "busy"})
		if f.must(err); usage.Totals.Commands != 2 || usage.ByUser[0].Totals.RunMS != reply.Timings.RunMS || usage.ByUser[1].Name != "ann" {
			t.Errorf("the usage is %+v", usage.ByUser)
		}
	})

	t.Run("a purge waits for no command, and leaves no trace", func(t *testing.T) {
		f, marker := f.in(t), testenv.Name("marker")
		f.leaveTraces("doomed", marker)
		f.prints("doomed", "echo "+marker+" | tee f > f.bin", "")
		f.send("doomed", gated)
		f.running(w, "doomed")
		f.send("doomed", "echo "+marker)
		erased := f.erase(f.client.Purge, "doomed", "purge-1")
		if erased.Files != 2 || erased.Requests != 2 || erased.Outcomes != 9 {
			t.Errorf("it erased %+v", erased)
		}
		f.hasNoTrace(marker)

		f.prints("doomed", "ls -A; echo newer > f", "")
		f.sql(`DELETE FROM sandbox_outcomes WHERE id = 'purge-1'`) // As after a week.
		if again := f.erase(f.client.Purge, "doomed", "purge-1"); again != erased {
			t.Errorf("a repeat gave %+v", again)
		}
		f.holds("doomed", "f=newer\n")
	})

	f.replyAt("spared", spared.ID, tasks.StatusCompleted)
	f.holds("spared", "f=mine\n")
}

func TestAnotherWorkerFinishesAForgetAndSparesWhatCameBetween(t *testing.T) {
	t.Parallel()
	f, marker := newFleet(t), testenv.Name("marker")
	victim, toRedis, _ := f.proxied(shortLease, allowErase)
	f.prints("acme", "echo "+marker, marker+"\n")
	step := toRedis.FreezeAt("forgotten:acme")
	go func() { _, _ = f.client.Forget(t.Context(), tasks.EraseRequest{CompanyID: "acme", ID: "forget-1"}) }()
	f.reached(step)
	f.start(allowErase)
	newer := f.send("acme", "echo newer")
	f.wait(newer, tasks.StatusCompleted)
	victim.Kill()

	if reply := f.replyAt("acme", "forget-1", tasks.StatusCompleted); reply.Erased.Outcomes != 1 || reply.Attempts != 2 {
		t.Errorf("attempt %d erased %+v", reply.Attempts, reply.Erased)
	}
	f.hasNoTrace(marker)
	f.replyAt("acme", newer.ID, tasks.StatusCompleted)
}

func TestAnotherWorkerFinishesAPurge(t *testing.T) {
	t.Parallel()
	for step, message := range map[string]string{"between Redis and Postgres": "sandbox_erase(", "before its outcome": `"erased":`} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			f, marker := newFleet(t), testenv.Name("marker")
			victim, _, toPostgres := f.proxied(shortLease, allowErase)
			f.prints("acme", "echo "+marker+" | tee f", marker+"\n")
			frozen := toPostgres.FreezeAt(message)
			go func() { _, _ = f.client.Purge(t.Context(), tasks.EraseRequest{CompanyID: "acme", ID: "purge-1"}) }()
			f.reached(frozen)
			victim.Kill()
			f.start(allowErase)

			if reply := f.replyAt("acme", "purge-1", tasks.StatusCompleted); reply.Erased.Files != 1 || reply.Attempts != 2 {
				t.Errorf("attempt %d erased %+v", reply.Attempts, reply.Erased)
			}
			if found := append(f.inPostgres(marker), f.inRedis(marker)...); len(found) > 0 {
				t.Errorf("the marker is still in %q", found)
			}
		})
	}
}
