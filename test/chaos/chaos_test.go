// Package chaos injects faults into a loaded fleet, and then checks its history against the guarantees.
// Its defaults make the short run of `make test`; `make chaos` makes the full one.
package chaos

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	seed      = flag.Uint64("seed", 1, "the seed of the load and the fault schedule")
	commands  = flag.Int("commands", 400, "how many commands to send, and more until every kind of fault has come")
	companies = flag.Int("companies", 5, "how many companies send them")
	workers   = flag.Int("workers", 3, "how many workers run them")
	rate      = flag.Float64("rate", 20, "commands a second, over all companies")
	lease     = flag.Duration("lease", 2*time.Second, "the workers' SANDBOX_LEASE")
	ownEngine = flag.Bool("engine", false, "run a Docker engine of its own, and restart that too; needs root")
	without   = flag.String("without", "", `take out "fence" or "outcome", and pass only if the checker then finds violations`)
)

func TestTheGuaranteesHoldUnderFaults(t *testing.T) {
	f := newFleet(t)
	if *without != "" {
		f.sabotage(*without)
	}
	idle := f.goroutines()

	l := startLoad(f)
	injected := f.injectUntil(l.sent, l.covered, rand.New(rand.NewPCG(*seed, 0)))
	l.await()
	l.askAgain()

	violations := check(l.requests(), f.logs())
	if *without == "" {
		violations = slices.Concat(violations, checkProgress(l.requests()), f.checkTakeovers(), f.leftovers(idle))
	}
	statuses := map[string]int{}
	for _, r := range l.requests() {
		if len(r.replies) > 0 {
			statuses[fmt.Sprintf("%s/committed=%v", r.replies[0].Status, r.replies[0].Committed)]++
		}
	}
	t.Logf("seed %d: %d commands, %d companies, %d workers", *seed, len(l.requests()), *companies, *workers)
	t.Logf("faults: %s", tally(injected))
	t.Logf("replies: %s", tally(statuses))
	t.Logf("takeovers after kill -9, with a lease of %v: %v", *lease, slices.Sorted(slices.Values(f.takeovers)))
	t.Logf("violations: %d", len(violations))
	for _, v := range violations[:min(len(violations), 10)] {
		t.Log("  ", v)
	}
	if *without != "" {
		if len(violations) == 0 {
			t.Errorf("the checker found nothing wrong without the %s", *without)
		}
	} else if len(violations) > 0 {
		t.Fail()
	}
}

func tally(counts map[string]int) string {
	text := ""
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		text += fmt.Sprintf("%s ×%d, ", name, counts[name])
	}
	return text[:max(0, len(text)-2)]
}
