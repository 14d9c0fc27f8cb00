package console

import (
	"context"
	"time"

	"github.com/dashback/sandbox/internal/inspect"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

const chartDays = 14

// usageChart has a bar for each day up to today.
type usageChart struct {
	Totals tasks.UsageTotals
	Bars   []bar
	Peak   int64
}

// bar has its Top as a percentage of the chart's height, from above.
type bar struct {
	tasks.UsageTotals
	Day time.Time
	Top float64
}

func readUsage(ctx context.Context, store *vfs.Store, company string) (chart usageChart, err error) {
	first := time.Now().UTC().AddDate(0, 0, 1-chartDays)
	var days []tasks.UsageGroup
	chart.Totals, days, err = inspect.Of(store).DailyUsage(ctx, company, first.Format(time.DateOnly))
	byDay := map[string]tasks.UsageTotals{}
	for _, day := range days {
		byDay[day.Name], chart.Peak = day.Totals, max(chart.Peak, day.Totals.Commands)
	}
	for i := range chartDays {
		b := bar{Day: first.AddDate(0, 0, i), Top: 100}
		if b.UsageTotals = byDay[b.Day.Format(time.DateOnly)]; b.Commands > 0 {
			b.Top = 94 - 94*float64(b.Commands)/float64(chart.Peak) // A quiet day still shows.
		}
		chart.Bars = append(chart.Bars, b)
	}
	return chart, err
}
