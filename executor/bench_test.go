package executor

import (
	"os/exec"
	"slices"
	"testing"
	"time"
)

// BenchmarkWarmCommand interleaves a warm command with bare bash, and reports the medians.
func BenchmarkWarmCommand(b *testing.B) {
	c := newCompany(b, newPool(b, nil))
	cmd := Command{Script: "echo hi", Disk: Disk{Growth: Space{GiB, 250000}}}
	c.run(cmd)
	var bare, sandboxed, inside []time.Duration
	for b.Loop() {
		start := time.Now()
		out, err := exec.Command("/bin/bash", "-c", cmd.Script).Output()
		middle := time.Now()
		r := c.run(cmd)
		bare, sandboxed, inside = append(bare, middle.Sub(start)), append(sandboxed, time.Since(middle)), append(inside, r.Duration)
		if err != nil || r.Stdout != string(out) {
			b.Fatal(err, describe(r))
		}
	}
	for unit, times := range map[string][]time.Duration{"bare-µs": bare, "sandbox-µs": sandboxed, "shell-µs": inside} {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Microseconds()), unit)
	}
}
