package queue

import (
	"context"
	"strings"
)

// asynqCancelChannel carries the ids of tasks that the dashboard cancels. asynq also cancels a handler's
// context when its own lease lapses, so only the channel tells that a person meant it.
const asynqCancelChannel = "asynq:cancel"

// listener acts on announcements. They only hasten what a renewal or a sweep would find, except for the
// dashboard's cancel, which asynq sends by pub/sub alone.
func (q *Queue) listener(ctx context.Context, s Service) {
	subscription := q.rdb.Subscribe(ctx, q.key("control"), asynqCancelChannel)
	messages := subscription.Channel()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
	for m := range messages {
		if m.Channel == asynqCancelChannel {
			q.cancelTask(ctx, m.Payload)
			continue
		}
		verb, subject, _ := strings.Cut(m.Payload, " ")
		company, _, _ := strings.Cut(subject, ":")
		for _, t := range q.turnsWhere(func(t *Turn) bool { return t.Task.CompanyID == company }) {
			poke(t.check)
		}
		switch verb {
		case "end":
			poke(q.due)
		case "purge":
			s.Purged(company)
		}
	}
}

func (q *Queue) cancelTask(ctx context.Context, taskID string) {
	for _, t := range q.turnsWhere(func(t *Turn) bool { return t.taskID == taskID }) {
		// The mark makes the cancel hold even if this worker dies before it stores the outcome.
		if err := q.run(ctx, cancelScript, t.Task.CompanyID, t.Task.ID).Err(); err != nil {
			q.cfg.Logger.Warn("could not record the dashboard's cancel", "error", err)
		}
		t.interrupt(Cancelled("operator"))
	}
}
