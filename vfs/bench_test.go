package vfs

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func benchWorker(b *testing.B) (*database, worker) {
	d := newDatabase(b)
	return d, newWorker(b, d.store(b, Config{}), CacheConfig{Watch: always})
}

func benchPath(i int) string { return fmt.Sprintf("d%d/f%d", i/100, i) }

func randomBytes(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	return content
}

func fill(b *testing.B, dir string, files, size int) {
	for i := range files {
		path := filepath.Join(dir, benchPath(i))
		if i%100 == 0 {
			check(b, os.MkdirAll(filepath.Dir(path), 0o755))
		}
		check(b, os.WriteFile(path, randomBytes(size), 0o644))
	}
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

func reportMedians(b *testing.B, unit time.Duration, samples map[string][]time.Duration) {
	for name, times := range samples {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2])/float64(unit), name)
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkWarm times all that this package does for one command, in workspaces of three sizes.
func BenchmarkWarm(b *testing.B) {
	d, w := benchWorker(b)
	sizes := []int{1, 10_000, 100_000}
	for _, files := range sizes {
		d.exec(b, "INSERT INTO modelvfs SELECT $1, format('d%s/f%s', i / 100, i), 'x' FROM generate_series(0, $2 - 1) i", fmt.Sprint(files), files)
		w.begin(b, fmt.Sprint(files)).Close()
	}
	samples := map[string][]time.Duration{}
	for b.Loop() {
		for _, files := range sizes {
			for _, work := range []string{"idle", "edit"} {
				var j job
				took := timed(func() { j = w.begin(b, fmt.Sprint(files)) })
				if work == "edit" {
					check(b, os.WriteFile(filepath.Join(j.Dir(), benchPath(0)), randomBytes(100), 0o644))
				}
				took += timed(func() {
					_, err := j.Commit(b.Context(), j.record())
					check(b, err)
					j.Close()
				})
				name := fmt.Sprintf("µs/%s-%d", work, files)
				samples[name] = append(samples[name], took)
			}
		}
	}
	reportMedians(b, time.Microsecond, samples)
}

// BenchmarkBulk sets committing and hydrating 10,000 files of 4 KiB beside a plain COPY, and a plain
// SELECT-and-write loop.
func BenchmarkBulk(b *testing.B) {
	const files, size = 10_000, 4 << 10
	d, w := benchWorker(b)
	d.exec(b, "CREATE TABLE plain (company_id text, path text, content bytea, PRIMARY KEY (company_id, path))")
	samples := map[string][]time.Duration{}
	sample := func(name string, do func()) { samples["ms/"+name] = append(samples["ms/"+name], timed(do)) }
	for round := 0; b.Loop(); round++ {
		company, dir := fmt.Sprint("c", round), b.TempDir()
		j := w.begin(b, company)
		fill(b, j.Dir(), files, size)
		sample("commit", func() { j.commit(b) })
		rows := make([][]any, files)
		for i := range rows {
			rows[i] = []any{company, benchPath(i), randomBytes(size)}
		}
		sample("plain-copy", func() {
			_, err := d.host.CopyFrom(b.Context(), pgx.Identifier{"plain"}, []string{"company_id", "path", "content"}, pgx.CopyFromRows(rows))
			check(b, err)
		})

		empty := w.another(b)
		sample("hydrate", func() { empty.begin(b, company).Close() })
		sample("plain-select", func() {
			rows, err := d.host.Query(b.Context(), "SELECT path, content FROM plain WHERE company_id = $1", company)
			check(b, err)
			var path, made string
			var content []byte
			_, err = pgx.ForEachRow(rows, []any{&path, &content}, func() error {
				if path = filepath.Join(dir, path); filepath.Dir(path) != made {
					made = filepath.Dir(path)
					check(b, os.MkdirAll(made, 0o755))
				}
				return os.WriteFile(path, content, 0o644)
			})
			check(b, err)
		})
	}
	reportMedians(b, time.Millisecond, samples)
}

// peakMemory is the most that the process had resident during do, in MiB.
func peakMemory(b *testing.B, do func()) (mib float64) {
	debug.FreeOSMemory()
	check(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	do()
	status, err := os.ReadFile("/proc/self/status")
	check(b, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &mib)
	check(b, err)
	return mib / 1024
}

// BenchmarkMemory commits and hydrates a full workspace, of the largest files and of the most.
func BenchmarkMemory(b *testing.B) {
	for _, shape := range [][2]int{{10, 100 << 20}, {247_000, 4 << 10}} {
		b.Run(fmt.Sprint(shape[0], "-files"), func(b *testing.B) {
			for b.Loop() {
				_, w := benchWorker(b)
				j := w.begin(b, "acme")
				fill(b, j.Dir(), shape[0], shape[1])
				measure := func(name string, do func()) {
					b.ReportMetric(timed(func() { b.ReportMetric(peakMemory(b, do), "MiB/"+name) }).Seconds(), "s/"+name)
				}
				measure("commit", func() { j.commit(b) })
				w.Drop("acme")
				measure("hydrate", func() { w.begin(b, "acme").Close() })
			}
		})
	}
}
