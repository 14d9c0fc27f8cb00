package client

import (
	"context"
	"errors"
	"iter"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/dashback/sandbox/internal/testkit/redistest"
	"github.com/dashback/sandbox/internal/testkit/release1"
	"github.com/dashback/sandbox/internal/testkit/testworker"
	"github.com/dashback/sandbox/tasks"
)

func TestWatchersFollowTheFeedThroughOutagesUnderRelease1sACL(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, release1.ProducerACL(t, "secret"))
	worker := testworker.Start(t, "SANDBOX_QUEUE=sandbox", "SANDBOX_REDIS_URL="+server.URL())
	c := connect(t, "redis://sandbox-producer:secret@"+server.Addr, patient)
	// It ends before a watcher would read unprompted, so a missed announcement fails the test.
	ctx, cancel := context.WithTimeout(t.Context(), feedCheckInterval/2-time.Second)
	defer cancel()
	db, err := pgx.Connect(ctx, worker.DatabaseURL)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close(context.Background())
	exec := func(sql string) {
		if _, err := db.Exec(ctx, sql); err != nil {
			t.Fatal(err)
		}
	}

	// More than a company may have reads.
	var watchers []func() (tasks.ChangeEvent, error, bool)
	for range 300 {
		next, stop := iter.Pull2(c.Watch(ctx, tasks.ChangesRequest{CompanyID: "acme"}))
		defer stop()
		watchers = append(watchers, next)
	}
	// allSee has every watcher wait while write runs.
	allSee := func(want string, write func()) {
		t.Helper()
		seen := make(chan string, len(watchers))
		for _, next := range watchers {
			go func() {
				event, err, _ := next()
				if refusal, ok := errors.AsType[*tasks.Error](err); ok {
					seen <- refusal.Code
				} else if err != nil {
					seen <- err.Error()
				} else {
					seen <- event.Change + " " + event.Path
				}
			}()
		}
		write()
		var wrong []string
		for range watchers {
			if got := <-seen; got != want {
				wrong = append(wrong, got)
			}
		}
		if wrong != nil {
			t.Fatalf("%d watchers got %q, want %q", len(wrong), wrong[0], want)
		}
	}
	allSee("created a", func() { exec("INSERT INTO modelvfs VALUES ('acme', 'a', '')") })
	allSee("modified a", func() { exec("UPDATE modelvfs SET content = 'new'") })
	allSee("created job", func() {
		wantReply(t, tasks.StatusYielded, "")(c.Run(ctx, tasks.Request{CompanyID: "acme", Session: "chat", ID: "job", Command: "read; touch job", YieldMS: 1}))
		wantReply(t, completed, "")(c.WriteJob(ctx, tasks.JobWriteRequest{CompanyID: "acme", Session: "chat", Job: "job", Stdin: "\n"}))
	})
	allSee("deleted a", func() {
		server.Stop()
		exec("DELETE FROM modelvfs WHERE path = 'a'")
		server.Restart()
	})
	allSee(tasks.CodeCursorExpired, func() {
		if out, err := worker.Command("purge", "--yes", "--company", "acme").CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
	})
}

func TestAWatchThatWasNeverAnsweredSaysWhy(t *testing.T) {
	t.Parallel()
	c := connect(t, redistest.Start(t).URL(), patient, func(s *settings) { s.noWorkerTimeout = 0 })
	firstError := func(ctx context.Context) error {
		for _, err := range c.Watch(ctx, tasks.ChangesRequest{CompanyID: "acme"}) {
			return err
		}
		return nil
	}
	wantOnly(t, firstError(t.Context()), ErrNoWorker)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantOnly(t, firstError(ended), context.Canceled)
	_ = c.Close()
	wantOnly(t, firstError(t.Context()), ErrClosed)
}
