package system

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/dashback/sandbox/internal/testkit/testenv"
	"github.com/dashback/sandbox/internal/worker/image"
	"github.com/dashback/sandbox/tasks"
)

func (f *fleet) docker(stdin string, args ...string) {
	f.t.Helper()
	cmd := exec.Command("docker", args...)
	cmd.Env, cmd.Stdin = append(f.site.Env, "DOCKER_BUILDKIT=0"), strings.NewReader(stdin)
	if out, code := output(f.t, cmd); code != 0 {
		f.t.Fatalf("docker %s: %s", args, out)
	}
}

func TestAnExpiredRequestIsToldWhatItWaitedFor(t *testing.T) {
	t.Parallel()
	f, tag := newFleet(t), "dashback-sandbox:"+testenv.Name("test")
	f.docker("", "tag", image.DefaultTag, tag)
	w := f.start("SANDBOX_IMAGE=" + tag)
	expires := func(cause string) {
		t.Helper()
		if reply := f.run(tasks.Request{CompanyID: "acme", Command: "true", ExpiresAt: time.Now()}, tasks.StatusExpired); !strings.Contains(reply.Error.Message, cause) {
			t.Errorf("the reply says %q, and not %q", reply.Error.Message, cause)
		}
	}
	expires("had passed by Redis's clock when it arrived")

	ahead := f.send("acme", gated)
	open := f.running(w, "acme")
	expires("the company's other commands")
	open()
	f.wait(ahead, tasks.StatusCompleted)

	f.must(f.inspector.PauseQueue(f.site.Queue))
	expires("paused")
	f.must(f.inspector.UnpauseQueue(f.site.Queue))

	unready := func() bool { return len(f.keys("sandbox:{"+f.site.Queue+"}:v1:unready")) > 0 }
	f.docker("", "rmi", tag)
	testenv.Await(t, "the worker to say that it isn't ready", unready)
	expires("no worker was ready: ")
	expires(tag)
	f.start()
	testenv.Await(t, "the second worker to count", func() bool { return !unready() })
}

func TestTheInfoFollowsARebuiltImage(t *testing.T) {
	t.Parallel()
	f, tag := newFleet(t), "dashback-sandbox:"+testenv.Name("test")
	f.docker("", "tag", image.DefaultTag, tag)
	t.Cleanup(func() { f.docker("", "rmi", "--force", tag) })
	f.start("SANDBOX_IMAGE=" + tag)
	f.docker("FROM "+image.DefaultTag+"\nLABEL com.dashback.sandbox.tools=frobnicate", "build", "--quiet", "--tag", tag, "-")
	testenv.Await(t, "the new tool to be published", func() bool {
		return strings.Contains(f.rdb.Get(f.ctx(), "sandbox:{"+f.site.Queue+"}:v1:info").Val(), "frobnicate")
	})
}

func TestWorkersWithDifferentLimitsSaySo(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	w, odd := f.start(), f.start("SANDBOX_HISTORY_AGE=1h", "SANDBOX_CONCURRENCY=2")
	want := "SANDBOX_HISTORY_AGE is 168h0m0s here, but 1h0m0s on " + odd.Name
	w.AwaitLog(want + `"`)
	differing := func(count string) {
		testenv.Await(t, "the metric to be "+count, func() bool {
			_, page := w.Get(t, "/metrics")
			return strings.Contains(page, "\nsandbox_differing_limits "+count+"\n")
		})
	}
	differing("1")
	if out, code := output(t, f.site.Command("doctor")); code != 0 || !strings.Contains(out, "warn  workers") || !strings.Contains(out, want) {
		t.Errorf("the doctor exited %d:\n%s", code, out)
	}
	odd.Stop()
	differing("0")
}

func TestAWorkerOnAReadOnlyDatabaseIsNotReadyAndItsRequestsWait(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "SANDBOX_DATABASE_URL="+testenv.OwnPostgres(t).URL)
	w := f.start("SANDBOX_MAX_ATTEMPTS=1")
	f.sql("ALTER SYSTEM SET default_transaction_read_only = on")
	f.sql("SELECT pg_reload_conf()::text")
	testenv.Await(t, "the setting", func() bool { return f.sql("SHOW transaction_read_only") == "on" })
	ticket := f.send("acme", "echo x >> f")
	testenv.Await(t, "/readyz to give the reason", func() bool {
		code, page := w.Get(t, "/readyz")
		return code == 503 && strings.Contains(page, "read-only")
	})
	f.sql("ALTER SYSTEM RESET default_transaction_read_only")
	f.sql("SELECT pg_reload_conf()::text")
	f.wait(ticket, tasks.StatusCompleted)
	f.holds("acme", "f=x\n")
}
