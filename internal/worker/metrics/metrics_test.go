package metrics

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/dashback/sandbox/internal/testkit/testenv"
	"github.com/dashback/sandbox/tasks"
)

func healthy(t *testing.T) Sources {
	return Sources{
		QueueName: "q",
		Types:     []string{tasks.TypeExecute, tasks.TypeHistory, tasks.TypeDiff, tasks.TypeUndo, tasks.TypeRestore},
		Worker:    func() WorkerStats { return WorkerStats{1, 2, 3, 4, 5, 6, 7, 0, 0, 0, MemoryStats{}} },
		Queue: func(context.Context) (QueueStats, error) {
			return QueueStats{8, 9, 10, 11, time.Minute, time.Second}, nil
		},
		Ready: func(context.Context) error { return nil },
		Redis: testenv.Redis(t),
	}
}

func scrape(t *testing.T, m *Metrics, wantLines ...string) string {
	t.Helper()
	page := httptest.NewRecorder()
	m.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if page.Code != http.StatusOK {
		t.Fatalf("status %d: %s", page.Code, page.Body)
	}
	for _, line := range wantLines {
		if !strings.Contains(page.Body.String(), "\n"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	return page.Body.String()
}

func TestEventsAreCountedFromZeroUnderFixedLabels(t *testing.T) {
	m := New(Sources{Types: healthy(t).Types})
	m.Ended(tasks.TypeExecute, tasks.StatusCompleted, tasks.Timings{QueueMS: 500, HydrateMS: 250, RunMS: 2000, CommitMS: 125})
	m.Ended(tasks.TypeExecute, tasks.StatusExpired, tasks.Timings{QueueMS: 1000})
	m.Ended(tasks.TypeUndo, tasks.StatusCompleted, tasks.Timings{CommitMS: 1})
	m.Ended("the sender's\xff choice", tasks.StatusRejected, tasks.Timings{})
	m.Started("spare")
	m.TookOver(2)
	scrape(t, m,
		`sandbox_commands_total{status="completed",type="bash:execute"} 1`,
		`sandbox_commands_total{status="completed",type="workspace:undo"} 1`,
		`sandbox_commands_total{status="failed",type="bash:execute"} 0`,
		`sandbox_commands_total{status="rejected",type="unknown"} 1`,
		`sandbox_stage_seconds_sum{stage="queue"} 1.5`,
		`sandbox_stage_seconds_sum{stage="hydrate"} 0.25`,
		`sandbox_stage_seconds_sum{stage="run"} 2`,
		`sandbox_stage_seconds_count{stage="run"} 1`,
		`sandbox_stage_seconds_sum{stage="commit"} 0.125`,
		`sandbox_container_starts_total{kind="spare"} 1`,
		`sandbox_container_starts_total{kind="cold"} 0`,
		`sandbox_takeovers_total 2`)
}

func TestSourcesAreReadAtEachScrape(t *testing.T) {
	page := scrape(t, New(healthy(t)),
		`sandbox_running 1`, `sandbox_concurrency 2`, `sandbox_containers{kind="warm"} 3`, `sandbox_containers{kind="spare"} 4`,
		`sandbox_synced_bytes_total{direction="hydrate"} 5`, `sandbox_synced_bytes_total{direction="commit"} 6`, `sandbox_cache_bytes 7`,
		`sandbox_queue_depth{queue="q"} 8`, `sandbox_queue_pending{queue="q"} 9`, `sandbox_queue_companies{queue="q"} 10`,
		`sandbox_queue_workers{queue="q"} 11`, `sandbox_queue_oldest_seconds{queue="q"} 60`,
		`sandbox_queue_oldest_pending_seconds{queue="q"} 1`, `sandbox_ready 1`)
	if !regexp.MustCompile(`\nsandbox_redis_memory_used_bytes [1-9]`).MatchString(page) {
		t.Error("Redis's memory is missing")
	}
}

func TestAFailingSourceIsLeftOutRatherThanShownAsZero(t *testing.T) {
	sources, away := healthy(t), errors.New("away")
	sources.Queue = func(context.Context) (QueueStats, error) { return QueueStats{}, away }
	sources.Ready = func(context.Context) error { return away }
	_ = sources.Redis.Close()
	page := scrape(t, New(sources), "sandbox_ready 0", "sandbox_running 1")
	if strings.Contains(page, "sandbox_queue_") || strings.Contains(page, "sandbox_redis_") {
		t.Error(page)
	}
}

func TestPromtoolAcceptsTheMetricsAndTheAlertRules(t *testing.T) {
	page := scrape(t, New(healthy(t)))
	for _, args := range []string{"check metrics", "check rules alerts.yml", "test rules alerts_test.yml"} {
		cmd := exec.CommandContext(t.Context(), testenv.Promtool(), strings.Fields(args)...)
		cmd.Dir, cmd.Stdin = filepath.Join(testenv.Root(), "deploy"), strings.NewReader(page)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
}

func TestGrafanaTellsEachStateOfAProcessApart(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Title       string
			Targets     []struct{ Expr string }
			FieldConfig struct {
				Defaults struct {
					Mappings []struct{ Options json.RawMessage }
				}
			}
		}
	}
	data, _ := os.ReadFile(filepath.Join(testenv.Root(), "deploy", "grafana-dashboard.json"))
	if err := json.Unmarshal(data, &dashboard); err != nil {
		t.Fatal(err)
	}
	var expr string
	valueOf := map[string]string{}
	for _, panel := range dashboard.Panels {
		if panel.Title != "Readiness" {
			continue
		}
		expr = strings.ReplaceAll(panel.Targets[0].Expr, "$job", "sandbox")
		var states map[string]struct{ Text string }
		if err := json.Unmarshal(panel.FieldConfig.Defaults.Mappings[0].Options, &states); err != nil {
			t.Fatal(err)
		}
		for value, state := range states {
			valueOf[state.Text] = value
		}
	}
	test := fmt.Sprintf(`tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="sandbox", instance="well"}', values: 1}
      - {series: 'sandbox_ready{job="sandbox", instance="well"}', values: 1}
      - {series: 'up{job="sandbox", instance="sick"}', values: 1}
      - {series: 'sandbox_ready{job="sandbox", instance="sick"}', values: 0}
      - {series: 'up{job="sandbox", instance="dead"}', values: 0}
      - {series: 'up{job="sandbox", instance="dashboard"}', values: 1}
    promql_expr_test:
      - expr: %q
        exp_samples:
          - {labels: '{instance="well"}', value: %s}
          - {labels: '{instance="sick"}', value: %s}
          - {labels: '{instance="dead"}', value: %s}
          - {labels: '{instance="dashboard"}', value: %s}
`, expr, valueOf["ready"], valueOf["not ready"], valueOf["down"], valueOf["up"])
	file := filepath.Join(t.TempDir(), "test.yml")
	if err := os.WriteFile(file, []byte(test), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), testenv.Promtool(), "test", "rules", file).CombinedOutput(); err != nil || len(valueOf) != 4 {
		t.Errorf("with the states %v: %v\n%s", valueOf, err, out)
	}
}

func TestTheAlertsAndTheManualAgreeWithTheMetrics(t *testing.T) {
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(testenv.Root(), name))
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	page, rules, manual := scrape(t, New(healthy(t))), read("deploy/alerts.yml"), read("docs/operations.md")
	for _, name := range regexp.MustCompile(`sandbox_[a-z_]+`).FindAllString(rules, -1) {
		if !strings.Contains(page, "# TYPE "+name+" ") {
			t.Errorf("an alert uses %s, which doesn't exist", name)
		}
	}
	for _, match := range regexp.MustCompile(`(?:# TYPE|alert:) ([sS]andbox\w+)`).FindAllStringSubmatch(page+rules, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("docs/operations.md lacks %s", match[1])
		}
	}
}
