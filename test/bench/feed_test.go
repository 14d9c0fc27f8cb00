package bench

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/dashback/sandbox/internal/protocol/redisconn"
	"github.com/dashback/sandbox/internal/testkit/redistest"
	"github.com/dashback/sandbox/internal/testkit/release1"
	"github.com/dashback/sandbox/internal/testkit/testenv"
	"github.com/dashback/sandbox/internal/testkit/testworker"
	"github.com/dashback/sandbox/tasks"
)

var feedPaths = flag.Int("feed-paths", 100_000, "how many paths the large change has")

// BenchmarkFeed measures the servers' processor time, and so has its own.
func BenchmarkFeed(b *testing.B) {
	r := newRig(b, "SANDBOX_DATABASE_URL="+testenv.OwnPostgres(b).URL, "SANDBOX_REDIS_URL="+redistest.Start(b).URL())
	r.hostWrites()
	r.idleWatchers()
	r.eventLatency()
	r.largeChange()
}

// watch starts a watcher that has had its first answer, and gives what waits for its next event.
func (r *rig) watch(ctx context.Context, company string) (next func() (tasks.ChangeEvent, error, bool), stop func()) {
	r.exec("INSERT INTO modelvfs VALUES ($1, 'first', '')", company)
	next, stop = iter.Pull2(r.client.Watch(ctx, tasks.ChangesRequest{CompanyID: company}))
	event, err, _ := next()
	r.must(err)
	r.expect("the first event", event.Path, "first")
	return next, stop
}

func (r *rig) idleWatchers() {
	const watchers = 1000
	ctx, cancel := context.WithCancel(r.Context())
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer cancel()
	none := r.idleLoad()
	for i := range watchers {
		next, stop := r.watch(ctx, fmt.Sprint("idle", i))
		waiting.Go(func() {
			defer stop()
			if event, err, _ := next(); ctx.Err() == nil {
				panic(fmt.Sprint("an idle watcher got ", event, err))
			}
		})
	}
	many := r.idleLoad()
	for i, name := range []string{"the client", "the worker", "Redis", "Postgres"} {
		atMost(fmt.Sprintf("percent of a core that %d idle watchers add to %s, from %.2f", watchers, name, none[i]), many[i]-none[i], 1)
	}
}

// idleLoad gives the percent of a core that the client, the worker, Redis and Postgres use.
func (r *rig) idleLoad() (percent [4]float64) {
	const length = 10 * time.Second
	redisPID := int(number(regexp.MustCompile(`process_id:(\d+)`).FindStringSubmatch(r.redisInfo())[1]))
	r.settle()
	rows, _ := r.db.Query(r.Context(), "SELECT pid FROM pg_stat_activity WHERE application_name = 'dashback-sandbox'")
	backends, err := pgx.CollectRows(rows, pgx.RowTo[int])
	r.must(err)
	add := func(sign float64) {
		for i, pids := range [][]int{{os.Getpid()}, {r.worker.PID()}, {redisPID}, backends} {
			for _, pid := range pids {
				percent[i] += sign * 100 * cpu(pid).Seconds() / length.Seconds()
			}
		}
	}
	add(-1)
	time.Sleep(length)
	add(+1)
	return percent
}

func (r *rig) redisInfo() string {
	rdb, err := redisconn.Open(r.worker.RedisURL)
	r.must(err)
	defer rdb.Close()
	return rdb.Info(r.Context(), "server").Val()
}

func (r *rig) eventLatency() {
	next, stop := r.watch(r.Context(), "prompt")
	defer stop()
	host, command := &series{name: "the host's commit to its event"}, &series{name: "a command's reply to its event"}
	await := func(s *series, path string) {
		s.time(func() {
			event, err, _ := next()
			r.must(err)
			r.expect("the event", event.Path, path)
		})
		time.Sleep(rand.N(200 * time.Millisecond)) // Out of step with the worker's rounds.
	}
	for i := range 30 {
		r.exec("INSERT INTO modelvfs VALUES ('prompt', $1, '')", fmt.Sprint("host", i))
		await(host, fmt.Sprint("host", i))
		r.run("prompt", fmt.Sprint("touch own", i), "")
		await(command, fmt.Sprint("own", i))
	}
	table(host, command)
	atMost("ms to the slowest event", slices.Max(slices.Concat(host.samples, command.samples)), 1000)
}

func (r *rig) largeChange() {
	request := tasks.ChangesRequest{CompanyID: "large"}
	readAll := func(by, change string) {
		start, paths := time.Now(), map[string]bool{}
		for more, n := true, 0; more; {
			page, err := r.client.Changes(r.Context(), request)
			r.must(err)
			for _, event := range page.Events {
				r.expect("the change", event.Change, change)
				paths[event.Path] = true
			}
			n += len(page.Events)
			r.expect("the count of different paths", fmt.Sprint(len(paths)), fmt.Sprint(n))
			request.After, more = page.Cursor, page.More
		}
		r.expect("the count of events", fmt.Sprint(len(paths)), fmt.Sprint(*feedPaths))
		fmt.Printf("paging through %d paths that %s %s: %.0f ms\n", len(paths), by, change, ms(time.Since(start)))
	}
	r.exec("INSERT INTO modelvfs SELECT 'large', 'all/' || n / 100 || '/' || n, '' FROM generate_series(1, $1::int) n", *feedPaths)
	readAll("the host", "created")
	_, err := r.client.RemoveFile(r.Context(), tasks.FileRemoveRequest{CompanyID: "large", Path: "all"})
	r.must(err)
	readAll("one commit", "deleted")
}

// hostWrites compares one table in four schemas of one server. The last shows what announcing by NOTIFY would cost.
func (r *rig) hostWrites() {
	r.exec("CREATE SCHEMA old; CREATE SCHEMA new; CREATE SCHEMA bare; CREATE SCHEMA notifying")
	release1.StartWorker(r.B, "SANDBOX_DATABASE_URL="+r.worker.DatabaseURL+"&search_path=old").Stop()
	testworker.Start(r.B, "SANDBOX_DATABASE_URL="+r.worker.DatabaseURL+"&search_path=new").Stop()
	r.exec(`CREATE TABLE bare.modelvfs (LIKE new.modelvfs INCLUDING ALL); CREATE TABLE notifying.modelvfs (LIKE new.modelvfs INCLUDING ALL);
		CREATE FUNCTION notifying.send() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NOTIFY changes; RETURN NULL; END';
		CREATE TRIGGER send AFTER INSERT OR UPDATE OR DELETE ON notifying.modelvfs EXECUTE FUNCTION notifying.send()`)
	pool, err := pgxpool.New(r.Context(), r.worker.DatabaseURL+"&pool_max_conns=16")
	r.must(err)
	defer pool.Close()
	schemas := [][2]string{{"old", "release 1's trigger"}, {"new", "today's trigger"}, {"bare", "no trigger"}, {"notifying", "NOTIFY alone"}}
	const insert = "INSERT INTO @.modelvfs SELECT $1, 'f' || n, 'some text' FROM generate_series(1, %d) n"
	for _, work := range []struct {
		name, sql       string
		rounds, writers int
	}{
		{"insert 1", fmt.Sprintf(insert, 1), 500, 1},
		{"update 1", "UPDATE @.modelvfs SET content = 'other' WHERE company_id = $1", 500, 1},
		{"16 × insert 1", fmt.Sprintf(insert, 1), 100, 16},
		{"insert 5,000", fmt.Sprintf(insert, 5000), 7, 1},
		{"update 5,000", "UPDATE @.modelvfs SET content = 'other' WHERE company_id = $1", 7, 1},
	} {
		var all []*series
		for _, schema := range schemas {
			all = append(all, &series{name: work.name + ", " + schema[1]})
		}
		for round := range work.rounds {
			for i, schema := range schemas {
				all[i].time(func() {
					var writers errgroup.Group
					for writer := range work.writers {
						writers.Go(func() error {
							tag, err := pool.Exec(r.Context(), strings.Replace(work.sql, "@", schema[0], 1), fmt.Sprint(work.rounds, "-", round, "-", writer))
							r.expect("whether rows were written", fmt.Sprint(tag.RowsAffected() > 0), fmt.Sprint(err == nil))
							return err
						})
					}
					r.must(writers.Wait())
				})
			}
		}
		table(all...)
		atMost(all[1].name+" / release 1's", all[1].p50()/all[0].p50(), 1.3)
	}
}
