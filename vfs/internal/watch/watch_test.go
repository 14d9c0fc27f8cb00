package watch

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnOverflowIsReportedOnceToEverySet(t *testing.T) {
	w, err := New[string](0)
	must(t, err)
	defer w.Close()
	noisy, quiet := w.NewSet(), w.NewSet()
	noisyDir, quietDir := t.TempDir(), t.TempDir()
	for dir, set := range map[string]*Set[string]{noisyDir: noisy, quietDir: quiet} {
		_, err := set.Add(dir, dir)
		must(t, err)
	}
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	must(t, err)
	queue, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(t, err)

	// Holding the lock is what a starved reader looks like.
	func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		must(t, os.WriteFile(noisyDir+"/0", nil, 0o600))
		for i := range queue/2 + 1 {
			must(t, os.Rename(noisyDir+"/"+strconv.Itoa(i%2), noisyDir+"/"+strconv.Itoa(1-i%2)))
		}
		must(t, os.WriteFile(quietDir+"/unheard", nil, 0o600))
	}()
	if !noisy.Take().Lost || !quiet.Take().Lost {
		t.Fatal("a set doesn't know that it has lost events")
	}

	must(t, os.WriteFile(quietDir+"/heard", nil, 0o600))
	if events := quiet.Take(); events.Lost || len(events.Touched) != 1 || !events.Touched[Place[string]{quietDir, "heard"}] {
		t.Fatalf("after the overflow: %+v", events)
	}
	if events := noisy.Take(); events.Lost || len(events.Touched) != 0 {
		t.Fatalf("another set's events: %+v", events)
	}
}
