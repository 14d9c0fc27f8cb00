package executor

import (
	"os/exec"
	"slices"
	"testing"
	"time"
)

// BenchmarkWarmCommand interleaves bare bash with a warm command, direct and relayed by the engine, and reports the medians.
func BenchmarkWarmCommand(b *testing.B) {
	c, slow := newCompany(b, newPool(b, nil)), newCompany(b, newPool(b, relayed))
	cmd := Command{Script: "echo hi", Disk: Disk{Limit: Space{GiB, 250000}}}
	c.run(cmd)
	slow.run(cmd)
	var bare, sandboxed, inside, attached []time.Duration
	for b.Loop() {
		start := time.Now()
		out, err := exec.Command("/bin/bash", "-c", cmd.Script).Output()
		middle := time.Now()
		r := c.run(cmd)
		bare, sandboxed, inside = append(bare, middle.Sub(start)), append(sandboxed, time.Since(middle)), append(inside, r.Duration)
		if err != nil || r.Stdout != string(out) {
			b.Fatal(err, describe(r))
		}
		start = time.Now()
		slow.run(cmd)
		attached = append(attached, time.Since(start))
	}
	for unit, times := range map[string][]time.Duration{"bare-µs": bare, "sandbox-µs": sandboxed, "shell-µs": inside, "relayed-µs": attached} {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Microseconds()), unit)
	}
}
