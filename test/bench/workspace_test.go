package bench

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/dashback/sandbox/internal/testkit/release1"
	"github.com/dashback/sandbox/internal/testkit/testworker"
	"github.com/dashback/sandbox/tasks"
)

func BenchmarkLargeWorkspaces(b *testing.B) {
	r, sizes := newRig(b), []int{0, 10_000, 100_000}
	var echoes, edits []*series
	for _, n := range sizes {
		r.fill(fmt.Sprint(n), n, 4)
		r.run(fmt.Sprint(n), "find . -type f | wc -l; mkdir -p d0", fmt.Sprintln(n))
		echoes = append(echoes, &series{name: fmt.Sprintf("echo hi, %d files", n)})
		edits = append(edits, &series{name: fmt.Sprintf("a one-file edit, %d files", n)})
	}
	r.settle()
	for round := range 500 {
		for i, n := range sizes {
			echoes[i].timeReply(func() *tasks.Reply { return r.run(fmt.Sprint(n), "echo hi", "hi\n") })
			edits[i].timeReply(func() *tasks.Reply { return r.run(fmt.Sprint(n), fmt.Sprint("echo ", round, " > d0/f0"), "") })
		}
	}
	for _, group := range [][]*series{echoes, edits} {
		table(group...)
		for _, s := range group[1:] {
			atMost(s.name+" / none", s.p50()/group[0].p50(), 1.5)
		}
	}

	const hydrated = `sandbox_synced_bytes_total.*hydrate`
	before := r.metric(hydrated)
	r.exec(`UPDATE modelvfs SET content = '0123456789' WHERE company_id = '100000' AND path = 'd5/f500'`)
	r.run("100000", "cat d5/f500", "0123456789")
	atMost("bytes fetched by a cache that is one 10-byte file behind", r.metric(hydrated)-before, 10)
}

// BenchmarkBulk has release 1's worker do the same by turns, since the ratios depend much on the machine.
func BenchmarkBulk(b *testing.B) {
	r := newRig(b)
	old := rigOn(b, release1.StartWorker(b, "SANDBOX_SPARE_CONTAINERS="))
	r.exec(`CREATE TABLE plain (LIKE modelvfs INCLUDING ALL)`)
	selects, hydrations := &series{name: "a plain SELECT-and-write loop"}, &series{name: "hydrating 10,000 files of 4 KiB"}
	copies, commits := &series{name: "a plain COPY"}, &series{name: "committing them"}
	oldHydrations, oldCommits := &series{name: "the same on release 1"}, &series{name: "the same on release 1"}
	rows := make([][]any, bulkFiles)
	for round := range 5 {
		reader, writer := fmt.Sprint("reader", round), fmt.Sprint("writer", round)
		r.fill(reader, bulkFiles, 256)
		old.fill(reader, bulkFiles, 256)
		r.exec("CHECKPOINT")
		r.settle()
		selects.time(func() { r.selectAndWrite(reader, b.TempDir()) })
		byTurns(round, func() { r.hydrateBulk(reader, hydrations) }, func() { old.hydrateBulk(reader, oldHydrations) })

		for i := range rows {
			content := make([]byte, 4096)
			_, _ = rand.Read(content)
			rows[i] = []any{writer, fmt.Sprintf("d%d/f%d", i/100, i), content}
		}
		r.settle()
		copies.time(func() {
			_, err := r.db.CopyFrom(b.Context(), pgx.Identifier{"plain"}, []string{"company_id", "path", "content"}, pgx.CopyFromRows(rows))
			r.must(err)
		})
		byTurns(round, func() { r.commitBulk(writer, commits) }, func() { old.commitBulk(writer, oldCommits) })
	}
	table(selects, hydrations, oldHydrations)
	table(copies, commits, oldCommits)
	atMost("hydrating / the plain loop", hydrations.p50()/selects.p50(), 1.5)
	atMost("committing / the plain COPY", commits.p50()/copies.p50(), 2)
}

const bulkFiles = 10_000

// byTurns changes which goes first, since each leaves the disk work to do.
func byTurns(round int, steps ...func()) {
	for i := range steps {
		steps[(round+i)%len(steps)]()
	}
}

func (r *rig) hydrateBulk(company string, into *series) {
	r.settle()
	into.timeReply(func() *tasks.Reply { return r.run(company, "wc -c < d99/f9999", "4096\n") })
}

func (r *rig) commitBulk(company string, into *series) {
	r.run(company, "true", "")
	r.settle()
	into.timeReply(func() *tasks.Reply {
		return r.run(company, `for d in d{0..99}; do mkdir $d; head -c 409600 /dev/urandom | split -b 4096 - $d/f; done`, "")
	})
	// The command's own time is no part of the commit.
	last := len(into.samples) - 1
	into.samples[last] -= into.stages[2][last]
	into.stages[2][last] = 0
	var stored int
	r.must(r.db.QueryRow(r.Context(), `SELECT count(*) FROM modelvfs WHERE company_id = $1 AND length(content) = 4096`, company).Scan(&stored))
	r.expect("the count of stored files", fmt.Sprint(stored), fmt.Sprint(bulkFiles))
}

func (r *rig) selectAndWrite(company, dir string) {
	rows, _ := r.db.Query(r.Context(), `SELECT path, content FROM modelvfs WHERE company_id = $1`, company)
	var path string
	var content []byte
	_, err := pgx.ForEachRow(rows, []any{&path, &content}, func() error {
		r.must(os.MkdirAll(filepath.Join(dir, filepath.Dir(path)), 0o755))
		return os.WriteFile(filepath.Join(dir, path), content, 0o644)
	})
	r.must(err)
}

// BenchmarkSyncMemory gives the peak of a worker that commits 1 GiB, and of another that hydrates it.
func BenchmarkSyncMemory(b *testing.B) {
	for _, shape := range []struct{ name, size string }{{"10 files of 100 MiB", "100M"}, {"240,000 files of 4 KiB", "4K"}} {
		b.Run(shape.size, func(b *testing.B) {
			r, total := newRig(b), map[string]int{"100M": 10 * 100 << 20, "4K": 240_000 * 4 << 10}[shape.size]
			peak := func(w *testworker.Worker) float64 {
				_, rest, _ := strings.Cut(read(fmt.Sprintf("/proc/%d/status", w.PID())), "VmHWM:")
				return number(strings.Fields(rest)[0]) / 1024
			}
			r.run("acme", fmt.Sprintf("for d in {0..9}; do mkdir $d; head -c %d /dev/urandom | split -b %s - $d/; done", total/10, shape.size), "")
			atMost("MiB resident, committing "+shape.name, peak(r.worker), 400)
			r.worker.Stop()
			second := r.worker.Peer()
			r.run("acme", `find . -type f -printf '%s\n' | gawk '{ n += $1 } END { print n }'`, fmt.Sprintln(total))
			atMost("MiB resident, hydrating them", peak(second), 400)
		})
	}
}
