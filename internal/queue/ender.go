package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/dashback/sandbox/internal/backoff"
	"github.com/dashback/sandbox/tasks"
)

// Ending is a request that will not run, or not run again.
type Ending struct {
	// Task has no Body when the request is invalid or huge, or its asynq task was deleted.
	Task     tasks.Task
	Error    *tasks.Error
	Attempts int
	Waited   time.Duration
}

// ender answers cancelled, expired, rejected and given-up requests. It takes no slot, so they are answered
// promptly however busy the workers are.
func (q *Queue) ender(ctx context.Context, s Service) {
	var pause backoff.Pause
	for {
		select {
		case <-q.due:
		case <-ctx.Done():
			return
		}
		if err := q.endAllDue(ctx, s); err == nil {
			pause = backoff.Pause{}
		} else if pause.Wait(ctx) {
			q.cfg.Logger.Warn("could not end a request yet", "error", err)
		}
	}
}

func (q *Queue) endAllDue(ctx context.Context, s Service) error {
	for s.CanEnd() {
		due, err := q.run(ctx, dueScript).Slice()
		if errors.Is(err, redis.Nil) {
			return nil
		} else if err != nil {
			return err
		}
		text := func(i int) string { return due[i].(string) }
		e := Ending{Attempts: int(due[6].(int64)), Waited: micros(due[7].(int64))}
		e.Task, _ = tasks.Parse(text(2), payloadOf([]byte(text(8))), tasks.Limits{})
		e.Task.CompanyID, e.Task.ID, e.Task.Hash = text(0), text(1), text(3)
		e.Error = explain(text(4), text(5), e.Attempts)
		if err := s.End(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

func explain(reason, detail string, attempts int) *tasks.Error {
	message := detail
	switch reason {
	case string(tasks.StatusCancelled):
		return Cancelled(detail).Reply()
	case string(tasks.StatusExpired):
		message = "the request waited past expires_at, behind the company's other commands or for a free worker, " +
			"and did not run; send it again with a new id"
		if attempts > 0 {
			message = "the request lost its worker, and expires_at passed before it could start again; " +
				"no changes were kept; send it again with a new id"
		}
	case tasks.CodeWorkerLost:
		message = fmt.Sprintf("the request was given up after %s attempts that failed or lost their worker; "+
			"no changes were kept; check the workers' logs", detail)
	case tasks.CodeBacklogFull:
		message = "the company's backlog is at its limit of " + detail + "; send it again with a new id when earlier requests have finished"
	}
	return &tasks.Error{Code: reason, Message: message}
}

// payloadOf finds the payload in asynq's TaskMessage, whose Go type is private.
func payloadOf(message []byte) []byte {
	const payloadField = 2
	for len(message) > 0 {
		field, kind, n := protowire.ConsumeField(message)
		if n < 0 {
			break
		}
		if field == payloadField && kind == protowire.BytesType {
			payload, _ := protowire.ConsumeBytes(message[protowire.SizeTag(field):])
			return payload
		}
		message = message[n:]
	}
	return nil
}
