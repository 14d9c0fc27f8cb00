package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/dashback/sandbox/internal/platform/backoff"
	"github.com/dashback/sandbox/tasks"
)

// shuffledCompanies have only the host's writes, in transactions that overlap.
var shuffledCompanies = []string{"shuffled0", "shuffled1"}

// follower keeps a company's paths from its feed alone. Between watches it has nothing but those and its cursor.
type follower struct {
	tasks.ChangesRequest
	paths      map[string]bool
	events     int
	violations []string
}

type feedLoad struct {
	*load
	followers []*follower
	following sync.WaitGroup
}

// startFollowers is called while nothing writes, so that no event repeats what a listing showed.
func (l *load) startFollowers() *feedLoad {
	feeds := &feedLoad{load: l}
	names := append([]string{jobCompany, draftCompany}, shuffledCompanies...)
	for company := range min(*companies, 3) {
		names = append(names, companyName(company))
	}
	for i, company := range names {
		page, err := l.fleet.client.Changes(l.ctx, tasks.ChangesRequest{CompanyID: company, After: tasks.AfterNow})
		if err != nil {
			l.fleet.t.Fatal(err)
		}
		f := &follower{ChangesRequest: tasks.ChangesRequest{CompanyID: company, After: page.Cursor}, paths: map[string]bool{}}
		for path := range l.fleet.files(company) {
			f.paths[path] = true
		}
		feeds.followers = append(feeds.followers, f)
		feeds.following.Go(func() { feeds.follow(f, rand.New(rand.NewPCG(*seed, 3<<32+uint64(i)))) })
	}
	for writer := range 2 {
		feeds.following.Go(func() { feeds.shuffle(writer, rand.New(rand.NewPCG(*seed, 4<<32+uint64(writer)))) })
	}
	return feeds
}

func (l *feedLoad) going() bool { return !sprung(l.sent) && l.ctx.Err() == nil }

// follow drops each watch at some moment, or after some event in the middle of a page, and starts another.
func (l *feedLoad) follow(f *follower, random *rand.Rand) {
	for l.going() && f.violations == nil {
		ctx, stop := context.WithTimeout(l.ctx, time.Duration(1+random.IntN(3000))*time.Millisecond)
		for event, err := range l.fleet.client.Watch(ctx, f.ChangesRequest) {
			if refusal, ok := errors.AsType[*tasks.Error](err); ok && refusal.Code == tasks.CodeCursorExpired {
				f.violate("was refused: %v", err)
			}
			if err != nil {
				break
			}
			if f.apply(event); random.IntN(20) == 0 {
				break
			}
		}
		stop()
	}
}

func (f *follower) apply(e tasks.ChangeEvent) {
	if f.paths[e.Path] == (e.Change == "created") {
		f.violate("heard that %s was %s, which doesn't follow from the earlier events", e.Path, e.Change)
	}
	if f.paths[e.Path] = true; e.Change == "deleted" {
		delete(f.paths, e.Path)
	}
	f.After = e.Cursor
	f.events++
}

func (f *follower) violate(format string, args ...any) {
	f.violations = append(f.violations, "the follower of "+f.CompanyID+" "+fmt.Sprintf(format, args...))
}

// shuffle writes as the host. It lingers before each commit, so that the other writer's later changes often commit first.
func (l *feedLoad) shuffle(writer int, random *rand.Rand) {
	const one = ` WHERE ctid = (SELECT ctid FROM modelvfs WHERE company_id = $1 ORDER BY md5(path || $2) LIMIT 1 FOR UPDATE SKIP LOCKED)`
	statements := []string{
		`INSERT INTO modelvfs VALUES ($1, $2, '')`,
		`INSERT INTO modelvfs VALUES ($1, $2::text || '/a', ''), ($1, $2 || '/b', '')`,
		`UPDATE modelvfs SET content = content || 'x'::bytea` + one,
		`UPDATE modelvfs SET path = $2` + one,
		`UPDATE modelvfs SET company_id = translate(company_id, '01', '10')` + one,
		`DELETE FROM modelvfs` + one,
	}
	for n := 0; l.going(); backoff.Sleep(l.ctx, 100*time.Millisecond) {
		conn, err := pgx.Connect(l.ctx, l.fleet.postgres.URL)
		if err != nil {
			continue
		}
		for ; err == nil && l.going(); n++ {
			err = pgx.BeginFunc(l.ctx, conn, func(tx pgx.Tx) error {
				_, err := tx.Exec(l.ctx, statements[random.IntN(len(statements))], shuffledCompanies[random.IntN(2)], fmt.Sprint(writer, "-", n))
				backoff.Sleep(l.ctx, time.Duration(random.IntN(200+800*writer))*time.Millisecond)
				return err
			})
		}
		_ = conn.Close(context.Background())
	}
}

// check lets each follower catch up, and compares its paths with the table's.
func (l *feedLoad) check() (violations []string) {
	l.following.Wait()
	counts := map[string]int{}
	for _, f := range l.followers {
		for more := true; more; {
			page, err := l.fleet.client.Changes(l.fleet.t.Context(), f.ChangesRequest)
			if err != nil {
				f.violate("could not catch up: %v", err)
				break
			}
			for _, event := range page.Events {
				f.apply(event)
			}
			f.After, more = page.Cursor, page.More
		}
		got, want := slices.Sorted(maps.Keys(f.paths)), slices.Sorted(maps.Keys(l.fleet.files(f.CompanyID)))
		if !slices.Equal(got, want) {
			f.violate("ends with other paths than the table: %d and %d of them", len(got), len(want))
		}
		if counts[f.CompanyID] = f.events; f.events == 0 {
			f.violate("heard of nothing")
		}
		violations = append(violations, f.violations...)
	}
	l.fleet.t.Logf("events in the feeds: %s", tally(counts))
	return violations
}
