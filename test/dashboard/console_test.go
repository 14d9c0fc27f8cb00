package dashboard

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/dashback/sandbox/internal/testkit/testenv"
	"github.com/dashback/sandbox/internal/testkit/testworker"
	"github.com/dashback/sandbox/tasks"
)

var consoleScreenshot = flag.String("console-screenshot", "", "write a picture of a command's page to this file")

func TestConsole(t *testing.T) {
	database := testenv.DatabaseURL(t)
	link := testenv.NewProxy(t, database)
	d := start(t, "SANDBOX_CONSOLE=true", "SANDBOX_DASHBOARD_WRITABLE=true", "SANDBOX_WORKER_NAME=worker-1", "SANDBOX_DATABASE_URL="+link.URL)
	b := openBrowser(t)
	do(t, b, chromedp.EmulateViewport(1280, 800))
	for _, c := range []struct {
		name string
		run  func(*testing.T, deployment, *browser)
	}{
		{"empty states and wrong addresses say what is the matter", explainsWhatIsMissing},
		{"a search leads to the command that broke a file, and an undo mends it once", findsAndUndoes},
		{"a preview binds, and a conflict can be left out", bindsPreviews},
		{"a file's versions can be downloaded and restored", showsVersions},
		{"a draft is merged or discarded as it was shown, on its own terms", reviewsDrafts},
		{"a job is shown as running until it ends, and its end is no second run", followsJobs},
		{"a folder that is gone offers no download, and comes back even if it was empty", bringsFoldersBack},
		{"all that a command controls stays text", keepsEverythingText},
		{"a large change and a long output come in pieces", boundsPages},
		{"the fleet shows who runs, waits and expired, and cancels while paused", showsTheFleet},
		{"asynqmon links back, and its records are true", agreesWithAsynqmon},
		{"it acts behind a TLS proxy, and for no other origin", worksBehindTLS},
		{"alone and read-only, it says what is down", func(t *testing.T, d deployment, b *browser) { saysWhatIsDown(t, d, b, database, link) }},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, d, b) })
	}
}

func explainsWhatIsMissing(t *testing.T, d deployment, b *browser) {
	b.visit(t, d.console("/"), "taking work", "worker-1", "Nothing is running or waiting", "No company has run a command yet")
	if b.background(t, "dark") == b.background(t, "light") {
		t.Error("light and dark look the same")
	}
	b.submit(t, "q", "nobody", "No company with a history begins with that")
	b.choose(t, "look at nobody's", "It is empty")
	b.choose(t, "History", "The history has no command")
	for path, want := range map[string]struct {
		status int
		text   string
	}{
		"/companies/nobody/commands/x":              {404, "nobody has no command x"},
		"/companies/nobody/drafts/x":                {404, "nobody has no draft x"},
		"/companies/no%20body":                      {404, "be a company"},
		"/companies/nobody/else":                    {404, "no such page"},
		"/companies/nobody/download?path=x":         {404, "x"},
		"/companies/nobody/files?path=../x":         {400, "path"},
		"/companies/nobody?cursor=x":                {400, "cursor is not one"},
		"/companies/nobody?since=noon":              {400, "is not a time"},
		"/companies/nobody?status=x":                {400, "is not a status"},
		"/companies/nobody?path=%00":                {400, "path"},
		"/companies/nobody?user=%00%ff&session=%ff": {200, "No command matches"},
		"/?q=%00%ff":                                {200, "No company with a history"},
	} {
		page, _ := fetch(t, "GET", d.console(path), want.status)
		_, content, _ := strings.Cut(page, "<main")
		wantText(t, content, want.text)
	}
}

func findsAndUndoes(t *testing.T, d deployment, b *browser) {
	const sales = "region,month,total\nnorth,2026-10,48200\nnorth,2026-11,51900\nsouth,2026-10,39750\nwest,2026-10,27400\n"
	d.run(t, tasks.Request{CompanyID: "acme", UserID: "user-17", Command: "head -c 999 /dev/zero > chart.png", Files: map[string][]byte{"data/sales.csv": []byte(sales)}})
	d.run(t, tasks.Request{CompanyID: "acme", UserID: "user-17", Command: "grep refund data/sales.csv"})
	d.run(t, tasks.Request{CompanyID: "acme", UserID: "user-42", Session: "chat-94", Command: "true"})
	d.run(t, tasks.Request{
		CompanyID: "acme", ID: "call-7f3a91", UserID: "user-42", Session: "chat-94", Meta: map[string]string{"ticket": "4821"},
		Command: "sed -i '/^south/d; s/51900/5190/' data/sales.csv\nrm chart.png && wc -l data/sales.csv",
	})
	b.requested()
	b.visit(t, d.console("/"))
	text := b.submit(t, "q", "acme", "exit 1", "chat-94", "chart.png", "up to 4 a day")
	if strings.Index(text, "sed -i") > strings.Index(text, "grep refund") {
		t.Errorf("the newest isn't first:\n%s", text)
	}
	wantNoText(t, b.submit(t, "path", "data", "sed -i", "head -c"), "grep refund")
	wantNoText(t, b.submit(t, "user", "user-42", "sed -i"), "head -c")
	b.visit(t, d.console("/companies/acme?status=failed"), "No command matches")
	soon := time.Now().UTC().Add(time.Hour).Format("2006-01-02T15:04")
	b.visit(t, d.console("/companies/acme?until="+soon), "sed -i")
	b.visit(t, d.console("/companies/acme?since="+soon), "No command matches")

	b.submit(t, "q", "call-7f3a91", "4 data/sales.csv", "binary file", "hydrate", "4821")
	lines := call[string](t, b, `() => ['.removed', '.added'].map(c => [...document.querySelectorAll('.diff ' + c + ' span')].map(s => s.innerText)).join(' > ')`)
	if lines != "north,2026-11,51900,south,2026-10,39750 > north,2026-11,5190" {
		t.Errorf("the diff has %s", lines)
	}
	if *consoleScreenshot != "" {
		do(t, b, chromedp.EmulateViewport(1280, 720, chromedp.EmulateScale(1.5)))
		if err := os.WriteFile(*consoleScreenshot, do(t, b, chromedp.CaptureScreenshot()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if call[bool](t, b, `() => Object.assign(document.querySelector('.digest'), { innerText: 'sha256:' + '0'.repeat(12) }).offsetHeight > 30`) {
		t.Error("a wide digest takes two lines")
	}
	b.choose(t, "Undo", "it changed nothing", "Would change 2 files")
	if now, _ := fetch(t, "GET", d.console("/companies/acme/download?path=data/sales.csv"), 200); now == sales {
		t.Error("the preview changed the file")
	}
	apply := b.focus(t, "Apply this undo")
	b.choose(t, "Apply this undo", "Changed 2 files")
	fetch(t, "POST", apply, 200)
	if now, _ := fetch(t, "GET", d.console("/companies/acme/download?path=data/sales.csv"), 200); now != sales {
		t.Errorf("after the undo the file is %q", now)
	}
	history, err := d.client.History(t.Context(), tasks.HistoryRequest{CompanyID: "acme", ByUser: "console", WithMeta: map[string]string{"console": "undo"}})
	if err != nil || len(history.History) != 2 || !history.History[0].Committed || history.History[1].Committed {
		t.Errorf("the history must have the console's preview and its one undo: %+v, %v", history, err)
	}
	for _, url := range b.requested() {
		if !strings.HasPrefix(url, d.console("/")) && !strings.HasPrefix(url, "data:") { // The latter is the date picker's icon.
			t.Errorf("a page asked for %s", url)
		}
	}
}

func bindsPreviews(t *testing.T, d deployment, b *browser) {
	run := func(id, command string) { d.run(t, tasks.Request{CompanyID: "globex", ID: id, Command: command}) }
	run("first", "echo 1 | tee a b")
	run("second", "echo 2 | tee a b")
	b.visit(t, d.console("/companies/globex/commands/second"))
	b.choose(t, "Restore to before this", "Would change 2 files")
	run("unseen", "echo 3 > b")
	b.choose(t, "Apply this restore", "rejected", "Preview again")
	d.wantFiles(t, "globex", "a:2 b:3")

	b.visit(t, d.console("/companies/globex/commands/second"))
	wantNoText(t, b.choose(t, "Undo", "undo_conflict"), "Restore to before this")
	b.choose(t, "Preview without those", "1 path", "Would change 1 file")
	b.choose(t, "Apply this undo", "Changed 1 file")
	d.wantFiles(t, "globex", "a:1 b:3")
}

func showsVersions(t *testing.T, d deployment, b *browser) {
	run := func(command string) string {
		return d.run(t, tasks.Request{CompanyID: "hooli", Command: command}).Stdout
	}
	sum := run("mkdir docs; head -c 1500000 /dev/urandom | tee docs/a.bin | sha256sum")
	run("echo plain > docs/a.bin; echo stays > b")
	b.visit(t, d.console("/companies/hooli/files"))
	b.choose(t, "docs/")
	b.choose(t, "a.bin", "plain", "urandom")
	content, header := fetch(t, "GET", b.focus(t, "↓ before"), 200)
	if !strings.HasPrefix(sum, fmt.Sprintf("%x", sha256.Sum256([]byte(content)))) || header.Get("Content-Disposition") != "attachment; filename=a.bin" {
		t.Errorf("the download has %d bytes, and %v", len(content), header)
	}
	b.choose(t, "Back to before", "Would change 1 file")
	b.choose(t, "Apply this restore", "Changed 1 file")
	b.choose(t, "docs/a.bin", "A binary file", "1.4 MiB")
	if got := run("sha256sum < docs/a.bin; cat b"); got != sum+"stays\n" {
		t.Errorf("after the restore: %s", got)
	}
}

func reviewsDrafts(t *testing.T, d deployment, b *browser) {
	inDraft := tasks.Request{CompanyID: "initech", Session: "rewrite", Draft: true, Access: tasks.Access{Hidden: []string{"secrets/"}}}
	draft := func(command string) {
		inDraft.Command = command
		d.run(t, inDraft)
	}
	draft("echo drafted > a")
	b.visit(t, d.console("/companies/initech"), "1 changed")
	b.choose(t, "rewrite", "drafted", "secrets/")
	draft("echo unseen > b")
	stale := b.focus(t, "Merge 1 file")
	fetch(t, "POST", strings.Replace(stale, "/merge?", "/discard?", 1), 409)
	b.choose(t, "Merge 1 file", "no longer those that were shown")
	d.run(t, tasks.Request{CompanyID: "initech", Command: "echo theirs > b"})
	b.visit(t, d.console("/companies/initech/drafts/rewrite"), "1 conflict")
	b.choose(t, "Merge, keeping the company's", "merge rewrite", "console", "Changed 1 file")

	draft("echo unwanted > c")
	b.visit(t, d.console("/companies/initech/drafts/rewrite"), "unwanted")
	if content, _ := fetch(t, "GET", b.focus(t, "↓ the draft's"), 200); content != "unwanted\n" {
		t.Errorf("the draft's file is %q", content)
	}
	b.focus(t, "Discard…")
	do(t, b, chromedp.KeyEvent(kb.Enter))
	b.choose(t, "Discard them", "A merge would change nothing")
	d.wantFiles(t, "initech", "a:drafted b:theirs")

	inDraft.Command, inDraft.YieldMS = "sleep 600 # a job", 1
	d.want(t, d.send(t, inDraft), tasks.StatusYielded)
	b.visit(t, d.console("/companies/initech"), "sleep 600 # a job", "in rewrite")
	b.choose(t, "sleep 600", "still running", "sleep 600 # a job")
}

func followsJobs(t *testing.T, d deployment, b *browser) {
	d.want(t, d.send(t, tasks.Request{CompanyID: "wayne", ID: "server", Session: "chat", YieldMS: 1, Command: "sleep 600"}), tasks.StatusYielded)
	wantNoText(t, b.visit(t, d.console("/companies/wayne/commands/server"), "still running, as a job in the session chat"), "its end", "Ended")
	if _, err := d.client.KillJob(t.Context(), tasks.JobKillRequest{CompanyID: "wayne", Session: "chat", Job: "server"}); err != nil {
		t.Fatal(err)
	}
	testenv.Await(t, "the job's end to show", func() bool {
		page, _ := fetch(t, "GET", d.console("/companies/wayne/commands/server"), 200)
		return !strings.Contains(page, "still running")
	})
	b.visit(t, d.console("/companies/wayne/commands/server"))
	b.choose(t, "its end", "cancelled")
	if text := b.choose(t, "History"); strings.Count(text, "sleep 600") != 2 || strings.Count(text, "job's end") != 1 {
		t.Errorf("the history must have the command and its job's end:\n%s", text)
	}
}

func bringsFoldersBack(t *testing.T, d deployment, b *browser) {
	run := func(id, command string) string {
		return d.run(t, tasks.Request{CompanyID: "wonka", ID: id, Command: command}).Stdout
	}
	run("make", "mkdir docs empty; echo 1 > docs/a")
	run("remove", "rm -r docs")
	run("remove-empty", "rmdir empty")
	wantNoText(t, b.visit(t, d.console("/companies/wonka/files?path=docs"), "rm -r docs", "a folder"), "↓")
	b.choose(t, "Back to before")
	b.choose(t, "Apply this restore", "Changed 1 file")
	b.visit(t, d.console("/companies/wonka/commands/remove-empty"))
	b.choose(t, "Undo", "no file to revert")
	b.choose(t, "Apply this undo", "completed")
	if got := run("look", "echo */ docs/*"); got != "docs/ empty/ docs/a\n" {
		t.Errorf("the workspace has %q", got)
	}
}

func keepsEverythingText(t *testing.T, d deployment, b *browser) {
	const html = `"'><img id=planted src=x>`
	d.run(t, tasks.Request{
		CompanyID: "umbrella", ID: "..", UserID: html, Meta: map[string]string{html: html}, Env: map[string]string{"HTML": html},
		Command: `echo "$HTML" | tee "$HTML"$'\n\xff.html' /dev/stderr; ln -s "$HTML" link # ` + html,
	})
	b.visit(t, d.console("/companies/umbrella"), html)
	if text := b.choose(t, "echo", "Standard error"); strings.Count(text, html) < 8 {
		t.Errorf("the page lacks some of the text:\n%s", text)
	}
	for _, label := range []string{"Download", "↓ after"} {
		content, header := fetch(t, "GET", b.focus(t, label), 200)
		if content != html+"\n" || header.Get("Content-Type") != "application/octet-stream" || !strings.HasPrefix(header.Get("Content-Disposition"), "attachment") {
			t.Errorf("%s gave %q, with %v", label, content, header)
		}
	}
	b.choose(t, "Files", "→ "+html)
	b.choose(t, html, "Versions")
	b.choose(t, "Back to before")
	b.choose(t, "Apply this restore", "1 deleted")
	b.visit(t, d.console("/?q="+url.QueryEscape(html)), html)
	b.visit(t, d.console("/companies/umbrella?user="+url.QueryEscape(html)), "echo")
	if _, header := fetch(t, "GET", d.console("/"), 200); !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'; style-src 'sha256-") {
		t.Errorf("the policy is %q", header.Get("Content-Security-Policy"))
	}
}

func boundsPages(t *testing.T, d deployment, b *browser) {
	d.run(t, tasks.Request{CompanyID: "stark", ID: "many", TimeoutMS: 120_000, Command: "seq 100000; seq 20000 > a; seq 10000 19998 | xargs touch; mv a 0"})
	page, _ := fetch(t, "GET", d.console("/companies/stark/commands/many"), 200)
	if len(page) > 600<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
	b.visit(t, d.console("/companies/stark"), "and 9,998 more")
	b.choose(t, "seq", "Changed 10,000 files", "more, which the download has", "15,001 more lines", "10048")
	wantNoText(t, b.choose(t, "Next", "This page has 50 of 10,000 files"), "15,001 more lines")
	b.visit(t, d.console("/companies/stark/files"), "10198")
	wantNoText(t, b.choose(t, "Next", "10199"), "10198")
}

func showsTheFleet(t *testing.T, d deployment, b *browser) {
	d.want(t, d.send(t, tasks.Request{CompanyID: "globex", Command: "echo late", ExpiresAt: time.Now().Add(-time.Hour)}), tasks.StatusExpired)
	running := d.block(t, tasks.Request{CompanyID: "globex", ID: "running"})
	waiting := d.send(t, tasks.Request{CompanyID: "globex", ID: "waiting", Command: "echo behind"})
	testenv.Await(t, "the slot to show", func() bool {
		page, _ := fetch(t, "GET", d.console("/"), 200)
		return strings.Contains(page, "1 of 8")
	})
	b.visit(t, d.console("/"), "running on worker-1", "sleep 600", "waiting behind 1", "echo behind", "echo late", "waited past expires_at")

	// An action that has to wait is not given up with its form.
	queued, _ := fetch(t, "POST", d.console("/companies/globex/actions/restore?command_id=second&id=queued"), 200)
	wantText(t, queued, "has not ended yet", "behind 2")

	if err := d.inspector.PauseQueue(d.Queue); err != nil {
		t.Fatal(err)
	}
	b.visit(t, d.console("/companies/globex/commands/first"))
	b.choose(t, "Undo", "Nothing was done", "The queue is paused")
	b.submit(t, "q", "waiting", "has not ended yet", "echo behind")
	for _, id := range []string{"waiting", "running"} {
		b.visit(t, d.console("/"), "The queue is paused")
		b.choose(t, "Cancel "+id)
	}
	d.want(t, waiting, tasks.StatusCancelled)
	d.want(t, running, tasks.StatusCancelled)
	if err := d.inspector.UnpauseQueue(d.Queue); err != nil {
		t.Fatal(err)
	}
	d.wantFiles(t, "globex", "a:1 b:3")
	b.visit(t, d.console("/companies/globex/commands/queued"), "This is a preview")
}

func agreesWithAsynqmon(t *testing.T, d deployment, b *browser) {
	running := d.block(t, tasks.Request{CompanyID: "globex", ID: "blocker"})
	deleted := d.send(t, tasks.Request{CompanyID: "globex", ID: "deleted", UserID: "user-9", Command: "echo unwanted", TimeoutMS: 10_000})
	scheduled, err := d.inspector.ListScheduledTasks(d.Queue)
	if err != nil || len(scheduled) != 1 {
		t.Fatalf("scheduled: %v, %v", scheduled, err)
	}
	api := d.home() + "api/queues/" + d.Queue
	task, _ := fetch(t, "GET", api+"/tasks/"+scheduled[0].ID, 200)
	wantText(t, task, `"timeout_seconds":10,`)
	fetch(t, "DELETE", api+"/scheduled_tasks/"+scheduled[0].ID, 204)
	d.want(t, deleted, tasks.StatusCancelled)
	if err := d.client.Cancel(t.Context(), running); err != nil {
		t.Fatal(err)
	}
	d.want(t, running, tasks.StatusCancelled)
	if summary, err := d.inspector.GetTaskInfo(d.Queue, "globex:deleted"); err != nil || summary.Timeout != 10*time.Second {
		t.Errorf("its record is %+v, %v", summary, err)
	}
	if info, err := d.inspector.GetQueueInfo(d.Queue); err != nil || info.FailedTotal != 1 {
		t.Errorf("the one expiry must count as failed: %+v, %v", info, err)
	}

	b.visit(t, d.console("/"))
	b.submit(t, "q", scheduled[0].ID, "echo unwanted", "user-9", "cancelled")
	b.open(t, b.focus(t, "Queue in asynqmon"), "Queue state")
	b.choose(t, "Console", "Workers ready")
}

func worksBehindTLS(t *testing.T, d deployment, b *browser) {
	alone := testworker.Prepare(t, append(d.Shared(), "SANDBOX_CONSOLE=true", "SANDBOX_DASHBOARD_WRITABLE=true", "SANDBOX_DASHBOARD_PASSWORD=open-sesame")...)
	alone.Launch(alone.Command("dashboard"))
	proxy := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: alone.HTTPAddr}))
	defer proxy.Close()
	site := strings.Replace(proxy.URL, "127.0.0.1", "rebound.test", 1)
	other := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<!doctype html><p>elsewhere") }))
	defer other.Close()

	d.run(t, tasks.Request{CompanyID: "hooli", ID: "proxied", Command: "rm -r docs; echo gone > b"})
	// The first visit leaves the password with the browser, as its prompt would.
	do(t, b, chromedp.Navigate(strings.Replace(site, "://", "://ops:open-sesame@", 1)+"/queues/robots.txt"))
	b.visit(t, site)
	b.submit(t, "q", "proxied", "rm -r docs")
	b.choose(t, "Undo", "This is a preview")
	apply := b.focus(t, "Apply this undo")
	preview := call[string](t, b, `() => location.href`)
	if !strings.HasPrefix(preview, site) {
		t.Errorf("the browser has left the proxy for %s", preview)
	}

	b.open(t, other.URL, "elsewhere")
	wantText(t, b.navigate(t, chromedp.Evaluate[chromedp.Void](
		`document.body.appendChild(Object.assign(document.createElement('form'), { method: 'POST', action: '`+apply+`' })).submit()`)), "cross-origin request")
	d.wantFiles(t, "hooli", "b:gone")
	b.visit(t, preview)
	b.choose(t, "Apply this undo", "Changed 2 files")
}

func saysWhatIsDown(t *testing.T, d deployment, b *browser, database string, workersLink *testenv.Proxy) {
	worker, postgres, redis := d.Worker, testenv.NewProxy(t, database), testenv.NewProxy(t, d.RedisURL)
	postgres.Cut()
	d.Worker = testworker.Prepare(t, "SANDBOX_QUEUE="+d.Queue, "SANDBOX_CONSOLE=true", "SANDBOX_DATABASE_URL="+postgres.URL, "SANDBOX_REDIS_URL="+redis.URL)
	d.Launch(d.Command("dashboard"))
	b.visit(t, d.console("/"), "worker-1", "Postgres could not be read", "read-only")
	fetch(t, "GET", d.console("/companies/acme"), 503)
	postgres.Mend()

	workersLink.Cut()
	testenv.Await(t, "the worker's fault to show", func() bool {
		page, _ := fetch(t, "GET", d.console("/"), 200)
		return strings.Contains(page, "No worker is ready")
	})
	b.visit(t, d.console("/"), "not ready", "Postgres")
	workersLink.Mend()
	worker.Stop()
	d.send(t, tasks.Request{CompanyID: "acme", Command: "echo stranded"})
	wantNoText(t, b.visit(t, d.console("/"), "No worker is running", "echo stranded"), "Cancel", "taking work")
	wantNoText(t, b.visit(t, d.console("/companies/acme/commands/call-7f3a91"), "south,2026-10"), "Undo")
	fetch(t, "POST", d.console("/companies/acme/actions/undo?command_id=call-7f3a91"), 405)
	fetch(t, "POST", d.console("/companies/acme/commands/any/cancel"), 405)

	redis.Cut()
	b.visit(t, d.console("/companies/acme"), "Redis could not be read", "sed -i")
	wantNoText(t, b.visit(t, d.console("/"), "Redis could not be read", "echo late"), "taking work")
}
