package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/jackc/pgx/v5"

	"github.com/dashback/sandbox/internal/testkit/release1"
	"github.com/dashback/sandbox/internal/testkit/testenv"
	"github.com/dashback/sandbox/tasks"
)

var soakCommands = flag.Int("soak", 100_000, "how many commands the soak sends, a hundred for each company")

// repeat runs work in closed loops for a while, and returns how often it ran.
func repeat(loops int, length time.Duration, work func(loop int)) float64 {
	var count atomic.Int64
	var wg sync.WaitGroup
	for loop := range loops {
		wg.Go(func() {
			for start := time.Now(); time.Since(start) < length; count.Add(1) {
				work(loop)
			}
		})
	}
	wg.Wait()
	return float64(count.Load())
}

// BenchmarkThroughput gives release 1's worker the same load, by turns, to compare what a command costs.
func BenchmarkThroughput(b *testing.B) {
	const companies, length, rounds = 16, 3 * time.Second, 3
	today := newRig(b)
	rigs := []*rig{rigOn(b, release1.StartWorker(b, "SANDBOX_SPARE_CONTAINERS=")), today}
	echo := func(r *rig) func(int) { return func(i int) { r.run(fmt.Sprint("c", i), "echo hi", "hi\n") } }
	for _, r := range rigs {
		repeat(companies, time.Second, echo(r))
	}
	today.settle()
	var spawns float64
	var commands [2]float64
	var spent [2][16]float64
	for range rounds {
		spawns += repeat(companies, length, func(int) { today.bareBash() })
		for i, r := range rigs {
			before := r.costs()
			commands[i] += repeat(companies, length, echo(r))
			for j, cost := range r.costs() {
				spent[i][j] += cost.amount - before[j].amount
			}
		}
	}
	seconds := rounds * length.Seconds()
	fmt.Printf("a second: bare bash %.0f, release 1 %.0f, today %.0f\n", spawns/seconds, commands[0]/seconds, commands[1]/seconds)
	fmt.Printf("%9s %9s   for each command\n", "release 1", "today")
	for j, cost := range today.costs() {
		fmt.Printf("%9.2f %9.2f   %s\n", spent[0][j]/commands[0], spent[1][j]/commands[1], cost.name)
	}
	const redisTime = 1
	atLeast("percent of bare bash's rate", 100*commands[1]/spawns, 40)
	atMost("Redis's time, today / release 1", spent[1][redisTime]/commands[1]/(spent[0][redisTime]/commands[0]), 0.5)
}

type cost struct {
	name   string
	amount float64
}

func (r *rig) costs() []cost {
	rdb := testenv.Redis(r)
	info := rdb.Info(r.Context(), "everything").Val()
	fact := func(pattern string) (total float64) {
		for _, match := range regexp.MustCompile(`(?m)^`+pattern+`([\d.]+)`).FindAllStringSubmatch(info, -1) {
			total += number(match[1])
		}
		return total
	}
	var wal, writes float64
	r.must(r.db.QueryRow(r.Context(), `SELECT (pg_current_wal_lsn() - '0/0')::float8, txid_current()::float8`).Scan(&wal, &writes))
	return []cost{
		{"ms of the worker's processor time", ms(cpu(r.worker.PID()))},
		{"ms of Redis's", 1000 * fact(`used_cpu_(?:sys|user):`)},
		{"ms of Postgres's", ms(r.postgresTime())},
		{"Redis scripts", fact(`cmdstat_evalsha:calls=`)},
		{"Redis commands, those in scripts included", fact(`total_commands_processed:`)},
		{"bytes of Redis's memory", fact(`used_memory:`)},
		{"Postgres write transactions", writes},
		{"bytes of Postgres's log", wal},
	}
}

// postgresTime is the processor time of the server's present processes.
func (r *rig) postgresTime() (total time.Duration) {
	rows, _ := r.db.Query(r.Context(), `SELECT pid FROM pg_stat_activity`)
	pids, err := pgx.CollectRows(rows, pgx.RowTo[int])
	r.must(err)
	for _, pid := range pids {
		total += cpu(pid)
	}
	return total
}

func BenchmarkAffinity(b *testing.B) {
	const companies, rounds = 12, 50
	r := newRig(b)
	r.worker.Peer("SANDBOX_SPARE_CONTAINERS=")
	r.settle()
	atMost("moves between two workers, over 200 queued commands of one company", r.movesInABacklog(), 4)

	r.worker.Peer("SANDBOX_SPARE_CONTAINERS=")
	last := map[int]string{}
	for i := range companies {
		r.settle()
		last[i] = r.run(fmt.Sprint("c", i), "echo hi", "hi\n").Worker
	}
	r.settle()
	stayed := 0.0
	for n := range companies * rounds {
		i := n % companies
		worker := r.run(fmt.Sprint("c", i), "echo hi", "hi\n").Worker
		if worker == last[i] {
			stayed++
		}
		last[i] = worker
		time.Sleep(time.Duration(n%20) * time.Millisecond)
	}
	atLeast("percent of follow-ups on the company's last worker, of 3", 100*stayed/(companies*rounds), 90)
}

func BenchmarkIdle(b *testing.B) {
	const warm, length = 50, 20 * time.Second
	r := newRig(b)
	for i := range warm {
		r.run(fmt.Sprint("c", i), "echo hi | tee f", "hi\n")
	}
	r.settle()
	r.expect("the count of warm containers", fmt.Sprint(r.metric(`sandbox_containers.*warm`)), fmt.Sprint(warm))
	before := cpu(r.worker.PID())
	time.Sleep(length)
	atMost("percent of a core", 100*(cpu(r.worker.PID())-before).Seconds()/length.Seconds(), 1)
	atMost("MiB resident", r.metric("process_resident_memory_bytes")/(1<<20), 100)

	api := r.engine()
	list, err := api.ContainerList(b.Context(), container.ListOptions{})
	r.must(err)
	var sizes []float64
	for _, c := range list {
		if slices.ContainsFunc(c.Mounts, func(m container.MountPoint) bool { return strings.HasPrefix(m.Source, r.worker.Root) }) {
			response, err := api.ContainerStatsOneShot(b.Context(), c.ID)
			r.must(err)
			var stats container.StatsResponse
			r.must(json.NewDecoder(response.Body).Decode(&stats))
			r.must(response.Body.Close())
			sizes = append(sizes, float64(stats.MemoryStats.Usage)/(1<<20))
		}
	}
	atMost("MiB in the median container's cgroup", quantile(sizes, 0.5), 10)
}

// BenchmarkCrowd has four times as many companies as warm containers take turns of ten commands.
func BenchmarkCrowd(b *testing.B) {
	const warm = 8
	r := newRig(b, fmt.Sprint("SANDBOX_WARM_CONTAINERS=", warm))
	for _, pace := range []time.Duration{500 * time.Millisecond, 0} {
		firsts, others := &series{name: fmt.Sprint("a turn's first, ", pace, " between turns")}, &series{name: "the rest of the turn"}
		for turn := range 2 * 4 * warm {
			echo := func() *tasks.Reply { return r.run(fmt.Sprint("c", turn%(4*warm)), "echo hi", "hi\n") }
			firsts.timeReply(echo)
			for range 9 {
				others.timeReply(echo)
			}
			time.Sleep(pace)
		}
		table(others, firsts)
	}
}

// BenchmarkSoak visits each company twice, for fifty commands.
func BenchmarkSoak(b *testing.B) {
	const turn, loops, steps = 50, 4, 10
	r := newRig(b)
	turns := *soakCommands / turn
	fmt.Printf("%9s %8s %12s %12s %11s %11s %10s\n", "commands", "seconds", "resident MiB", "descriptors", "goroutines", "containers", "cache KiB")
	start := time.Now()
	for step := range steps {
		var wg sync.WaitGroup
		for loop := range loops {
			wg.Go(func() {
				for n := step*turns/steps + loop; n < (step+1)*turns/steps; n += loops {
					for i := range turn {
						r.run(fmt.Sprint("c", n%(turns/2)), fmt.Sprintf("echo %d > f%d; echo hi", n, i%10), "hi\n")
					}
				}
			})
		}
		wg.Wait()
		r.settle()
		descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", r.worker.PID()))
		containers, err := r.worker.Containers()
		r.must(err)
		disk, _ := exec.Command("du", "-sk", r.worker.Root).Output()
		fmt.Printf("%9d %8.0f %12.0f %12d %11.0f %11d %10s\n", (step+1)*turns/steps*turn, time.Since(start).Seconds(),
			r.metric("process_resident_memory_bytes")/(1<<20), len(descriptors), r.metric("go_goroutines"), containers, strings.Fields(string(disk))[0])
	}
}
